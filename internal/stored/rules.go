package stored

import (
	"github.com/rungdb/rung/board"
)

// These functions convert the parts of a definition. Nil stays nil.

func resetOf(r *board.Reset) *Reset {
	if r == nil {
		return nil
	}
	return &Reset{
		Every: Every(r.Every), Timezone: r.Timezone, Time: r.Time, Length: r.Length, Start: r.Start, Grace: r.Grace,
		Weekday: uint32(r.Weekday), Review: r.Review,
	}
}

func (r *Reset) domain() *board.Reset {
	if r == nil {
		return nil
	}
	return &board.Reset{
		Every: board.Every(r.Every), Timezone: r.Timezone, Time: r.Time, Length: r.Length, Start: r.Start,
		Grace: r.Grace, Weekday: int(r.Weekday), Review: r.Review,
	}
}

func columnOf(c board.Column) *Column {
	return &Column{Name: c.Name, Ascending: c.Ascending, Decimals: uint32(c.Decimals), Duration: c.Duration}
}

func (c *Column) domain() board.Column {
	return board.Column{Name: c.Name, Ascending: c.Ascending, Decimals: int(c.Decimals), Duration: c.Duration}
}

func leagueOf(l *board.League) *League {
	if l == nil {
		return nil
	}
	return &League{Tiers: l.Tiers, Size: uint32(l.Size), Promote: uint32(l.Promote), Demote: uint32(l.Demote)}
}

func (l *League) domain() *board.League {
	if l == nil {
		return nil
	}
	return &board.League{Tiers: l.Tiers, Size: int(l.Size), Promote: int(l.Promote), Demote: int(l.Demote)}
}

func bandOf(b board.Band) *Band {
	band := &Band{Name: b.Name, Top: uint64(b.Top), Share: uint64(b.Share)}
	if b.HasScore {
		band.Score = &b.Score
	}
	return band
}

func (b *Band) domain() board.Band {
	return board.Band{Name: b.Name, Top: int(b.Top), Share: int(b.Share), Score: b.GetScore(), HasScore: b.Score != nil}
}

func snapshotRuleOf(s *board.Snapshots) *SnapshotRule {
	if s == nil {
		return nil
	}
	return &SnapshotRule{Every: resetOf(&s.Every), Since: s.Since, Keep: uint32(s.Keep)}
}

func (s *SnapshotRule) domain() *board.Snapshots {
	if s.GetEvery() == nil {
		return nil
	}
	return &board.Snapshots{Every: *s.Every.domain(), Since: s.Since, Keep: int(s.Keep)}
}

func conversionOf(c board.Conversion) *Conversion {
	return &Conversion{Version: c.Version, AddedDecimals: uint32(c.AddedDecimals), Period: c.Period}
}

func (c *Conversion) domain() board.Conversion {
	return board.Conversion{Version: c.Version, AddedDecimals: int(c.AddedDecimals), Period: c.Period}
}

// TrialOf returns the stored form of a trial.
func TrialOf(t *board.Trial) *Trial {
	if t == nil {
		return nil
	}
	return &Trial{Empty: t.Empty, AddedDecimals: uint32(t.AddedDecimals)}
}

// Domain undoes TrialOf.
func (t *Trial) Domain() *board.Trial {
	if t == nil {
		return nil
	}
	return &board.Trial{Empty: t.Empty, AddedDecimals: int(t.AddedDecimals)}
}

func recomputationOf(r board.Recomputation) *Recomputation {
	return &Recomputation{
		Version: r.Version, Period: r.Period, Ended: r.Ended, Fault: r.Fault,
		Actions: convertEach(r.Actions, factorOf), Boosts: convertEach(r.Boosts, factorOf),
	}
}

func (r *Recomputation) domain() board.Recomputation {
	return board.Recomputation{
		Version: r.Version, Period: r.Period, Ended: r.Ended, Fault: r.Fault,
		Actions: convertEach(r.Actions, (*Factor).domain), Boosts: convertEach(r.Boosts, (*Factor).domain),
	}
}
