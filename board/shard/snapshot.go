package shard

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/tidwall/btree"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/counter"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/ranking"
)

// Snapshot is a shard as it was at one moment. It can be read once, while the shard changes. Equal shards save
// equal bytes.
type Snapshot struct {
	lastArrival, closedThrough int64
	// profiles is keyed by entity.
	profiles map[string]*ranking.View
	boards   []boardSnapshot
	packed   []packedBoard
	cursors  []*stored.RemoteCursor
	erasures *btree.Map[string, *stored.Erasure]
	scrubs   []*stored.Scrub
	hides    *btree.Map[string, *stored.Hide]
	sources  *btree.Map[string, *stored.Source]
	ids      *IDs
}

type boardSnapshot struct {
	incarnation board.Incarnation
	definition  string
	order       board.Order
	entity      board.Entity
	indexes     []indexSnapshot
	erasedSlots []*stored.ErasedSlot
	buckets     []counter.Bucket
	progress    *stored.Progress
	followed    []*stored.Followed
}

type indexSnapshot struct {
	key    tableKey
	hidden bool
	view   *ranking.View
}

// Snapshot needs the state to itself. Sorting is left to Save, which does not. It is quick unless the boards are
// Rebuilding.
func (s *State) Snapshot() *Snapshot {
	for s.Boards.Rebuilding() {
		s.Boards.ContinueRebuilding()
	}
	snapshot := &Snapshot{
		lastArrival:   s.lastArrival,
		closedThrough: s.closedThrough,
		profiles:      map[string]*ranking.View{},
		boards:        make([]boardSnapshot, 0, len(s.Boards.byIncarnation)),
		packed:        slices.Collect(s.Boards.packed.all()),
		cursors:       sortedValues(s.cursors),
		erasures:      s.Erasures.all.Copy(),
		scrubs:        s.Erasures.scrubs,
		hides:         s.Hides.byMember.Copy(),
		sources:       s.Sources.byName.Copy(),
		ids:           s.IDs.view(),
	}
	for entity, index := range s.Profiles.byEntity {
		snapshot.profiles[entity] = index.View()
	}
	for _, b := range s.Boards.byIncarnation {
		snapshot.boards = append(snapshot.boards, snapshotBoard(b))
	}
	return snapshot
}

func snapshotBoard(b *boardState) boardSnapshot {
	extras := b.readExtras()
	snapshot := boardSnapshot{
		incarnation: b.incarnation,
		definition:  b.rules.Value().encoded,
		order:       b.order,
		entity:      extras.entity,
		progress:    extras.progress,
	}
	for t := range b.tables() {
		snapshot.erasedSlots = append(snapshot.erasedSlots, t.erasedSlots...)
		for _, index := range t.all() {
			if index.Len() > 0 {
				snapshot.indexes = append(snapshot.indexes, indexSnapshot{t.key, index == t.hidden, index.View()})
			}
		}
	}
	if extras.followed != nil {
		snapshot.followed = sortedValues(extras.followed)
	}
	if extras.counterBuckets != nil {
		snapshot.buckets = extras.counterBuckets.Copy()
	}
	return snapshot
}

// Save writes the state as a checkpoint would. It needs the state to itself.
func (s *State) Save(write func(section []byte) error) error {
	snapshot := s.Snapshot()
	defer snapshot.Close()
	return snapshot.Save(write)
}

// Close needs the state to itself.
func (s *Snapshot) Close() {
	for _, view := range s.profiles {
		view.Close()
	}
	for _, b := range s.boards {
		for _, index := range b.indexes {
			index.view.Close()
		}
	}
}

