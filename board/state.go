package board

import (
	"fmt"
	"iter"
	"math/bits"
	"unique"

	"github.com/tidwall/btree"
	"github.com/zeebo/xxh3"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/ranking"
)

// ShardOf places a member. The board plays no part, so all that is known of a member lies in one shard.
func ShardOf(member string, shards int) int {
	shard, _ := bits.Mul64(xxh3.HashString(member), uint64(shards))
	return int(shard)
}

// State is one shard's part of every board.
type State struct {
	boards      map[Incarnation]*shardBoard
	ids         idLog
	sources     sources
	hides       hides
	erasures    erasures
	marks       map[string]*stored.RemoteCursor // by region; replaced, never changed
	lastArrival int64
	// entries counts those of all tables, and ownEntries those written in this region.
	entries, ownEntries int
	schedule            *schedule
	withdrawals         uint64
	reshaped            uint64
	meter               *ranking.Meter // of all boards
}

// NewState returns an empty shard.
func NewState() *State {
	return &State{
		boards: map[Incarnation]*shardBoard{}, marks: map[string]*stored.RemoteCursor{}, meter: new(ranking.Meter),
		sources: newSources(), hides: newHides(), schedule: newSchedule(), erasures: newErasures(),
	}
}

// Entries is the number of scores held, hidden ones included.
func (s *State) Entries() int { return s.entries }

// OwnEntries is the number of those that were written in this region.
func (s *State) OwnEntries() int { return s.ownEntries }

// Reshaped changes whenever readers' tables have changed in a way that no Observer hears of.
func (s *State) Reshaped() uint64 { return s.reshaped }

// Withdrawals changes whenever a member is hidden, shown again or erased. It is 0 until one has been.
func (s *State) Withdrawals() uint64 {
	return s.withdrawals + uint64(s.hides.byMember.Len()) + s.Erased()
}

// IDs is the number of event ids remembered.
func (s *State) IDs() int { return s.ids.len() }

// LastArrival is the latest arrival time applied.
func (s *State) LastArrival() int64 { return s.lastArrival }

// Holds reports whether the shard has anything of a board.
func (s *State) Holds(board Incarnation) bool { return s.boards[board] != nil }

// Outdated reports that the shard holds a board, or its replacement, under an earlier version than def.
func (s *State) Outdated(def *Definition) bool {
	b := s.boards[def.Incarnation]
	return b != nil && b.version < def.Version || s.Unreplaced(def)
}

// Definitions yields the definition that the shard last used for each of its boards.
func (s *State) Definitions() iter.Seq[*Definition] {
	return func(yield func(*Definition) bool) {
		for _, b := range s.boards {
			d := new(Definition)
			if err := proto.Unmarshal([]byte(b.definition.Value()), d); err != nil {
				panic("board: a definition no longer decodes: " + err.Error())
			}
			if !yield(d) {
				return
			}
		}
	}
}

// Observer hears of each change to what readers see: the best place in the order that it touched,
// and how the number of ranked members changed. It may be nil.
type Observer func(table TableID, reach ranking.Key, members int)

// Apply takes a batch. It needs the state to itself.
func (s *State) Apply(batch *stored.Batch, observe Observer) error {
	if err := restore(s, batch.Restore, NewState); err != nil {
		return err
	}
	if batch.Restore != nil {
		s.erasures.scrubs = nil // the backup may have traces of what was erased after its checkpoint
	}
	for _, encoded := range batch.Definitions {
		def, err := s.define(encoded)
		if err != nil {
			return err
		}
		if s.Unreplaced(def) {
			s.replace(def.Incarnation, def.Replacement)
		}
	}
	s.ids.redate(batch.RedateIds)
	s.ids.forget(int(batch.ForgetIds))
	s.sources.forget(batch.ForgetSourcesBefore)
	for _, r := range batch.Records {
		if err := s.apply(r, observe); err != nil {
			return err
		}
	}
	s.ids.load(batch.Ids)
	for _, board := range batch.Dropped {
		s.drop(board)
	}
	for _, p := range batch.Pruned {
		s.prune(p)
	}
	for _, mark := range batch.Marks {
		s.marks[mark.Region] = mark
	}
	for _, f := range batch.Followed {
		s.follow(f)
	}
	for _, p := range batch.Progress {
		s.advance(p)
	}
	for _, e := range batch.Erasures {
		s.erasures.set(e)
	}
	if batch.Scrub != nil {
		s.erasures.scrubbed(batch.Scrub)
	}
	return nil
}

