package board

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/clock"
	"github.com/rungdb/rung/internal/stored"
)

// A clock that ran fast leaves periods final whose time has not come. Once it is set back, those are
// opened again with the scores that they had: first in the catalog, and then in each shard.

// EndsAfter reports that a period's grace ends later than any difference between sound clocks explains.
func EndsAfter(def *Definition, period, now int64) bool {
	return period > 0 && CalendarOf(def).Deadline(period) > now+int64(clock.Tolerance)
}

// DatedAfter reports that a board was made, or one of its periods closed by hand, in the future.
func DatedAfter(def *Definition, now int64) bool {
	future := now + int64(clock.Tolerance)
	inFuture := func(cut *stored.Cut) bool { return cut.End > future }
	return def.Seasons.GetBegan() > future || slices.ContainsFunc(def.Seasons.GetCuts(), inFuture)
}

// rewind brings a board's periods back to the time of the edit.
func (e *Edit) rewind(board Incarnation) error {
	old := e.ByIncarnation(board)
	if old.GetPeriods() == nil {
		return nil
	}
	d := proto.CloneOf(old)
	if DatedAfter(d, e.now) {
		redate(d, e.now)
	}
	ledger := e.Ledger(board)
	reopens := EndsAfter(d, ledger.GetRegional().GetFinal(), e.now)
	if reopens {
		posting := &stored.Posting{Ledger: ledgerAt(ledger, CalendarOf(d), e.now), Reopens: true}
		e.make(&stored.CatalogChange{Change: &stored.CatalogChange_Posted{Posted: posting}})
	}
	if !reopens && proto.Equal(old, d) {
		return nil
	}
	return e.set(d) // the audit trail lists only changes with a definition
}

// redate has what was done in the future done now. A close of a period that has yet to begin is void.
func redate(d *Definition, now int64) {
	d.Seasons.Began = min(d.Seasons.Began, now)
	for _, cut := range d.Seasons.Cuts {
		cut.End = min(cut.End, now)
	}
	current := CalendarOf(d).Current(now)
	d.Seasons.Cuts = slices.DeleteFunc(d.Seasons.Cuts, func(cut *stored.Cut) bool { return cut.Period > current })
}

func ledgerAt(ledger *stored.Ledger, c Calendar, now int64) *stored.Ledger {
	over := max(c.Over(now), 0)
	ledger = proto.CloneOf(ledger)
	ledger.Evicted = min(ledger.Evicted, over)
	for _, stage := range []*stored.Stage{ledger.Regional, ledger.Global} {
		if stage != nil {
			stage.First = min(stage.First, c.Current(now))
			stage.Final, stage.Announced, stage.Stored = min(stage.Final, over), min(stage.Announced, over), min(stage.Stored, over)
		}
	}
	return ledger
}

func (c *Catalog) dropReopenedFinals(l *stored.Ledger) {
	for _, f := range slices.Collect(c.Finals(l.Board)) {
		if f.Period > Stage(l, f.Global).GetFinal() {
			c.finals.Delete(finalKey(IDOf(f)))
		}
	}
}

// reopen unseals a board's periods after one.
func (s *State) reopen(b *shardBoard, lastSealed int64) {
	old := b.progress()
	if old.GetSealed() <= lastSealed {
		return
	}
	b.more.progress = &stored.Progress{
		Board: old.Board, Replaced: old.Replaced,
		Sealed: lastSealed, SealedGlobal: min(old.SealedGlobal, lastSealed), Evicted: min(old.Evicted, lastSealed),
	}
	for key, t := range b.tables() {
		if key.ranked() && key.period > lastSealed {
			s.meter.Add(-len(t.erasedSlots) * erasedSlotBytes)
			t.erasedSlots = nil
			s.applyHides(t, b.entity()) // hides may have begun or ended while it was sealed
		}
	}
	s.reshaped++
}

// redateIDs has ids from the future count as new ones. The queue is sorted, so each id that came after
// such a one has its date, and none could be forgotten to make room. It waits until room is short: if it is
// the present clock that is wrong, the ids would seem old once that is right.
func (d *Draft) redateIDs() {
	ids := &d.state.ids
	if n := ids.len(); n > d.idLimit/2 && ids.arrivalAt(n-1) > d.now+int64(IDMinimumAge) {
		d.batch.RedateIds = d.now
		d.bytes += 9
	}
}

// redate copies the chunks that it changes, as a snapshot may be reading them.
func (l *idLog) redate(to int64) {
	if to == 0 {
		return
	}
	second, copied := arrivalSecond(&stored.Event{Arrival: to}), -1
	for n := l.olderThan(to); n < l.len(); n++ {
		if chunk := (n + int(l.first%idsPerChunk)) / idsPerChunk; chunk != copied {
			l.chunks[chunk], copied = new(*l.chunks[chunk]), chunk
		}
		id := l.at(l.first + uint32(n))
		id.arrival = min(id.arrival, second)
	}
}
