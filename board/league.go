package board

import (
	"strconv"
	"strings"

	"github.com/rungdb/rung/internal/problem"
)

// Limits of a league.
const (
	MaxTiers      = 100
	MaxCohortSize = 1000
)

// League puts a board's members in small cohorts, and moves them between tiers when a period ends.
type League struct {
	// Tiers has the lowest first.
	Tiers []string
	// Size is the most members of a cohort. Promote and Demote are how many of its ranks go up and down.
	Size, Promote, Demote int
}

// Zone is what a rank in a cohort leads to. Its value is the number of tiers to go up.
type Zone int

// The zones.
const (
	ZoneDemote Zone = iota - 1
	ZoneStay
	ZonePromote
)

// String is the zone as the API names it.
func (z Zone) String() string { return [...]string{"demote", "stay", "promote"}[z-ZoneDemote] }

// Zone returns that of an ordinal rank in a cohort of a tier. Nobody leaves the top tier upwards, or the lowest
// downwards.
func (l *League) Zone(tier, rank int) Zone {
	switch {
	case rank <= l.Promote && tier < len(l.Tiers)-1:
		return ZonePromote
	case rank > l.Size-l.Demote && tier > 0:
		return ZoneDemote
	}
	return ZoneStay
}

// Cohort is a group of one tier in one period. Its Number counts from 1.
type Cohort struct{ Tier, Number int }

// CohortOfSeat returns the cohort that has a tier's seat. Seats are numbered from 0, so each cohort is full before the
// next one opens.
func (l *League) CohortOfSeat(tier, seat int) Cohort {
	return Cohort{Tier: tier, Number: seat/l.Size + 1}
}

// A cohort is a segment, whose number follows those that a board can name.
const cohortSegment = MaxSegments

// Unseated is the segment of the members who have a score and wait for a cohort.
var Unseated = SegmentOf(cohortSegment, "unseated")

// Segment is that of the cohort's members. Its value is part of the stored format.
func (c Cohort) Segment() Segment {
	return SegmentOf(cohortSegment, strconv.Itoa(c.Tier)+":"+strconv.Itoa(c.Number))
}

// Cohort returns an entry's cohort, if it has been seated.
func (s Segments) Cohort() (cohort Cohort, seated bool) {
	tier, number, seated := strings.Cut(s.Value(cohortSegment), ":")
	cohort.Tier, _ = strconv.Atoi(tier) // Only Segment writes these.
	cohort.Number, _ = strconv.Atoi(number)
	return cohort, seated
}

// NoLeague refuses a request about the league of a board that has none.
func NoLeague(def *Definition) error {
	return problem.New(problem.InvalidRequest, "board %q has no league", def.Name)
}
