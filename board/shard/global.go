package shard

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/intmath"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/ranking"
)

// A global table is a function of the regions' tables. It depends neither on their order nor on which of them is
// the local one, so regions that hold the same entries rank them the same.

// makeGlobal starts the board's global tables as copies of its own.
func (b *boardState) makeGlobal(merge board.Merge) {
	b.finishRebuilds(board.Never)
	b.ensureExtras().merge = merge
	b.boards.reshaped++
	for _, own := range b.sortedTables(func(key tableKey) bool { return key.kind == kindOwn }) {
		if own.len() > 0 {
			b.beginRebuild(own, true)
		}
	}
}

// combine works a member's global entry out again, after their entry in one region has changed.
func (b *boardState) combine(period int64, member string) {
	if b.merge() == board.MergeNone || b.isSealed(globalKey(period)) {
		return
	}
	c := combination{merge: b.merge(), order: b.order}
	addRegion := func(origin string) {
		if item, found := b.find(regionKey(period, origin)).get(member); found {
			c.add(item)
		}
	}
	addRegion("")
	for _, origin := range b.extras.origins {
		addRegion(origin)
	}
	b.ensureTable(globalKey(period)).put(member, c.standing(), payload{meta: c.meta(), segments: c.segments()}.pack())
}

// combination merges a member's entries in the regions.
type combination struct {
	merge   board.Merge
	order   board.Order
	regions int
	sums    [board.MaxColumns]intmath.Int128
	// winner is the entry whose score stands or, in a sum, whose tie time does.
	winner regionalEntry
	// newest is the meta that was set last, of those that fit any score.
	newest entryMeta
	// newestSegments has the value of each segment that was given last.
	newestSegments [board.MaxSegments]datedValue
}

type datedValue struct {
	time  int64
	value string
}

type regionalEntry struct {
	board.Standing
	written int64
	meta    entryMeta
}

func (c *combination) add(item ranking.Item) {
	notes := unpack(item.Meta)
	entry := regionalEntry{Standing: c.order.Standing(item), meta: notes.meta}
	entry.written = max(entry.Tie, notes.written)
	if c.regions == 0 || c.beats(entry, c.winner) {
		c.winner = entry
	}
	c.regions++
	for column := range 1 + entry.Further.Len() {
		c.sums[column] = c.sums[column].Plus(intmath.Widen(entry.Column(column)))
	}
	if len(item.Meta) > 0 {
		c.addSegments(&notes)
	}
	fitsAnyScore := c.merge == board.MergeSum || !entry.meta.describesScore()
	if len(entry.meta.json) > 0 && fitsAnyScore && isNewer(entry.meta, c.newest) {
		c.newest = entry.meta
	}
}

func (c *combination) addSegments(notes *payload) {
	segments := board.Segments(notes.segments)
	for number, newest := range c.newestSegments {
		given := datedValue{time: notes.segmentTimes[number], value: segments.Value(number)}
		if cmp.Or(cmp.Compare(given.time, newest.time), strings.Compare(given.value, newest.value)) > 0 {
			c.newestSegments[number] = given
		}
	}
}

func (c *combination) segments() ranking.Labels {
	var segments []board.Segment
	for number, newest := range c.newestSegments {
		if newest.value != "" {
			segments = append(segments, board.SegmentOf(number, newest.value))
		}
	}
	return ranking.Labels(board.SegmentsOf(segments...))
}

func (c *combination) beats(a, b regionalEntry) bool {
	if c.merge == board.MergeSum {
		return a.Tie > b.Tie
	}
	byScore := c.order.CompareScores(b.Standing, a.Standing)
	// Regions that are level in all else must still have one winner, whichever of them is the local one.
	byMeta := cmp.Or(bytes.Compare(a.meta.json, b.meta.json), cmp.Compare(a.meta.op, b.meta.op))
	if c.merge == board.MergeBest { // Equalling a best keeps the earlier tie time.
		return cmp.Or(byScore, cmp.Compare(b.Tie, a.Tie), byMeta) > 0
	}
	return cmp.Or(cmp.Compare(a.written, b.written), byScore, cmp.Compare(a.Tie, b.Tie), byMeta) > 0
}

func isNewer(a, b entryMeta) bool {
	return cmp.Or(cmp.Compare(a.arrival, b.arrival), bytes.Compare(a.json, b.json)) > 0
}

// meta is that of the region whose score stands, if one region's does and it has any. Meta of format 1 has no
// operation, and merges by its age alone, so that old journals replay as they did.
func (c *combination) meta() entryMeta {
	meta := c.newest
	if c.merge != board.MergeSum && c.winner.meta.op != stored.Op_OP_UNSPECIFIED {
		meta = c.winner.meta
	}
	return entryMeta{json: meta.json, arrival: meta.arrival}
}

// standing is nil if no region has the member. A sum stops at the ends of the range: each region has acknowledged
// its part, so none can be refused.
func (c *combination) standing() *stored.Standing {
	if c.regions == 0 {
		return nil
	}
	standing := c.winner.Standing
	if c.merge == board.MergeSum {
		var scores [board.MaxColumns]int64
		width := 1 + standing.Further.Len()
		for column := range width {
			scores[column] = c.sums[column].Clamp()
		}
		standing.Score = scores[0]
		standing.Further = board.FurtherOf(scores[1:width]...)
	}
	return stored.StandingOf(standing)
}
