package board

import (
	"bytes"
	"cmp"
	"math"
	"math/bits"
	"slices"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/ranking"
)

// A global table is a function of the regions' tables that depends neither on their order nor on
// which of them is the local one. So regions that hold the same entries rank them the same.

// combine works a member's global entry out again, after their entry in one region has changed.
func (s *State) combine(p place, observe Observer) {
	if p.b.merge() == stored.Merge_MERGE_NONE || p.b.sealed(tableKey{p.key.period, everywhere}) {
		return
	}
	c := combination{merge: p.b.more.merge, direction: p.b.direction}
	take := func(origin string) {
		if it, ok := p.b.find(tableKey{p.key.period, origin}).get(p.member); ok {
			c.add(it)
		}
	}
	take("")
	for _, origin := range p.b.more.origins {
		take(origin)
	}
	p.key.origin = everywhere
	s.put(p, c.standing(), payload{meta: c.meta()}.pack(), observe)
}

type combination struct {
	merge     stored.Merge
	direction direction

	regions    int
	sum        wide
	score, tie int64
	written    int64
	winners    entryMeta // the meta of the region whose score stands
	newest     entryMeta // the meta that was set last, of those that fit any score
}

func (c *combination) add(it ranking.Item) {
	score, tie, notes := c.direction.score(it.Score), c.direction.tie(it.Tie), unpack(it.Meta)
	written, better := max(tie, notes.written), cmp.Compare(c.direction.score(c.score), it.Score)
	// Regions that are level in all else must still have one winner, whichever of them is the local one.
	byMeta := cmp.Or(bytes.Compare(notes.meta.json, c.winners.json), cmp.Compare(notes.meta.op, c.winners.op))
	var wins bool
	switch c.merge {
	case stored.Merge_MERGE_SUM:
		c.sum, wins = c.sum.plus(wideOf(score)), tie > c.tie
	case stored.Merge_MERGE_BEST:
		wins = cmp.Or(better, cmp.Compare(c.tie, tie), byMeta) > 0 // equalling a score keeps its tie time
	default:
		wins = cmp.Or(cmp.Compare(written, c.written), better, cmp.Compare(tie, c.tie), byMeta) > 0
	}
	if c.regions++; wins || c.regions == 1 {
		c.score, c.tie, c.written, c.winners = score, tie, written, notes.meta
	}
	meta := notes.meta
	fitsAnyScore := c.merge == stored.Merge_MERGE_SUM || !meta.describesScore()
	if len(meta.json) > 0 && fitsAnyScore && newer(meta, c.newest) {
		c.newest = meta
	}
}

func newer(a, b entryMeta) bool {
	return cmp.Or(cmp.Compare(a.arrival, b.arrival), bytes.Compare(a.json, b.json)) > 0
}

// meta is that of the region whose score stands, if one region's does and it has any. Meta of the
// first release has no operation, and merges by its age alone, so that old journals replay as they did.
func (c *combination) meta() entryMeta {
	meta := c.newest
	if c.merge != stored.Merge_MERGE_SUM && c.winners.op != stored.Op_OP_UNSPECIFIED {
		meta = c.winners
	}
	return entryMeta{json: meta.json, arrival: meta.arrival}
}

// standing is nil if no region has the member. A sum stops at the ends of the range: each region
// has acknowledged its part, so none can be refused.
func (c *combination) standing() *stored.Standing {
	if c.regions == 0 {
		return nil
	}
	if c.merge == stored.Merge_MERGE_SUM {
		c.score, _ = c.sum.narrow()
	}
	return &stored.Standing{Score: c.score, Tie: c.tie}
}

// goGlobal starts a board's global tables as copies of its own.
func (s *State) goGlobal(b *shardBoard, merge stored.Merge) {
	b.extras().merge = merge
	for _, period := range b.periods("") {
		own, key := b.find(tableKey{period: period}), tableKey{period, everywhere}
		for i, index := range own.whole() {
			to := b.tableFor(key).index(i > 0)
			for it := range (ranking.Group{index}).From(0) {
				to.Set(it.Key(), it.Meta)
			}
		}
		s.count(key, own.len())
	}
}

// periods lists, in order, those in which a region has entries.
func (b *shardBoard) periods(origin string) (list []int64) {
	for key, t := range b.tables() {
		if key.origin == origin && t.len() > 0 {
			list = append(list, key.period)
		}
	}
	slices.Sort(list)
	return list
}

func insertSorted[T cmp.Ordered](list []T, value T) []T {
	at, found := slices.BinarySearch(list, value)
	if found {
		return list
	}
	return slices.Insert(list, at, value)
}

// wide is a 128-bit integer.
type wide struct {
	hi int64
	lo uint64
}

func wideOf(n int64) wide { return wide{n >> 63, uint64(n)} }

func (w wide) plus(o wide) wide {
	lo, carry := bits.Add64(w.lo, o.lo, 0)
	return wide{w.hi + o.hi + int64(carry), lo}
}

// narrow returns the nearest int64, and whether that is exact.
func (w wide) narrow() (int64, bool) {
	switch {
	case w.hi == int64(w.lo)>>63:
		return int64(w.lo), true
	case w.hi < 0:
		return math.MinInt64, false
	}
	return math.MaxInt64, false
}