// Save writes the snapshot as checkpoint sections. write must not keep the slice.
func (s *Snapshot) Save(write func(section []byte) error) error {
	w := stored.NewSectionWriter(write)
	w.Add(&stored.Part{Kind: &stored.Part_LastArrival{LastArrival: s.lastArrival}})
	for b := range s.allBoards() {
		if err := b.save(w); err != nil {
			return err
		}
	}
	for _, cursor := range s.cursors {
		w.Add(&stored.Part{Kind: &stored.Part_Cursor{Cursor: cursor}})
	}
	s.erasures.Scan(func(_ string, erasure *stored.Erasure) bool {
		return w.Add(&stored.Part{Kind: &stored.Part_Erasure{Erasure: erasure}})
	})
	for _, scrub := range s.scrubs {
		w.Add(&stored.Part{Kind: &stored.Part_Scrub{Scrub: scrub}})
	}
	s.hides.Scan(func(_ string, hide *stored.Hide) bool {
		return w.Add(&stored.Part{Kind: &stored.Part_Hide{Hide: hide}})
	})
	s.sources.Scan(func(_ string, source *stored.Source) bool {
		return w.Add(&stored.Part{Kind: &stored.Part_Source{Source: source}})
	})
	for _, entity := range slices.Sorted(maps.Keys(s.profiles)) {
		for item := range ranking.Scan(s.profiles[entity]) {
			if !w.Add(&stored.Part{Kind: &stored.Part_Profile{Profile: profileOf(entity, item)}}) {
				break
			}
		}
	}
	if s.closedThrough != 0 {
		w.Add(&stored.Part{Kind: &stored.Part_ClosedThrough{ClosedThrough: s.closedThrough}})
	}
	s.ids.save(w)
	return w.Flush()
}

// allBoards yields the boards in the order of their incarnations, packed or not.
func (s *Snapshot) allBoards() iter.Seq[*boardSnapshot] {
	slices.SortFunc(s.boards, func(a, b boardSnapshot) int { return cmp.Compare(a.incarnation, b.incarnation) })
	slices.SortFunc(s.packed, func(a, b packedBoard) int { return cmp.Compare(a.incarnation(), b.incarnation()) })
	return func(yield func(*boardSnapshot) bool) {
		boards, packed := s.boards, s.packed
		for len(boards)+len(packed) > 0 {
			var next *boardSnapshot
			if len(packed) == 0 || len(boards) > 0 && boards[0].incarnation < packed[0].incarnation() {
				next, boards = &boards[0], boards[1:]
			} else {
				next, packed = new(snapshotBoard(packed[0].standIn(nil, 0))), packed[1:]
			}
			if !yield(next) {
				return
			}
		}
	}
}

func (b *boardSnapshot) save(w *stored.SectionWriter) error {
	w.Add(&stored.Part{Kind: &stored.Part_Definition{Definition: []byte(b.definition)}})
	return b.saveTables(w)
}

func (b *boardSnapshot) saveTables(w *stored.SectionWriter) error {
	slices.SortStableFunc(b.indexes, func(x, y indexSnapshot) int { return x.key.compare(y.key) })
	for _, index := range b.indexes {
		b.saveIndex(index, w)
	}
	slices.SortStableFunc(b.erasedSlots, func(x, y *stored.ErasedSlot) int {
		return rankedKey(x.Period, x.Global).compare(rankedKey(y.Period, y.Global))
	})
	for _, slot := range b.erasedSlots {
		w.Add(&stored.Part{Kind: &stored.Part_ErasedSlot{ErasedSlot: slot}})
	}
	for _, bucket := range b.buckets {
		if err := b.saveBucket(bucket, w); err != nil {
			return err
		}
	}
	if b.progress != nil {
		w.Add(&stored.Part{Kind: &stored.Part_Progress{Progress: b.progress}})
	}
	for _, followed := range b.followed {
		w.Add(&stored.Part{Kind: &stored.Part_Followed{Followed: followed}})
	}
	return nil
}

// savedEntryBytes is the most that an entry or a counter's number takes in a checkpoint, besides member and meta.
const savedEntryBytes = 24