func (s *State) drop(board Incarnation) {
	b := s.boards[board]
	if b == nil {
		return
	}
	for key, t := range b.tables() {
		s.count(key, -t.len())
	}
	if b.timed() {
		s.schedule.Delete(appointment{b.more.due, board})
	}
	b.clear()
	delete(s.boards, board)
}

// Steps cuts a batch into smaller ones with the same effect, so that readers can be let in between.
func Steps(batch *stored.Batch, records int) iter.Seq[*stored.Batch] {
	return func(yield func(*stored.Batch) bool) {
		step := &stored.Batch{
			Definitions:         batch.Definitions,
			ForgetIds:           batch.ForgetIds,
			ForgetSourcesBefore: batch.ForgetSourcesBefore,
			RedateIds:           batch.RedateIds,
			Restore:             batch.Restore,
		}
		rest := batch.Records
		for ; len(rest) > records; step = new(stored.Batch) {
			step.Records, rest = rest[:records], rest[records:]
			if !yield(step) {
				return
			}
		}
		step.Records, step.Dropped, step.Marks, step.Followed = rest, batch.Dropped, batch.Marks, batch.Followed
		step.Progress, step.Erasures, step.Scrub, step.Pruned = batch.Progress, batch.Erasures, batch.Scrub, batch.Pruned
		step.Ids = batch.Ids
		yield(step)
	}
}

// Replay applies one message of the shard's journal.
func (s *State) Replay(message []byte) error {
	var batch stored.Batch
	if err := proto.Unmarshal(message, &batch); err != nil {
		return err
	}
	return s.Apply(&batch, nil)
}

func (s *State) define(encoded []byte) (*Definition, error) {
	var d Definition
	if err := proto.Unmarshal(encoded, &d); err != nil {
		return nil, fmt.Errorf("definition: %w", err)
	}
	b := s.boards[d.Incarnation]
	if b == nil {
		b = newShardBoard(&d, s.meter)
		if s.boards[d.Incarnation] = b; d.Window != nil {
			b.extras().window, b.more.buckets = d.Window, make([]btree.Set[int64], len(d.Window.Steps))
		} else if d.Counter != nil {
			b.extras().counter = &counter{rules: d.Counter, meter: s.meter}
		}
	}
	b.definition, b.version = unique.Make(string(encoded)), d.Version
	if entity := EntityOf(&d); entity != b.entity() {
		s.setEntity(b, entity)
	}
	if d.Global != b.merge() {
		s.goGlobal(b, d.Global)
		s.reshaped++
	}
	return &d, nil
}

func (s *State) apply(r *stored.Record, observe Observer) error {
	e := r.GetEvent()
	s.lastArrival = max(s.lastArrival, e.GetArrival())
	if !taken(r) {
		return nil
	}
	if e.GetOp() == stored.Op_OP_HIDE || e.GetOp() == stored.Op_OP_UNHIDE {
		if hide := hideOf(r); s.hides.set(hide) {
			s.move(e.Entity, e.Member, !hide.Lifted, observe)
			s.withdrawals++
		}
		return nil
	}
	if e.GetOp() == stored.Op_OP_ERASE {
		s.erase(r, observe)
		s.withdrawals++
		return nil
	}
	b := s.boards[e.GetBoard()]
	if b == nil {
		return fmt.Errorf("a record names board %#x, which the shard has no definition of", e.GetBoard())
	}
	if e.Id != "" {
		s.ids.add(idOf(e))
	}
	if e.Source != "" {
		s.sources.advance(&stored.Source{Name: e.Source, Seq: e.Seq, Heard: e.Arrival})
	}
	p := place{e.Board, b, tableKey{r.Period, r.Origin}, e.Member}
	switch {
	case e.Op == stored.Op_OP_VISIT:
		s.visit(b, e)
	case e.Op == stored.Op_OP_AGE:
		s.age(p, r.Tally, observe)
	case r.NoEffect:
	case r.Outcome == stored.Outcome_OUTCOME_APPLIED || len(e.Meta) > 0 || b.more != nil:
		s.store(p, r, observe)
	}
	if r.Once != 0 {
		s.applyOnce(b, r)
	}
	s.reschedule(e.Board, b)
	return nil
}
