package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/rungdb/rung/audit"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/cluster/routing"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/query"
	"github.com/rungdb/rung/query/reads"
)

// PastPlacings finds a member in the history database. history.DB describes the method.
type PastPlacings interface {
	Placings(ctx context.Context, member string, wanted func(board.TableID) bool) ([]history.Placing, error)
}

// Members reads and changes what belongs to a member on all boards of their entity.
type Members struct {
	Writer  *routing.Writer
	Reader  *reads.Reader
	History PastPlacings
	Trail   *audit.Trail
}

// SetProfile gives a member a profile, which is a JSON object. An empty one deletes it.
func (m *Members) SetProfile(ctx context.Context, caller Caller, entity, member string, profile []byte) error {
	if len(profile) > board.MaxMetaBytes {
		return invalid("the profile has %d bytes, and the limit is %d", len(profile), board.MaxMetaBytes)
	}
	event := &board.Event{Member: member, Op: board.OpProfile, Meta: profile, Hide: &board.Hide{Entity: entity}}
	return writeAll(ctx, m.Writer, &board.Write{KeyName: caller.KeyName, Event: event})
}

// Dossier returns all that the region holds about a member besides their events, with the entries that are in the
// history database. It fails rather than leave anything out.
func (m *Members) Dossier(ctx context.Context, entity, member string) (*reads.MemberView, error) {
	view, err := m.Reader.OpenMember(ctx, entity, member, true)
	if err != nil || view.IsErased { // The database loses the name of an erased member only some time later.
		return view, err
	}
	ctx, cancel := context.WithTimeout(ctx, query.HistoryTimeout)
	defer cancel()
	placings, err := m.History.Placings(ctx, member, func(id board.TableID) bool {
		def := view.Boards.ByIncarnation(id.Board)
		return def != nil && def.Entity.Name == entity && id.Variant == board.VariantPublic
	})
	isStored := map[board.TableID]bool{}
	for _, placing := range placings {
		isStored[placing.Table] = true
	}
	view.Entries = slices.DeleteFunc(view.Entries, func(held shard.HeldEntry) bool {
		return isStored[held.Table] && held.Region == ""
	})
	for _, placing := range placings {
		view.Entries = append(view.Entries, shard.HeldEntry{Table: placing.Table, Entry: placing.Entry})
	}
	slices.SortFunc(view.Entries, func(a, b shard.HeldEntry) int {
		return cmp.Or(cmp.Compare(a.Table.Board, b.Table.Board), cmp.Compare(a.Table.Period, b.Table.Period))
	})
	return view, err
}

// IsUnknown reports that an id has no entry, no profile and no event in this region, and has not been erased. It is
// probably mistyped. In doubt the answer is false.
func (m *Members) IsUnknown(ctx context.Context, entity, member string) bool {
	view, err := m.Reader.OpenMember(ctx, entity, member, false)
	if err != nil || view.IsErased || view.Profile != "" || len(view.Entries) > 0 {
		return false
	}
	if dossier, err := m.Dossier(ctx, entity, member); err != nil || len(dossier.Entries) > 0 {
		return false
	}
	found := false
	missing, err := m.Trail.Search(ctx, audit.Query{Member: member, Entity: &entity}, func(event audit.Event) error {
		if event.Board == "" { // An earlier hide may have been the same mistake.
			return nil
		}
		found = true
		return audit.ErrEnough
	})
	return err == nil && !missing.DatabaseDown && !found
}
