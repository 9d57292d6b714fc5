package actors

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/query"
	"github.com/rungdb/rung/ranking"
)

// Shards gives access to the state of this node's shards. Its reads show the state as it is here. Making
// sure that this is fresh is the caller's task.
type Shards struct {
	cfg      *Config
	catalog  *Catalog
	byNumber []*shardMachine
	numbers  []int
	profiles atomic.Int64
}

func (ss *Shards) add(s *shardMachine) {
	ss.numbers = append(ss.numbers, len(ss.byNumber))
	ss.byNumber = append(ss.byNumber, s)
}

// Count returns the region's number of shards.
func (ss *Shards) Count() int { return len(ss.byNumber) }

// AllShards lists every shard's number, in order. The caller must not change the list.
func (ss *Shards) AllShards() []int { return ss.numbers }

// HasProfiles reports that some member in this node's shards has had a profile.
func (ss *Shards) HasProfiles() bool { return ss.profiles.Load() > 0 }

// Inspect calls look with one shard locked against writes, so look should be quick.
func (ss *Shards) Inspect(number int, look func(*shard.State)) error {
	s := ss.byNumber[number]
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.state == nil {
		return notLoaded(s.slot.log)
	}
	look(s.state)
	return nil
}

// Hold calls use with some shards locked against writes. The states are indexed by shard, and those of the
// other shards are nil. The shards must be listed in ascending order. Readers then lock them in the same
// order, and a writer locks only one, so there is no deadlock.
func (ss *Shards) Hold(shards []int, use func([]*shard.State)) error {
	states := make([]*shard.State, len(ss.byNumber))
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
			return notLoaded(s.slot.log)
		}
		states[number] = s.state
	}
	use(states)
	return nil
}

// HoldBoard is Hold for a read of one board. After an error, whatever use has found must be discarded.
func (ss *Shards) HoldBoard(def *board.Definition, shards []int, use func([]*shard.State)) error {
	return ss.holdChecked(def, shards, func(boards *shard.Boards) error { return boards.CheckReadable(def) }, use)
}

func (ss *Shards) holdChecked(
	def *board.Definition, shards []int, check func(*shard.Boards) error, use func([]*shard.State),
) error {
	var replaced bool
	err := ss.Hold(shards, func(states []*shard.State) {
		for _, number := range shards {
			replaced = replaced || check(states[number].Boards) != nil
		}
		if !replaced {
			use(states)
		}
	})
	if err != nil {
		return err
	}
	if replaced {
		return shard.ErrReplaced
	}
	return ss.catalog.checkNotDeleted(def)
}

// Read is HoldBoard for a read of one table's entries.
func (ss *Shards) Read(table board.Table, shards []int, read func(*query.Shards)) error {
	check := func(boards *shard.Boards) error { return boards.CheckTable(table) }
	return ss.holdChecked(table.Def, shards, check, func(states []*shard.State) {
		source := query.NewShards(table.Def, len(states), func(number int) *ranking.Index {
			if states[number] == nil {
				return nil
			}
			return states[number].Boards.Index(table)
		})
		defer source.Release()
		read(source)
	})
}

// FindErased searches a whole shard that this node owns for the ids of some erased members. Writes go on meanwhile.
func (ss *Shards) FindErased(number int, erased []*stored.Erasure) (map[*stored.Erasure]string, error) {
	s := ss.byNumber[number]
	open := &openSnapshotCommand{shard: s}
	// The context never ends, because a snapshot that was opened after FindErased had returned would stay open.
	if err := s.slot.ask(context.Background(), open); err != nil {
		return nil, err
	}
	defer s.closeSnapshot(open.opened)
	return open.opened.FindErased(erased), nil
}

// openSnapshotCommand holds the snapshot once it has been answered.
type openSnapshotCommand struct {
	shard  *shardMachine
	opened *shard.Snapshot
}

func (c *openSnapshotCommand) execute(a *slotActor) error {
	if fault := a.fault.Load(); fault != nil {
		return fault
	}
	c.opened = c.shard.openSnapshot(c.shard.state)
	return nil
}

// RoomForID returns the refusal that an event with a new id would get from this node's replica of a shard.
// It returns nil if the shard is not loaded here, because the node then cannot tell.
func (ss *Shards) RoomForID(number int) (refusal *problem.Error) {
	idLimit := ss.byNumber[number].idLimit()
	_ = ss.Inspect(number, func(state *shard.State) { refusal = state.RoomForID(ss.cfg.Clock.Settled(), idLimit) })
	return refusal
}

// oldestIDAge returns how long event ids are remembered on the shard where that is least. That is the age
// of the oldest id on a shard that forgets ids to make room, and their whole lifetime on any other.
func (ss *Shards) oldestIDAge() time.Duration {
	least := shard.IDLifetime
	for number, s := range ss.byNumber {
		// A shard that is not loaded has no ids.
		_ = ss.Inspect(number, func(state *shard.State) {
			if state.IDs.Len() > 0 && state.IDs.Len() >= s.idLimit()*99/100 {
				least = min(least, ss.cfg.Clock.Settled().Sub(state.IDs.Oldest()))
			}
		})
	}
	return max(least, 0)
}

// boardBytes returns the memory that a board takes on this node.
func (ss *Shards) boardBytes(incarnation board.Incarnation) (bytes int) {
	for number := range ss.byNumber {
		// A shard that is not loaded takes no memory here.
		_ = ss.Inspect(number, func(state *shard.State) { bytes += state.Boards.OwnBytes(incarnation) })
	}
	return bytes
}
