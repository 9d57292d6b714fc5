package actors

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// Shards gives access to the state of this node's shards. Its reads show the state as it is here. Making
// sure that this is fresh is the caller's task.
type Shards struct {
	cfg      *Config
	catalog  *Catalog
	byNumber []*shard
	numbers  []int
}

func (ss *Shards) add(s *shard) {
	ss.numbers = append(ss.numbers, len(ss.byNumber))
	ss.byNumber = append(ss.byNumber, s)
}

// Count returns the region's number of shards.
func (ss *Shards) Count() int { return len(ss.byNumber) }

// AllShards lists every shard's number, in order. The caller must not change the list.
func (ss *Shards) AllShards() []int { return ss.numbers }

// Inspect calls look with one shard locked against writes, so look should be quick.
func (ss *Shards) Inspect(shard int, look func(*board.State)) error {
	s := ss.byNumber[shard]
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.state == nil {
		return notLoaded(s.replica.log)
	}
	look(s.state)
	return nil
}

// Hold calls use with some shards locked against writes. The states are indexed by shard, and those of the
// other shards are nil. The shards must be listed in ascending order. Readers then lock them in the same
// order, and a writer locks only one, so there is no deadlock.
func (ss *Shards) Hold(shards []int, use func([]*board.State)) error {
	states := make([]*board.State, len(ss.byNumber))
	locked := 0
	defer func() {
		for _, number := range shards[:locked] {
			ss.byNumber[number].mu.RUnlock()
		}
	}()
	for _, number := range shards {
		s := ss.byNumber[number]
		s.mu.RLock()
		locked++
		if s.state == nil {
			return notLoaded(s.replica.log)
		}
		states[number] = s.state
	}
	use(states)
	return nil
}

// Read calls read with one table of some shards locked against writes, so read should be quick. The shards
// must be listed in ascending order. After an error, whatever read has found must be discarded.
func (ss *Shards) Read(table board.Table, shards []int, read func(board.Reader)) error {
	var replaced bool
	err := ss.Hold(shards, func(states []*board.State) {
		reader := board.NewReader(table, states)
		replaced = reader.Outdated()
		if !replaced {
			read(reader)
		}
	})
	if err != nil {
		return err
	}
	if replaced {
		return board.ErrReplaced
	}
	return ss.catalog.checkNotDeleted(table.Def)
}

// Hidden returns up to limit of an entity's hidden members in some shards. They are in order, and start
// after the given member.
func (ss *Shards) Hidden(shards []int, entity, after string, limit int) ([]*stored.Hide, error) {
	var hides []*stored.Hide
	err := ss.Hold(shards, func(states []*board.State) {
		for _, number := range shards {
			end := len(hides) + limit
			for hide := range states[number].HiddenAs(entity, after) {
				hides = append(hides, hide)
				if len(hides) == end {
					break
				}
			}
		}
	})
	return FirstHides(hides, limit), err
}

// FirstHides sorts hides by member and keeps up to limit.
func FirstHides(hides []*stored.Hide, limit int) []*stored.Hide {
	slices.SortFunc(hides, func(a, b *stored.Hide) int { return strings.Compare(a.Member, b.Member) })
	return hides[:min(limit, len(hides))]
}

// Find searches a whole shard that this node owns for the ids of some erased members. Writes go on meanwhile.
func (ss *Shards) Find(shard int, erased []*stored.Erasure) (map[*stored.Erasure]string, error) {
	s := ss.byNumber[shard]
	open := &openSnapshotCommand{shard: s}
	// The context never ends, because a snapshot that was opened after Find had returned would stay open.
	if _, err := s.replica.askOwner(context.Background(), open); err != nil {
		return nil, err
	}
	defer s.closeSnapshot(open.opened)
	return open.opened.Find(erased), nil
}

// openSnapshotCommand holds the snapshot once it has been answered.
type openSnapshotCommand struct {
	shard  *shard
	opened *board.Snapshot
}

func (c *openSnapshotCommand) execute(*replica) error {
	c.opened = c.shard.openSnapshot(c.shard.state)
	return nil
}

// RoomForID returns the refusal that an event with a new id would get from this node's replica of a shard.
// It returns nil if the shard is not loaded here, because the node then cannot tell.
func (ss *Shards) RoomForID(shard int) (refusal *problem.Error) {
	idLimit := ss.byNumber[shard].idLimit()
	_ = ss.Inspect(shard, func(state *board.State) { refusal = state.RoomForID(ss.cfg.Clock.Settled(), idLimit) })
	return refusal
}

// oldestIDAge returns how long event ids are remembered on the shard where that is least. That is the age
// of the oldest id on a shard that forgets ids to make room, and their whole lifetime on any other.
func (ss *Shards) oldestIDAge() time.Duration {
	least := board.IDLifetime
	for number, s := range ss.byNumber {
		// A shard that is not loaded has no ids.
		_ = ss.Inspect(number, func(state *board.State) {
			if state.IDs() > 0 && state.IDs() >= s.idLimit()*99/100 {
				least = min(least, ss.cfg.Clock.Settled().Sub(state.OldestID()))
			}
		})
	}
	return max(least, 0)
}

// boardBytes returns the memory that a board takes on this node.
func (ss *Shards) boardBytes(incarnation board.Incarnation) (bytes int) {
	for number := range ss.byNumber {
		// A shard that is not loaded takes no memory here.
		_ = ss.Inspect(number, func(state *board.State) { bytes += state.BoardBytes(incarnation) })
	}
	return bytes
}