func (b *boardSnapshot) saveIndex(index indexSnapshot, w *stored.SectionWriter) {
	run := &stored.Entries{
		Board:  b.incarnation,
		Period: index.key.period,
		Origin: index.key.storedOrigin(),
		Hidden: index.hidden,
		Total:  uint64(index.view.Len()),
	}
	part := &stored.Part{Kind: &stored.Part_Entries{Entries: run}}
	order := index.key.orderWithin(b.order)
	var previousScore int64
	for item := range ranking.Scan(index.view) {
		if len(run.Ties)*savedEntryBytes+len(run.Members)+len(run.Metas)+len(run.Further) >= stored.PartBytes {
			if !w.Add(part) {
				return
			}
			clearRun(run)
			previousScore = 0
		}
		standing := order.Standing(item)
		run.ScoreSteps = append(run.ScoreSteps, standing.Score-previousScore)
		previousScore = standing.Score
		if item.Mark != 0 { // Entries without a rank have zeros only if one with a rank follows them.
			run.PreviousRanks = append(run.PreviousRanks, make([]uint32, len(run.Ties)-len(run.PreviousRanks))...)
			run.PreviousRanks = append(run.PreviousRanks, item.Mark)
		}
		run.Ties = append(run.Ties, standing.Tie)
		run.Further = append(run.Further, standing.Further...)
		run.MemberLengths = append(run.MemberLengths, uint32(len(item.Member)))
		run.Members = append(run.Members, item.Member...)
		run.MetaLengths = append(run.MetaLengths, uint32(len(item.Meta)))
		run.Metas = append(run.Metas, item.Meta...)
	}
	w.Add(part)
}

func clearRun(run *stored.Entries) {
	run.ScoreSteps = run.ScoreSteps[:0]
	run.Ties = run.Ties[:0]
	run.MemberLengths = run.MemberLengths[:0]
	run.Members = run.Members[:0]
	run.MetaLengths = run.MetaLengths[:0]
	run.Metas = run.Metas[:0]
	run.Further = run.Further[:0]
	run.PreviousRanks = run.PreviousRanks[:0]
}

// saveBucket builds each part's bitmap afresh, so that its bytes do not depend on how the set came about.
func (b *boardSnapshot) saveBucket(bucket counter.Bucket, w *stored.SectionWriter) error {
	numbers := make([]uint64, stored.PartBytes/savedEntryBytes)
	remaining := bucket.Numbers.ManyIterator()
	registers := bucket.Registers
	for {
		count := remaining.NextMany(numbers)
		bitmap := roaring64.BitmapOf(numbers[:count]...)
		bitmap.RunOptimize()
		encoded, err := bitmap.ToBytes()
		if err != nil {
			return err
		}
		sketch := &stored.Sketch{Board: b.incarnation, Time: bucket.Time, Registers: registers, Numbers: encoded}
		if !w.Add(&stored.Part{Kind: &stored.Part_Sketch{Sketch: sketch}}) || count < len(numbers) {
			return nil
		}
		registers = nil
	}
}

// FindErased returns the id of each erasure's member, if the snapshot has anything of them.
func (s *Snapshot) FindErased(erasures []*stored.Erasure) map[*stored.Erasure]string {
	byBucket := map[uint32][]*stored.Erasure{}
	for _, erasure := range erasures {
		byBucket[erasure.Bucket] = append(byBucket[erasure.Bucket], erasure)
	}
	found := map[*stored.Erasure]string{}
	try := func(entity board.Entity, member string) {
		for _, erasure := range byBucket[board.ErasureBucket(member)] {
			if erasure.AppliesTo(entity) && erasure.Matches(member) {
				found[erasure] = member
			}
		}
	}
	for b := range s.allBoards() {
		for _, index := range b.indexes {
			for item := range ranking.Scan(index.view) {
				try(b.entity, string(item.Member))
			}
		}
	}
	for entity, view := range s.profiles {
		for item := range ranking.Scan(view) {
			try(board.Entity{Name: entity}, string(item.Member))
		}
	}
	s.hides.Scan(func(_ string, hide *stored.Hide) bool {
		try(board.Entity{Name: hide.Entity}, hide.Member)
		return true
	})
	return found
}
