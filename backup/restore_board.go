package backup

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

// maxHeadBytes leaves room in the catalog's batch for the changes that are decided with it.
const maxHeadBytes = 400 << 10

// LocalShards is this node's copies of the shards. actors.Shards describes the method.
type LocalShards interface {
	Decide(number int, decider actors.Decider) error
}

// CatalogChanger is the region's boards. routing.Catalog describes the methods.
type CatalogChanger interface {
	Latest(ctx context.Context) (*catalog.Catalog, error)
	Change(ctx context.Context, keyName string, requests ...catalog.Request) ([]catalog.Result, error)
}

// Erasures keeps erased members from coming back. audit.Eraser describes the methods.
type Erasures interface {
	SweepRestored(ctx context.Context, incarnation board.Incarnation, since int64) error
	ErasedSince(ctx context.Context, entity board.Entity, members []string, since int64) (map[string]bool, error)
}

// Archive is the history database. history.DB describes the methods.
type Archive interface {
	HistoryWriter
	Finals(ctx context.Context, incarnation board.Incarnation, first, last int64) ([]*board.FinalPeriod, error)
	Page(ctx context.Context, id board.TableID, offset, limit int) ([]board.Entry, error)
}

// BoardRestorer takes the records that package extract makes of one board of a backup. The board is filled out of
// sight, and appears whole. It has no state of its own, so each record may come to another node.
type BoardRestorer struct {
	Shards   int
	Router   Router
	Catalog  CatalogChanger
	Erasures Erasures
	History  Archive
}

// Restore takes the next record, in its encoded form. After an error the caller must begin again.
func (r *BoardRestorer) Restore(ctx context.Context, encoded []byte, keyName string) error {
	record := new(stored.BoardRecord)
	if err := proto.Unmarshal(encoded, record); err != nil || record.Head.GetBoard().GetIncarnation() == 0 {
		return problem.New(problem.InvalidRequest, "this needs one record of a board; use rung restore --board")
	}
	if record.Section == nil && record.Archived == nil && !record.End {
		return r.begin(ctx, record.Head)
	}
	boards, err := r.Catalog.Latest(ctx)
	if err != nil {
		return err
	}
	def := boards.ByIncarnation(record.Head.Board.Incarnation)
	since := record.Head.Backup.GetTime()
	switch {
	case def == nil || !def.Partial:
		return catalog.ErrNotStaged
	case record.End:
		return r.finish(ctx, def, since, keyName)
	case record.Archived != nil:
		return r.putArchived(ctx, def, record.Archived, since)
	case int(record.Shard) >= r.Shards:
		return problem.New(problem.InvalidRequest, "the region has no shard %d", record.Shard)
	}
	request := &wire.FillRequest{Shard: record.Shard, Board: def.Incarnation, Section: record.Section}
	_, err = wire.NewRestoresClient(r.Router.Owner(int(record.Shard))).Fill(ctx, request)
	return err
}

func (r *BoardRestorer) begin(ctx context.Context, head *stored.BoardHead) error {
	def := head.Board.Domain()
	if err := board.CheckName(def.Name); err != nil {
		return err
	}
	switch {
	case int(head.Backup.GetShards()) != r.Shards:
		return problem.New(problem.BoardConflict,
			"the backup has %d shards, and the region %d", head.Backup.GetShards(), r.Shards)
	case proto.Size(head) > maxHeadBytes:
		return problem.New(problem.LimitReached,
			"the board has too many final periods in memory and disqualifications; restore the whole backup instead")
	}
	shared, err := r.sharedArchive(ctx, head)
	if err != nil {
		return err
	}
	if err := r.change(ctx, "", catalog.Stage{Board: def, Changes: head.Changes}); err != nil {
		return err
	}
	for _, final := range shared {
		if err := r.copyArchived(ctx, def, final, head.Backup.Time); err != nil {
			return err
		}
	}
	return nil
}

// sharedArchive returns the records of the archived periods that the backup lacks, as they are in a database of their
// own. It corrects the head's count of archived periods.
func (r *BoardRestorer) sharedArchive(
	ctx context.Context, head *stored.BoardHead,
) (shared []*board.FinalPeriod, _ error) {
	for _, change := range head.Changes {
		status := change.GetPeriodUpdate().GetStatus()
		if status.GetArchived() == 0 {
			continue
		}
		if head.Archived == 0 {
			finals, err := r.History.Finals(ctx, head.OldIncarnation, 0, status.Evicted)
			if err != nil {
				return nil, err
			}
			if uint64(len(finals)) < status.Archived {
				return nil, problem.New(problem.BoardConflict,
					"the board's archived periods are neither in the backup nor in this region's history database")
			}
			shared = slices.DeleteFunc(finals, func(final *board.FinalPeriod) bool { return final.Global })
		}
		status.Archived = head.Archived + uint64(len(shared))
	}
	return shared, nil
}

func (r *BoardRestorer) copyArchived(
	ctx context.Context, def *board.Definition, old *board.FinalPeriod, since int64,
) error {
	for offset := 0; offset <= int(old.Total); offset += placesPerChunk {
		entries, err := r.History.Page(ctx, old.Table(), offset, placesPerChunk)
		if err != nil {
			return err
		}
		archived := &stored.Archived{Final: stored.FinalPeriodOf(old), Last: offset+placesPerChunk > int(old.Total)}
		for _, entry := range entries {
			archived.Places = append(archived.Places, stored.PlaceOf(entry))
		}
		if err := r.putArchived(ctx, def, archived, since); err != nil {
			return err
		}
	}
	return nil
}

// putArchived leaves the names of members out who have been erased since the backup.
func (r *BoardRestorer) putArchived(
	ctx context.Context, def *board.Definition, archived *stored.Archived, since int64,
) error {
	if archived.Final == nil {
		return problem.New(problem.InvalidRequest, "the standings lack their record")
	}
	archived.Final.Board = def.Incarnation
	members := make([]string, len(archived.Places))
	for i, place := range archived.Places {
		members[i] = place.Member
	}
	erased, err := r.Erasures.ErasedSince(ctx, def.Entity, members, since)
	if err != nil {
		return err
	}
	for _, place := range archived.Places {
		if erased[place.Member] {
			place.Member, place.Meta = "", nil
		}
	}
	return putStandings(ctx, r.History, def, archived)
}

func (r *BoardRestorer) finish(ctx context.Context, def *board.Definition, since int64, keyName string) error {
	if err := r.Erasures.SweepRestored(ctx, def.Incarnation, since); err != nil {
		return err
	}
	return r.change(ctx, keyName, catalog.Publish{Board: def.Incarnation})
}

func (r *BoardRestorer) change(ctx context.Context, keyName string, request catalog.Request) error {
	results, err := r.Catalog.Change(ctx, keyName, request)
	if err != nil {
		return err
	}
	return results[0].Err
}

func (s restoreServer) Fill(_ context.Context, request *wire.FillRequest) (*wire.Position, error) {
	number := int(request.Shard)
	err := s.shards.Decide(number, actors.DeciderFunc(func(draft *shard.Draft, boards *catalog.Catalog) error {
		def := boards.ByIncarnation(request.Board)
		if def == nil {
			return problem.New(problem.Unavailable, "the shard's owner has yet to hear of the board")
		}
		return draft.Fill(def, request.Section, s.room())
	}))
	return s.replicas.Committed(number).Wire(), err
}
