package shard

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/ranking"
)

// State is one shard's part of every board. Only Apply, Replay and Load change it.
type State struct {
	Boards   *Boards
	Hides    *Hides
	Erasures *Erasures
	Profiles *Profiles
	Sources  *Sources
	IDs      *IDs

	// cursors has the position in each other region's journal. A cursor is replaced, never changed.
	cursors     map[string]*stored.RemoteCursor
	lastArrival int64
	// closedThrough stands in for the seals of the boards that had nothing to seal. See Draft.AdvanceLazily.
	closedThrough int64
}

// New returns an empty shard.
func New() *State {
	hides := newHides()
	erasures := newErasures()
	boards := newBoards(hides, erasures)
	return &State{
		Boards:   boards,
		Profiles: &Profiles{byEntity: map[string]*ranking.Index{}, meter: boards.meter},
		Hides:    hides,
		Erasures: erasures,
		Sources:  newSources(),
		IDs:      new(IDs),
		cursors:  map[string]*stored.RemoteCursor{},
	}
}

// LastArrival is the latest arrival time that has been applied.
func (s *State) LastArrival() int64 { return s.lastArrival }

// Withdrawals changes whenever a member is hidden, shown again or erased. It is 0 until one has been.
func (s *State) Withdrawals() uint64 {
	return s.Boards.withdrawals + uint64(s.Hides.byMember.Len()) + s.Erasures.Finished()
}

// Due is when Draft.Expire or Draft.Age next has work.
func (s *State) Due(idLimit int) int64 {
	return min(s.IDs.due(idLimit), s.Sources.due(), s.Hides.due(), s.Boards.due.Next())
}

// Observer hears of each change to what readers see. It is given the best place in the order that the change
// touched, and the change in the number of ranked members.
type Observer func(table board.TableID, reach ranking.Key, members int)

// Observers hear of the changes that a step makes. Either may be nil.
type Observers struct {
	Entries Observer
	Teams   TeamObserver
}

// Replay applies one message of the shard's journal.
func (s *State) Replay(message []byte) error {
	var batch stored.Batch
	if err := proto.Unmarshal(message, &batch); err != nil {
		return err
	}
	return s.Apply(&batch, nil)
}

// Apply carries out a batch. observe may be nil.
func (s *State) Apply(batch *stored.Batch, observe Observer) error {
	for step := range Steps(batch, len(batch.Records)) {
		if err := s.ApplyStep(step, Observers{Entries: observe}); err != nil {
			return err
		}
	}
	return nil
}

// Step is a run of a batch's records. The first step also stands for what comes before the records, and the last
// for what comes after them.
type Step struct {
	batch    *stored.Batch
	from, to int
}

// Steps cuts a batch into runs of up to some number of records, so that readers can be let in between them.
func Steps(batch *stored.Batch, records int) iter.Seq[Step] {
	return func(yield func(Step) bool) {
		for from := 0; ; from += records {
			to := min(from+records, len(batch.Records))
			if !yield(Step{batch, from, to}) || to == len(batch.Records) {
				return
			}
		}
	}
}

// ApplyStep carries out the next step of a batch.
func (s *State) ApplyStep(step Step, observers Observers) error {
	defer s.Boards.beginChange()()
	s.Boards.observers = observers
	defer func() { s.Boards.observers = Observers{} }()
	if step.from == 0 {
		if err := s.beginBatch(step.batch); err != nil {
			return err
		}
	}
	for records := range slices.Chunk(step.batch.Records[step.from:step.to], ranking.PrefetchBatch) {
		s.Boards.prefetch(records)
		for _, record := range records {
			if err := s.applyRecord(record); err != nil {
				return err
			}
		}
	}
	if step.to == len(step.batch.Records) {
		s.finishBatch(step.batch)
	}
	return nil
}

func (s *State) beginBatch(batch *stored.Batch) error {
	if batch.Restore != nil {
		if err := batch.Restore.ApplyTo(s, func() { *s = *New() }); err != nil {
			return err
		}
		s.Erasures.scrubs = nil // The backup may have traces of what was erased after its checkpoint.
	}
	for _, encoded := range batch.Definitions {
		def, err := s.Boards.define(encoded)
		if err != nil {
			return err
		}
		if s.Boards.AwaitsReplacement(def) {
			s.Boards.replace(def)
		}
	}
	for _, section := range batch.Sections {
		if err := s.Load(section); err != nil {
			return err
		}
		s.Erasures.scrubs = nil // As after a whole restore.
	}
	for _, incarnation := range batch.Rehidden {
		if b := s.Boards.get(incarnation); b != nil { // A small board has no part in some shards.
			b.reapplyHides()
		}
	}
	s.IDs.redate(batch.RedateIds)
	s.IDs.forget(int(batch.ForgetIds))
	s.Sources.forget(batch.ForgetSourcesBefore)
	return nil
}

func (s *State) finishBatch(batch *stored.Batch) {
	s.IDs.load(batch.Ids)
	for _, incarnation := range batch.Dropped {
		s.Boards.drop(incarnation)
	}
	for _, prune := range batch.Pruned {
		if b := s.Boards.get(prune.Board); b != nil {
			b.prune(prune)
		}
	}
	for _, cursor := range batch.Cursors {
		s.cursors[cursor.Region] = cursor
	}
	for _, followed := range batch.Followed {
		s.Boards.setFollowed(followed)
	}
	for _, progress := range batch.Progress {
		if b := s.Boards.get(progress.Board); b != nil {
			b.advance(progress)
		}
	}
	for _, marks := range batch.Marks {
		s.Boards.mark(marks)
	}
	s.closedThrough = cmp.Or(batch.ClosedThrough, s.closedThrough)
	for _, erasure := range batch.Erasures {
		s.Erasures.set(erasure)
	}
	if batch.Scrub != nil {
		s.Erasures.addScrub(batch.Scrub)
	}
}

func (s *State) applyRecord(record *stored.Record) error {
	event := record.GetEvent()
	s.lastArrival = max(s.lastArrival, event.GetArrival())
	if !record.Taken() {
		return nil
	}
	s.Boards.settleMember(event.GetMember())
	switch event.GetOp() {
	case stored.Op_OP_HIDE, stored.Op_OP_UNHIDE:
		hide := hideOf(record)
		if changed := s.Hides.set(hide); changed {
			s.Boards.setHidden(hide.Entity, hide.Member, !hide.Lifted)
		}
		return nil
	case stored.Op_OP_PROFILE:
		s.Profiles.set(profileSetBy(record))
		return nil
	case stored.Op_OP_ERASE:
		if event.Board == 0 {
			s.Profiles.remove(entityMember{event.Entity, event.Member})
			s.Hides.remove(board.EntityKey(event.Entity, event.Member))
		}
		s.Boards.erase(record)
		return nil
	}
	b := s.Boards.get(event.GetBoard())
	if b == nil {
		return fmt.Errorf("a record names board %#x, which the shard has no definition of", event.GetBoard())
	}
	if event.Id != "" && event.Op != stored.Op_OP_CLAIM { // A claim keeps its own id.
		s.IDs.add(idOf(event))
	}
	if event.Source != "" {
		s.Sources.advance(&stored.Source{Name: event.Source, Seq: event.Seq, Heard: event.Arrival})
	}
	b.apply(record)
	return nil
}
