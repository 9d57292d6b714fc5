package board

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tidwall/btree"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/ranking"
)

// A part is cut at partBytes and a section at sectionBytes; together they stay under the journal's 1 MiB.
// Requests wait while a section is made and synced, so it is small. Where parts are cut goes into
// the Digest, which nodes of different versions compare.
const (
	partBytes    = 256 << 10
	sectionBytes = 64 << 10
)

// sectionWriter gathers parts into sections. After an error it takes nothing more.
type sectionWriter struct {
	write func(section []byte) error
	data  []byte
	err   error
}

// add relies on encoded protobuf messages merging when they are joined.
func (w *sectionWriter) add(part *stored.Part) bool {
	if w.err == nil {
		w.data, w.err = proto.MarshalOptions{}.MarshalAppend(w.data, &stored.Section{Parts: []*stored.Part{part}})
	}
	if len(w.data) >= sectionBytes {
		return w.flush() == nil
	}
	return w.err == nil
}

func (w *sectionWriter) flush() error {
	if w.err == nil && len(w.data) > 0 {
		w.err, w.data = w.write(w.data), w.data[:0]
	}
	return w.err
}

func eachPart(data []byte, take func(*stored.Part) error) error {
	var section stored.Section
	if err := proto.Unmarshal(data, &section); err != nil {
		return err
	}
	for _, part := range section.Parts {
		if err := take(part); err != nil {
			return err
		}
	}
	return nil
}

// Snapshot is a shard as it was at one moment. It can be saved once, while the shard changes.
// Equal shards save equal bytes.
type Snapshot struct {
	lastArrival int64
	boards      []boardView
	ids         idLog
	sources     *btree.Map[string, *stored.Source]
	hides       *btree.Map[string, *stored.Hide]
	marks       []*stored.RemoteCursor
	erasures    *btree.Map[string, *stored.Erasure]
	scrubs      []*stored.Scrub
}

type boardView struct {
	incarnation Incarnation
	definition  string
	direction   direction
	entity      Entity
	tables      []tableView
	followed    []*stored.Followed
	progress    *stored.Progress
	erasedSlots ErasedSlots
	times       []int64 // of the sketches
	sketches    []*sketch
}

type tableView struct {
	key    tableKey
	hidden bool
	view   *ranking.View
}

// Snapshot needs the state to itself.
func (s *State) Snapshot() *Snapshot {
	snap := &Snapshot{
		lastArrival: s.lastArrival,
		boards:      make([]boardView, 0, len(s.boards)),
		ids:         s.ids.view(),
		sources:     s.sources.marks.Copy(),
		hides:       s.hides.byMember.Copy(),
		marks:       s.Marks(),
		erasures:    s.erasures.all.Copy(),
		scrubs:      s.erasures.scrubs,
	}
	for incarnation, b := range s.boards {
		v := boardView{incarnation: incarnation, definition: b.definition.Value(), direction: b.direction, progress: b.progress()}
		v.entity = b.entity()
		for key, t := range b.tables() {
			v.erasedSlots = append(v.erasedSlots, t.erasedSlots...)
			for _, index := range [...]*ranking.Index{&t.visible, t.hidden} {
				if index != nil && index.Len() > 0 {
					v.tables = append(v.tables, tableView{key, index == t.hidden, index.View()})
				}
			}
		}
		if b.more != nil {
			if v.followed = sortedValues(b.more.followed); b.more.counter != nil {
				v.times, v.sketches = b.more.counter.sketches()
			}
		}
		snap.boards = append(snap.boards, v)
	}
	return snap
}

// Save writes the state as a checkpoint would. It needs the state to itself.
func (s *State) Save(write func(section []byte) error) error {
	snap := s.Snapshot()
	defer snap.Close()
	return snap.Save(write)
}

// Close needs the state to itself.
func (snap *Snapshot) Close() {
	for _, b := range snap.boards {
		for _, t := range b.tables {
			t.view.Close()
		}
	}
}

// Save writes the snapshot as checkpoint sections. write must not keep the slice.
func (snap *Snapshot) Save(write func(section []byte) error) error {
	w := sectionWriter{write: write}
	w.add(&stored.Part{Kind: &stored.Part_LastArrival{LastArrival: snap.lastArrival}})
	slices.SortFunc(snap.boards, func(a, b boardView) int { return cmp.Compare(a.incarnation, b.incarnation) })
	for _, b := range snap.boards {
		w.add(&stored.Part{Kind: &stored.Part_Definition{Definition: []byte(b.definition)}})
		slices.SortStableFunc(b.tables, func(a, b tableView) int { return a.key.compare(b.key) })
		for _, t := range b.tables {
			b.save(t, &w)
		}
		slices.SortStableFunc(b.erasedSlots, func(a, b *stored.ErasedSlot) int { return erasedSlotTable(a).key().compare(erasedSlotTable(b).key()) })
		for _, g := range b.erasedSlots {
			w.add(&stored.Part{Kind: &stored.Part_ErasedSlot{ErasedSlot: g}})
		}
		for i, s := range b.sketches {
			s.save(b.incarnation, b.times[i], &w)
		}
		if b.progress != nil {
			w.add(&stored.Part{Kind: &stored.Part_Progress{Progress: b.progress}})
		}
		for _, f := range b.followed {
			w.add(&stored.Part{Kind: &stored.Part_Followed{Followed: f}})
		}
	}
	for _, mark := range snap.marks {
		w.add(&stored.Part{Kind: &stored.Part_Mark{Mark: mark}})
	}
	snap.erasures.Scan(func(_ string, e *stored.Erasure) bool {
		return w.add(&stored.Part{Kind: &stored.Part_Erasure{Erasure: e}})
	})
	for _, scrub := range snap.scrubs {
		w.add(&stored.Part{Kind: &stored.Part_Scrub{Scrub: scrub}})
	}
	snap.hides.Scan(func(_ string, h *stored.Hide) bool { return w.add(&stored.Part{Kind: &stored.Part_Hide{Hide: h}}) })
	snap.sources.Scan(func(_ string, s *stored.Source) bool {
		return w.add(&stored.Part{Kind: &stored.Part_Source{Source: s}})
	})
	snap.ids.save(&w)
	return w.flush()
}

