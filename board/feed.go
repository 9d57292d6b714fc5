package board

import (
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/ranking"
)

// A region's journal tells its followers only who has changed. What it sends of them, and of a scan,
// is their entry as it is at that moment. So changes and scans can be taken in any order, and more
// than once: whatever alters an entry after it was read comes later in the journal, and is sent again.

// mirroredBytes is about what an entry takes on the link, besides member and meta.
const mirroredBytes = 32

// Touched gathers who was changed by this region's own records.
type Touched struct {
	catalog  *Catalog
	entries  map[Incarnation]map[touch]struct{}
	hides    map[string]struct{} // by subjectKey
	erasures []*stored.Erasure
	count    int
	// Restored says that the shard was replaced as a whole.
	Restored bool
}

type touch struct {
	period int64
	member string
}

// NewTouched gathers nothing of boards that are not global in the catalog.
func NewTouched(catalog *Catalog) *Touched {
	return &Touched{catalog: catalog, entries: map[Incarnation]map[touch]struct{}{}, hides: map[string]struct{}{}}
}

// Len counts the records gathered.
func (t *Touched) Len() int { return t.count }

// Replay takes a message of the shard's journal.
func (t *Touched) Replay(message []byte) error {
	var batch stored.Batch
	if err := proto.Unmarshal(message, &batch); err != nil {
		return err
	}
	t.Restored = t.Restored || batch.Restore != nil
	t.erasures, t.count = append(t.erasures, batch.Erasures...), t.count+len(batch.Erasures)
	for _, p := range batch.Progress {
		t.mention(p.Board)
	}
	for _, encoded := range batch.Definitions {
		if def := new(Definition); proto.Unmarshal(encoded, def) == nil && def.Replacement != nil {
			t.mention(def.Incarnation)
		}
	}
	for _, r := range batch.Records {
		switch e := r.Event; {
		case r.Origin != "" || !taken(r) || e.Op == stored.Op_OP_ERASE:
		case e.Op == stored.Op_OP_HIDE || e.Op == stored.Op_OP_UNHIDE:
			t.hides[subjectKey(e.Entity, e.Member)], t.count = struct{}{}, t.count+1
		default:
			t.add(e.Board, touch{r.Period, e.Member})
		}
	}
	return nil
}

// mention has a board's progress told, and reports whether it is global.
func (t *Touched) mention(board Incarnation) bool {
	if t.entries[board] == nil && t.catalog.ByIncarnation(board).GetSharing() != nil {
		t.entries[board], t.count = map[touch]struct{}{}, t.count+1
	}
	return t.entries[board] != nil
}

func (t *Touched) add(board Incarnation, who touch) {
	if t.mention(board) {
		t.entries[board][who], t.count = struct{}{}, t.count+1
	}
}

func taken(r *stored.Record) bool {
	return r.Outcome == stored.Outcome_OUTCOME_APPLIED || r.Outcome == stored.Outcome_OUTCOME_UNCHANGED
}

// Tell adds to a feed how those who were touched stand now.
func (t *Touched) Tell(s *State, feed *wire.Feed) {
	for board, touches := range t.entries {
		run := &wire.Run{Board: Identity(t.catalog.ByIncarnation(board)), Progress: s.boards[board].progress()}
		for who := range touches {
			if s.ErasureIn(s.boards[board].entity(), who.member) == nil { // the erasure tells of them, without the id
				run.Entries = append(run.Entries, s.boards[board].current("", who))
			}
		}
		feed.Changed = append(feed.Changed, run)
	}
	feed.Erasures = t.erasures
	for key := range t.hides {
		if h := s.hides.get(key); h != nil {
			feed.Hides = append(feed.Hides, h)
		}
	}
}

func (b *shardBoard) current(origin string, who touch) *wire.Mirrored {
	if it, ok := b.find(tableKey{who.period, origin}).get(who.member); ok {
		return b.mirrored(tableKey{who.period, origin}, it)
	}
	return &wire.Mirrored{Period: who.period, Member: who.member}
}

