package stored

import "github.com/rungdb/rung/board"

// TombstoneOf returns the stored form of a tombstone.
func TombstoneOf(t board.Tombstone) *Tombstone {
	return &Tombstone{Name: t.Name, GlobalIds: t.GlobalIDs}
}

// Domain undoes TombstoneOf.
func (t *Tombstone) Domain() board.Tombstone {
	return board.Tombstone{Name: t.GetName(), GlobalIDs: t.GetGlobalIds()}
}

// PeriodStatusOf returns the stored form of a status.
func PeriodStatusOf(s board.PeriodStatus) *PeriodStatus {
	return &PeriodStatus{
		Board:    s.Board,
		Regional: scopeStatusOf(s.Regional),
		Global:   scopeStatusOf(s.Global),
		Evicted:  s.Evicted,
		Archived: s.Archived,
		Snapshot: s.Snapshot,
	}
}

// Domain undoes PeriodStatusOf.
func (s *PeriodStatus) Domain() board.PeriodStatus {
	return board.PeriodStatus{
		Board:    s.GetBoard(),
		Regional: s.GetRegional().domain(),
		Global:   s.GetGlobal().domain(),
		Evicted:  s.GetEvicted(),
		Archived: s.GetArchived(),
		Snapshot: s.GetSnapshot(),
	}
}

func scopeStatusOf(s *board.ScopeStatus) *ScopeStatus {
	if s == nil {
		return nil
	}
	return &ScopeStatus{First: s.First, Final: s.Final, Announced: s.Announced, Stored: s.Stored}
}

func (s *ScopeStatus) domain() *board.ScopeStatus {
	if s == nil {
		return nil
	}
	return &board.ScopeStatus{First: s.First, Final: s.Final, Announced: s.Announced, Stored: s.Stored}
}

// FinalPeriodOf returns the stored form of a final period. Nil stays nil.
func FinalPeriodOf(f *board.FinalPeriod) *FinalPeriod {
	if f == nil {
		return nil
	}
	return &FinalPeriod{
		Board: f.Board, Global: f.Global, Period: f.Period, Start: f.Start, End: f.End, Total: f.Total,
		Checksum: f.Checksum, Key: f.Key, Without: f.Without, Time: f.Time, Entity: f.Entity,
		Bands: convertEach(f.Bands, bandOf), Snapshot: f.Snapshot, RuleVersion: f.RuleVersion,
		Variant: uint32(f.Variant),
	}
}

// Domain undoes FinalPeriodOf.
func (f *FinalPeriod) Domain() *board.FinalPeriod {
	if f == nil {
		return nil
	}
	return &board.FinalPeriod{
		Board: f.Board, Global: f.Global, Period: f.Period, Start: f.Start, End: f.End, Total: f.Total,
		Checksum: f.Checksum, Key: f.Key, Without: f.Without, Time: f.Time, Entity: f.Entity,
		Bands: convertEach(f.Bands, (*Band).domain), Snapshot: f.Snapshot, RuleVersion: f.RuleVersion,
		Variant: board.Variant(f.Variant),
	}
}

// FinalPeriodsOf is FinalPeriodOf for a list.
func FinalPeriodsOf(finals []*board.FinalPeriod) []*FinalPeriod {
	return convertEach(finals, FinalPeriodOf)
}

// DomainFinalPeriods undoes FinalPeriodsOf.
func DomainFinalPeriods(finals []*FinalPeriod) []*board.FinalPeriod {
	return convertEach(finals, (*FinalPeriod).Domain)
}

// VerifyReportOf returns the stored form of a report. Nil stays nil.
func VerifyReportOf(r *board.VerifyReport) *VerifyReport {
	if r == nil {
		return nil
	}
	return &VerifyReport{Time: r.Time, Copies: r.Copies, Periods: r.Periods, Faults: r.Faults, Findings: r.Findings}
}

// Domain undoes VerifyReportOf.
func (r *VerifyReport) Domain() *board.VerifyReport {
	if r == nil {
		return nil
	}
	return &board.VerifyReport{
		Time: r.Time, Copies: r.Copies, Periods: r.Periods, Faults: r.Faults, Findings: r.Findings,
	}
}