func (b boardView) save(t tableView, w *sectionWriter) {
	const savedBytes = 24 // at most, besides member and meta
	run := &stored.Entries{Board: b.incarnation, Period: t.key.period, Origin: t.key.origin, Hidden: t.hidden, Total: uint64(t.view.Len())}
	part := &stored.Part{Kind: &stored.Part_Entries{Entries: run}}
	var previous int64
	for it := range ranking.Scan(t.view) {
		if len(run.Ties)*savedBytes+len(run.Members)+len(run.Metas) >= partBytes {
			if !w.add(part) {
				return
			}
			run.ScoreSteps, run.Ties, previous = run.ScoreSteps[:0], run.Ties[:0], 0
			run.MemberLengths, run.Members = run.MemberLengths[:0], run.Members[:0]
			run.MetaLengths, run.Metas = run.MetaLengths[:0], run.Metas[:0]
		}
		score := b.direction.score(it.Score)
		run.ScoreSteps, previous = append(run.ScoreSteps, score-previous), score
		run.Ties = append(run.Ties, b.direction.tie(it.Tie))
		run.MemberLengths, run.Members = append(run.MemberLengths, uint32(len(it.Member))), append(run.Members, it.Member...)
		run.MetaLengths, run.Metas = append(run.MetaLengths, uint32(len(it.Meta))), append(run.Metas, it.Meta...)
	}
	w.add(part)
}

// Load takes the next section of a checkpoint.
func (s *State) Load(section []byte) error {
	return eachPart(section, func(part *stored.Part) error {
		switch kind := part.Kind.(type) {
		case *stored.Part_LastArrival:
			s.lastArrival = kind.LastArrival
		case *stored.Part_Definition:
			_, err := s.define(kind.Definition)
			return err
		case *stored.Part_Entries:
			return s.loadEntries(kind.Entries)
		case *stored.Part_Hide:
			s.hides.set(kind.Hide)
		case *stored.Part_Source:
			s.sources.advance(kind.Source)
		case *stored.Part_Ids:
			s.ids.load(kind.Ids)
		case *stored.Part_Mark:
			s.marks[kind.Mark.Region] = kind.Mark
		case *stored.Part_Followed:
			s.follow(kind.Followed)
		case *stored.Part_Progress:
			if b := s.boards[kind.Progress.Board]; b != nil {
				b.extras().progress = kind.Progress
			}
		case *stored.Part_Sketch:
			return s.loadSketch(kind.Sketch)
		case *stored.Part_ErasedSlot:
			s.addErasedSlot(kind.ErasedSlot)
		case *stored.Part_Erasure:
			s.erasures.set(kind.Erasure)
		case *stored.Part_Scrub:
			s.erasures.scrubbed(kind.Scrub)
		default:
			return fmt.Errorf("a shard checkpoint has a part of unknown kind %T", kind)
		}
		return nil
	})
}

var errUnevenRun = errors.New("the columns of a run of entries differ in length")

func (s *State) loadEntries(run *stored.Entries) error {
	b, n := s.boards[run.Board], len(run.Ties)
	if b == nil {
		return fmt.Errorf("entries of board %#x come before its definition", run.Board)
	}
	if len(run.ScoreSteps) != n || len(run.MemberLengths) != n || len(run.MetaLengths) != n {
		return errUnevenRun
	}
	index := b.tableFor(tableKey{run.Period, run.Origin}).index(run.Hidden)
	members, metas := string(run.Members), run.Metas
	var score int64
	for i := range n {
		memberLen, metaLen := int(run.MemberLengths[i]), int(run.MetaLengths[i])
		if memberLen > len(members) || metaLen > len(metas) {
			return errUnevenRun
		}
		score += run.ScoreSteps[i]
		index.Set(b.direction.key(score, run.Ties[i], members[:memberLen]), metas[:metaLen])
		members, metas = members[memberLen:], metas[metaLen:]
	}
	index.Reserve(int(run.Total))
	s.count(tableKey{run.Period, run.Origin}, n)
	s.reschedule(run.Board, b)
	return nil
}

func sortedValues[K cmp.Ordered, V any](m map[K]V) (values []V) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}