func (b *shardBoard) mirrored(key tableKey, it ranking.Item) *wire.Mirrored {
	m := &wire.Mirrored{Period: key.period, Member: string(it.Member), Standing: b.direction.standing(it), Meta: slices.Clone(it.Meta)}
	m.Hidden = (key.origin != "" || b.sealed(key)) && b.find(key).isHidden(m.Member)
	return m
}

func (t *table) isHidden(member string) (is bool) {
	if t != nil && t.hidden != nil {
		_, is = t.hidden.Get(member)
	}
	return is
}

func (b *shardBoard) keyOf(m *wire.Mirrored) ranking.Key {
	return b.direction.key(m.Standing.GetScore(), m.Standing.GetTie(), m.Member)
}

// walk yields a region's entries by period and rank, after one if that is not nil. Unless hiddenFrom
// is 0, it yields only the hidden ones of sealed periods from that one on.
func (b *shardBoard) walk(origin string, after *wire.Mirrored, hiddenFrom int64) iter.Seq2[int64, ranking.Item] {
	return func(yield func(int64, ranking.Item) bool) {
		if b == nil {
			return
		}
		for _, period := range b.periods(origin) {
			group, offset := b.find(tableKey{period, origin}).whole(), 0
			if hiddenFrom != 0 {
				group = group[1:]
			}
			if after != nil && period < after.Period || hiddenFrom != 0 && (period < hiddenFrom || !b.sealed(tableKey{period: period})) {
				continue
			} else if after != nil && period == after.Period {
				offset = group.Ahead(following(b.keyOf(after)))
			}
			for it := range group.From(offset) {
				if !yield(period, it) {
					return
				}
			}
		}
	}
}

// Scan answers with a run of entries, and takes their size off a budget. A scan needs no stable
// view: whoever it misses because they moved is in the journal.
func (s *State) Scan(catalog *Catalog, scan *wire.Scan, budget *int) *wire.Run {
	*budget -= 256
	def := catalog.Counterpart(scan.Board)
	if def == nil || scan.Origin != "" && s.Followed(def.Incarnation, scan.Origin).GetEpoch() != scan.Epoch {
		return new(wire.Run)
	}
	b, run := s.boards[def.Incarnation], &wire.Run{Board: Identity(def), Ended: true}
	if scan.Origin == "" {
		run.Progress = b.progress()
	}
	add := func(to *[]*wire.Mirrored, m *wire.Mirrored) {
		*to, *budget = append(*to, m), *budget-mirroredBytes-len(m.Member)-len(m.Meta)
	}
	for _, m := range scan.ToRecheck {
		add(&run.ToRecheck, b.current(scan.Origin, touch{m.Period, m.Member}))
	}
	for period, it := range b.walk(scan.Origin, scan.After, scan.HiddenFrom) {
		if *budget <= 0 && len(run.Entries) > 0 {
			run.Ended = false
			break
		}
		add(&run.Entries, b.mirrored(tableKey{period, scan.Origin}, it))
	}
	return run
}

// The roll is what belongs to no board. A place in it is one of these bytes, and the last key sent.
const rollErasures, rollHides = 0, 1

// ScanRoll adds to a feed the next erasures and hides, whichever region made them.
func (s *State) ScanRoll(after []byte, feed *wire.Feed, budget *int) {
	if len(after) == 0 {
		after = []byte{rollErasures}
	}
	last := string(after[1:])
	goOn := func(part byte, key string, size int) bool {
		if *budget -= mirroredBytes + size; *budget <= 0 {
			feed.ModerationNext = append([]byte{part}, key...)
		}
		return *budget > 0
	}
	if after[0] == rollErasures {
		s.erasures.all.Ascend(last+"\x00", func(key string, e *stored.Erasure) bool {
			feed.Erasures = append(feed.Erasures, e)
			return goOn(rollErasures, key, proto.Size(e))
		})
		last = ""
	}
	if feed.ModerationNext == nil {
		s.hides.byMember.Ascend(last+"\x00", func(member string, h *stored.Hide) bool {
			feed.Hides = append(feed.Hides, h)
			return goOn(rollHides, member, proto.Size(h))
		})
	}
}
