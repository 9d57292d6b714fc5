package shard

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

// Changes gathers which members this region's own records have changed, for another region that follows it.
//
// What is then sent of a member, as in a scan, is their entry as it is at that moment. So changes and scans can be
// taken in any order, and more than once. Whatever alters an entry after it was read comes later in the journal, and
// is sent again.
type Changes struct {
	// Restored says that the shard was replaced as a whole.
	Restored bool

	catalog *catalog.Catalog
	entries map[board.Incarnation]map[periodMember]struct{}
	// hides has the keys of board.EntityKey.
	hides    map[string]struct{}
	profiles map[entityMember]struct{}
	erasures []*stored.Erasure
	count    int
}

type periodMember struct {
	period int64
	member string
}

func (a periodMember) compare(b periodMember) int {
	return cmp.Or(cmp.Compare(a.period, b.period), strings.Compare(a.member, b.member))
}

// NewChanges ignores the boards that are not global in a catalog.
func NewChanges(boards *catalog.Catalog) *Changes {
	return &Changes{
		catalog:  boards,
		entries:  map[board.Incarnation]map[periodMember]struct{}{},
		hides:    map[string]struct{}{},
		profiles: map[entityMember]struct{}{},
	}
}

// Len counts the records gathered.
func (c *Changes) Len() int { return c.count }

// Replay takes a message of the shard's journal.
func (c *Changes) Replay(message []byte) error {
	var batch stored.Batch
	if err := proto.Unmarshal(message, &batch); err != nil {
		return err
	}
	c.Restored = c.Restored || batch.Restore != nil
	c.erasures = append(c.erasures, batch.Erasures...)
	c.count += len(batch.Erasures)
	for _, progress := range batch.Progress {
		c.addBoard(progress.Board)
	}
	for _, encoded := range batch.Definitions {
		def, err := stored.DecodeDefinition(encoded)
		if err != nil {
			return err
		}
		if def.Replacement != nil {
			c.addBoard(def.Incarnation)
		}
	}
	for _, record := range batch.Records {
		switch event := record.Event; {
		case record.Origin != "" || !record.Taken() || event.Op == stored.Op_OP_ERASE:
		case event.Op == stored.Op_OP_HIDE || event.Op == stored.Op_OP_UNHIDE:
			c.hides[board.EntityKey(event.Entity, event.Member)] = struct{}{}
			c.count++
		case event.Op == stored.Op_OP_PROFILE:
			c.profiles[entityMember{event.Entity, event.Member}] = struct{}{}
			c.count++
		case c.addBoard(event.Board):
			c.entries[event.Board][periodMember{record.Period, event.Member}] = struct{}{}
			c.count++
		}
	}
	return nil
}

// addBoard has a board's progress sent, if it is global.
func (c *Changes) addBoard(incarnation board.Incarnation) (isGlobal bool) {
	if c.entries[incarnation] != nil {
		return true
	}
	if def := c.catalog.ByIncarnation(incarnation); def == nil || def.Sharing == nil {
		return false
	}
	c.entries[incarnation] = map[periodMember]struct{}{}
	c.count++
	return true
}

// AddTo adds to a feed how the changed members stand now. They are sorted, as the follower journals them in the
// order that it gets them.
func (c *Changes) AddTo(feed *wire.Feed, s *State) {
	for _, incarnation := range slices.Sorted(maps.Keys(c.entries)) {
		b := s.Boards.get(incarnation)
		identity := c.catalog.ByIncarnation(incarnation).GlobalIdentity()
		run := &wire.Run{Board: stored.DefinitionOf(identity), Progress: b.progress()}
		for _, changed := range slices.SortedFunc(maps.Keys(c.entries[incarnation]), periodMember.compare) {
			if s.Erasures.Of(b.entity(), changed.member) == nil { // An erasure is sent without the id.
				run.Entries = append(run.Entries, currentEntry(b, "", changed))
			}
		}
		feed.Changed = append(feed.Changed, run)
	}
	for _, who := range slices.SortedFunc(maps.Keys(c.profiles), entityMember.compare) {
		if profile := s.Profiles.find(who); profile != nil {
			feed.Profiles = append(feed.Profiles, profile)
		}
	}
	feed.Erasures = c.erasures
	for _, key := range slices.Sorted(maps.Keys(c.hides)) {
		if hide := s.Hides.get(key); hide != nil {
			feed.Hides = append(feed.Hides, hide)
		}
	}
}
