package board

import (
	"bytes"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

// maxToRecheck bounds the members that one request asks about.
const maxToRecheck = 2000

// Mark is how far the shard has followed a region, or nil.
func (s *State) Mark(region string) *stored.RemoteCursor { return s.marks[region] }

// Marks lists those of all regions that the shard has ever followed.
func (s *State) Marks() []*stored.RemoteCursor { return sortedValues(s.marks) }

// Followed is what the shard has of a region's scores on a board, or nil.
func (s *State) Followed(board Incarnation, region string) *stored.Followed {
	if b := s.boards[board]; b != nil && b.more != nil {
		return b.more.followed[region]
	}
	return nil
}

func (s *State) follow(f *stored.Followed) {
	if b := s.boards[f.Board]; b != nil {
		if b.extras().followed == nil {
			b.more.followed = map[string]*stored.Followed{}
		}
		b.more.followed[f.Region] = f
	}
}

// Advance moves a scan past a run that has been taken into origin's tables, and reports that nothing
// is left to ask. Whoever those tables have within the run's range, and the run lacks, has gone or
// moved; the next request asks which.
func (s *State) Advance(board Incarnation, origin string, scan *wire.Scan, run *wire.Run) (done bool) {
	b, from := s.boards[board], scan.After
	sent := make(map[touch]bool, len(run.Entries))
	for _, m := range run.Entries {
		sent[touch{m.Period, m.Member}], scan.After = true, m
	}
	for _, m := range run.ToRecheck {
		sent[touch{m.Period, m.Member}] = true
	}
	if scan.ToRecheck = nil; scan.HiddenFrom != 0 {
		return run.Ended
	}
	for period, it := range b.walk(origin, from, 0) {
		if last := scan.After; !run.Ended && (period > last.Period || period == last.Period && it.Key().Compare(b.keyOf(last)) > 0) {
			break
		}
		if !sent[touch{period, string(it.Member)}] {
			if scan.ToRecheck = append(scan.ToRecheck, &wire.Mirrored{Period: period, Member: string(it.Member)}); len(scan.ToRecheck) == maxToRecheck {
				scan.After = b.mirrored(tableKey{period, origin}, it)
				break
			}
		}
	}
	return run.Ended && len(scan.ToRecheck) == 0
}

// Mirror takes a member's entry in another region, unless the shard has it so already.
func (d *Draft) Mirror(def *Definition, origin string, m *wire.Mirrored) {
	b, key := d.state.boards[def.Incarnation], tableKey{m.Period, origin}
	it, held := b.find(key).get(m.Member)
	same := held == (m.Standing != nil) && (!held || it.Key() == b.keyOf(m) && bytes.Equal(it.Meta, m.Meta) && b.find(key).isHidden(m.Member) == m.Hidden)
	if same || b.sealed(key) || d.state.ErasureIn(EntityOf(def), m.Member) != nil {
		return
	}
	d.Use(def)
	d.add(&stored.Record{
		Event:   &stored.Event{Board: def.Incarnation, Member: m.Member, Op: stored.Op_OP_MIRROR, Meta: m.Meta},
		Outcome: stored.Outcome_OUTCOME_APPLIED, After: m.Standing, Period: m.Period, Origin: origin, Hidden: m.Hidden,
	})
}

// SetMark journals how far a region has been followed, with the records that got the shard there.
func (d *Draft) SetMark(mark *stored.RemoteCursor) {
	d.batch.Marks = append(d.batch.Marks, mark)
	d.bytes += recordBytes + len(mark.Region)
}

// SetFollowed journals what the shard has of a region's scores on a board.
func (d *Draft) SetFollowed(def *Definition, f *stored.Followed) {
	d.Use(def)
	d.batch.Followed = append(d.batch.Followed, f)
	d.bytes += recordBytes + len(f.Region)
}

// State is the shard as it is before this batch.
func (d *Draft) State() *State { return d.state }
