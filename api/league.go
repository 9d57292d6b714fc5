package api

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/leagues"
	"github.com/rungdb/rung/query"
)

type league struct {
	Tiers   []string `json:"tiers" doc:"The lowest first. A newcomer starts there."`
	Size    int      `json:"size" doc:"The most members of a cohort."`
	Promote int      `json:"promote" required:"false" doc:"How many of a cohort's first ranks go up."`
	Demote  int      `json:"demote" required:"false" doc:"How many of a full cohort's last ranks go down."`
}

func (d definition) fillLeague(rules *board.Definition) error {
	l := d.League
	switch {
	case l == nil:
		return nil
	case rules.Periods == nil || rules.Global != board.MergeNone:
		return invalid("a league needs a regional board with reset")
	case len(l.Tiers) < 1 || len(l.Tiers) > board.MaxTiers:
		return invalid("league: tiers must be 1 to %d, found %d", board.MaxTiers, len(l.Tiers))
	case l.Size < 2 || l.Size > board.MaxCohortSize:
		return invalid("league: size must be 2 to %d, found %d", board.MaxCohortSize, l.Size)
	case l.Promote < 0 || l.Demote < 0 || l.Promote > l.Size-l.Demote:
		return invalid("league: promote and demote must be 0 or more, and together at most size; found %d and %d",
			l.Promote, l.Demote)
	}
	for i, tier := range l.Tiers {
		if err := board.CheckText("a tier", tier, maxLabelBytes); err != nil {
			return invalid("league: tiers: index %d: %v", i, err)
		}
		if slices.Contains(l.Tiers[:i], tier) {
			return invalid("league: the tier %q is given twice", tier)
		}
	}
	rules.League = new(board.League(*l))
	return nil
}

func describeLeague(rules *board.League) *league { return (*league)(rules) }

type cohortEntry struct {
	Entry
	Zone string `json:"zone" enum:"promote,stay,demote"`
}

type cohortAnswer struct {
	Tier    string        `json:"tier"`
	Cohort  int           `json:"cohort" doc:"Its number within the tier and the period, from 1."`
	Cohorts *int          `json:"cohorts,omitempty" doc:"How many the tier has, unless the period is archived."`
	Entries []cohortEntry `json:"entries"`
	Freshness
}

// leagueAnswer has either only Pending, or the other fields. It is one type so that generated clients need no union.
type leagueAnswer struct {
	Pending bool          `json:"pending,omitempty" doc:"A seat follows. No other field is given."`
	Tier    string        `json:"tier,omitempty"`
	Cohort  int           `json:"cohort,omitempty" doc:"Its number within the tier and the period, from 1."`
	Rank    int           `json:"rank,omitempty" doc:"The member's, within the cohort."`
	Entries []cohortEntry `json:"entries,omitempty"`
	Total   int           `json:"total,omitempty" doc:"Members of the cohort."`
	AsOf    *instant      `json:"asOf,omitempty"`
	Stale   bool          `json:"stale,omitempty"`
	Period  string        `json:"period,omitempty"`
	Final   bool          `json:"final,omitempty"`
}

func getLeague(r *request) error {
	if err := r.open(r.ctx, r.path.board, r.path.member); err != nil {
		return err
	}
	standing, ranked, err := leagues.StandingOf(r.ctx, &r.view, r.path.member)
	switch {
	case err != nil:
		return err
	case !ranked:
		return notRanked(r)
	case standing.Pending:
		r.noteStale()
		return r.send(http.StatusOK, append(r.out, `{"pending":true}`...))
	}
	return sendCohort(r, standing.Cohort, fmt.Sprintf(`"rank":%d,`, standing.Rank), standing.Entries)
}

func getCohort(r *request) error {
	if err := r.open(r.ctx, r.path.board); err != nil {
		return err
	}
	rules := r.view.Def.League
	if rules == nil {
		return board.NoLeague(r.view.Def)
	}
	tier := cmp.Or(r.query.text(paramTier), rules.Tiers[0])
	cohort := board.Cohort{Tier: slices.Index(rules.Tiers, tier), Number: r.query.number(paramCohort)}
	if cohort.Tier < 0 {
		return invalid("the league has no tier %.70q; it has %.300s", tier, strings.Join(rules.Tiers, ", "))
	}
	entries, err := leagues.EntriesOf(r.ctx, &r.view, cohort)
	if err != nil {
		return err
	}
	boards, _, err := r.service.Boards.Read()
	if err != nil {
		return err
	}
	var countField string
	if seats, isKnown := boards.Periods().Seats(r.view.ID(), cohort.Tier); isKnown {
		countField = fmt.Sprintf(`"cohorts":%d,`, (seats+rules.Size-1)/rules.Size)
	}
	return sendCohort(r, cohort, countField, entries)
}

// sendCohort takes further fields as JSON, each followed by a comma.
func sendCohort(r *request, cohort board.Cohort, fields string, entries []board.Entry) error {
	def := r.view.Def
	out := query.AppendString(append(r.out, `{"tier":`...), def.League.Tiers[cohort.Tier])
	out = fmt.Appendf(out, `,"cohort":%d,%s"entries":[`, cohort.Number, fields)
	for i := range entries {
		out = query.AppendFields(append(out, '{'), def, &entries[i], board.Ordinal)
		out = fmt.Appendf(out, `,"zone":"%s"},`, def.League.Zone(cohort.Tier, i+1))
	}
	return finishRead(r, closeArray(out), len(entries))
}

type tierRequest struct {
	Tier string `json:"tier"`
}

type tierAnswer struct {
	Tier   string `json:"tier"`
	Period string `json:"period" doc:"The first in which the member has it."`
}

func putTier(r *request) error {
	body, err := decodeBody[tierRequest](r)
	if err != nil {
		return err
	}
	period, err := r.service.Rewards.SetTier(r.ctx, r.caller(), r.path.board, r.path.member, body.Tier)
	if err != nil {
		return err
	}
	return reply(r, http.StatusOK, tierAnswer{Tier: body.Tier, Period: period})
}
