package board

import (
	"math"
	"time"

	"github.com/rungdb/rung/internal/problem"
)

const (
	// Never stands for a time that does not come, such as the end of an open manual period.
	Never = math.MaxInt64
	// MaxAhead is how far an event's time may be ahead of the clock.
	MaxAhead = time.Minute
)

// Every says how often a board resets.
type Every uint8

// With EveryManual a period lasts until it is closed, and with EveryLength for Reset.Length. EveryOnce has a
// single period of that length. The others go by the wall clock.
const (
	EveryManual Every = iota
	EveryHour
	EveryDay
	EveryWeek
	EveryMonth
	EveryLength
	EveryYear
	EveryOnce
)

// Reset says how time is cut into periods.
type Reset struct {
	Every    Every
	Timezone string
	// Time is the time of day at which a period begins, counted from midnight.
	Time int64
	// Length and Start describe the periods of EveryLength and EveryOnce.
	Length, Start int64
	// Grace is how long after its end a period still takes events.
	Grace int64
	// Review is how long after that it still takes voids and hides.
	Review int64
	// Weekday counts the days from Monday to the first day of a week.
	Weekday int
}

// Snapshots says when everybody's rank is recorded.
type Snapshots struct {
	// Every has a snapshot taken at the start of each of its periods.
	Every Reset
	// Keep is how many snapshots the history database holds.
	Keep int
	// Since is when the board got this rule. The catalog sets it.
	Since int64
}

// Seasons is what has been done to a board's periods, beyond its rules.
type Seasons struct {
	// Began is when the board came to this region.
	Began int64
	// Cuts are the latest periods that were closed by hand, in order.
	Cuts []Cut
	// Waivers are sorted by region.
	Waivers []Waiver
	// Reviewed is the last period whose review was ended by hand.
	Reviewed int64
	// Silent is the last period that had ended when the board came from a backup. None up to it is announced.
	Silent int64
}

// Cut is the end of a period that was closed by hand.
type Cut struct{ Period, End int64 }

// Waiver lets global standings become final without waiting for a region, up to and including a period.
type Waiver struct {
	Region  string
	Through int64
}

// WaivedThrough is the last period whose global standings do not wait for a region.
func (d *Definition) WaivedThrough(region string) int64 {
	if d.Seasons == nil {
		return 0
	}
	for _, waiver := range d.Seasons.Waivers {
		if waiver.Region == region {
			return waiver.Through
		}
	}
	return 0
}

// NoPeriods refuses a request about the periods of a board that has none.
func NoPeriods(def *Definition) error {
	return problem.New(problem.InvalidRequest,
		"board %q has no periods; a board gets them from reset", def.Name)
}

// PeriodStatus is how far a board's periods have come on their way to the history database. Its numbers
// only rise, except for First, unless the clock is set back.
type PeriodStatus struct {
	Board Incarnation
	// Regional and Global are nil until there is something to say of that scope.
	Regional, Global *ScopeStatus
	// Evicted is the last period that is only in the history database.
	Evicted int64
	// Archived counts the FinalPeriods that have gone there with those periods.
	Archived uint64
	// Snapshot is the time of the last snapshot, or 0.
	Snapshot int64
}

// ScopeStatus holds the first period of a scope's standings, and the last to have reached each step.
type ScopeStatus struct{ First, Final, Announced, Stored int64 }

// NewPeriodStatus returns a status that covers only the regional or only the global standings.
func NewPeriodStatus(board Incarnation, global bool, scope ScopeStatus) PeriodStatus {
	if global {
		return PeriodStatus{Board: board, Global: &scope}
	}
	return PeriodStatus{Board: board, Regional: &scope}
}

// Scope returns the status of the regional or the global standings, which is zero if there is none.
func (s PeriodStatus) Scope(global bool) ScopeStatus {
	scope := s.Regional
	if global {
		scope = s.Global
	}
	if scope == nil {
		return ScopeStatus{}
	}
	return *scope
}

// FinalPeriod sums up a period's final standings. A period that was empty and ended on time needs none.
type FinalPeriod struct {
	Board              Incarnation
	Global             bool
	Period, Start, End int64
	Total              uint64
	Checksum           []byte
	// Key is the secret with which the members' tokens were made.
	Key []byte
	// Without names the regions whose scores may not be in the standings in full.
	Without []string
	// Time is when the standings were summed up. The first release did not record it.
	Time int64
	// Entity is the name of the board's entity when the period became final.
	Entity string
	// Bands are the board's when the period became final, so that later rules do not change its rewards.
	Bands []Band
	// Snapshot says that the standings are a snapshot. Period is then its time.
	Snapshot bool
	// RuleVersion is that of a snapshot's board at the time, which says what decimals the scores have.
	RuleVersion uint32
	Variant     Variant
}

// Table names the standings that f sums up.
func (f *FinalPeriod) Table() TableID {
	return TableID{Board: f.Board, Period: f.Period, Global: f.Global, Snapshot: f.Snapshot, Variant: f.Variant}
}

// VerifyReport is the outcome of a region's verification of its copies and final standings.
type VerifyReport struct {
	Time                    int64
	Copies, Periods, Faults uint32
	// Findings describe the first few faults.
	Findings []string
}
