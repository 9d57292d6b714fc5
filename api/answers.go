package api

import (
	"github.com/rungdb/rung/internal/problem"
)

// The busy routes encode by hand. These types describe their answers to OpenAPI, and the tests
// check every answer against that document.

// Freshness is exported only so that its fields are seen through embedding.
type Freshness struct {
	Total   int                        `json:"total" doc:"Members on the board or in the segment, or teams."`
	AsOf    instant                    `json:"asOf"`
	Stale   bool                       `json:"stale" doc:"True if the answer may lack acknowledged writes."`
	Period  string                     `json:"period,omitempty" doc:"On a board with periods."`
	Final   bool                       `json:"final,omitempty" doc:"The period's standings are final."`
	Regions map[string]regionFreshness `json:"regions,omitempty" doc:"With scope=global, by name."`
}

type regionFreshness struct {
	AsOf     instant `json:"asOf" doc:"The Unix epoch while its scores have yet to be taken in full."`
	Stale    bool    `json:"stale"`
	Retired  bool    `json:"retired,omitempty"`
	Conflict string  `json:"conflict,omitempty" doc:"Why its board is not merged."`
}

// Entry is exported for the same reason.
type Entry struct {
	Rank   int    `json:"rank"`
	Member string `json:"member"`
	Scores
	Meta     object            `json:"meta,omitempty"`
	Profile  object            `json:"profile,omitempty"`
	Segments map[string]string `json:"segments,omitempty"`
	Band     string            `json:"band,omitempty"`

	PreviousRank int `json:"previousRank,omitempty" doc:"The ordinal rank in the last snapshot."`

	Erased bool `json:"erased,omitempty" doc:"In final standings: the place stays, and member is empty."`
}

type memberAnswer struct {
	Entry
	Percentile float64 `json:"percentile" doc:"The percentage of members whose rank is this one or worse."`
	Freshness
}

type pageAnswer struct {
	Entries []Entry `json:"entries"`
	Next    string  `json:"next,omitempty" doc:"The cursor of the next page, while more follow."`
	Freshness
}

type lookupEntry struct {
	Entry
	Position int `json:"position" doc:"The rank among the members looked up."`
}

type lookupAnswer struct {
	Entries []lookupEntry `json:"entries" doc:"In rank order."`
	Missing []string      `json:"missing"`
	Freshness
}

type countAnswer struct {
	Count int `json:"count"`
	Freshness
}

type rankAnswer struct {
	Rank int `json:"rank" doc:"What a newcomer would get with the score now."`
	Freshness
}

type result struct {
	Board   string       `json:"board,omitempty" doc:"On /v1/scores."`
	Member  string       `json:"member"`
	Score   decimal      `json:"score,omitempty" doc:"After the event; for a duplicate, the current one."`
	Outcome string       `json:"outcome" enum:"applied,unchanged,duplicate,refused,unknown"`
	Rank    int          `json:"rank,omitempty" doc:"With rank=true, once the whole request is applied."`
	Code    problem.Code `json:"code,omitempty"`
	Detail  string       `json:"detail,omitempty"`

	Scores       []decimal `json:"scores,omitempty" doc:"On a board with columns. The first is score."`
	PreviousRank int       `json:"previousRank,omitempty" doc:"With rank=true, before the request, unless new."`
	AttemptsLeft *int      `json:"attemptsLeft,omitempty" doc:"On a board that limits attempts."`
	Created      bool      `json:"created,omitempty" doc:"The event created its board."`
}

type results struct {
	Results []result `json:"results" doc:"One for each event, in order."`
}
