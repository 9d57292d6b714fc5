package api

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/rungdb/rung/api/openapi"
	"github.com/rungdb/rung/journal"
)

// param is a query parameter: one of some choices, an integer, or any text.
type param struct {
	name, doc          string
	choices            []string
	least, most, usual int // of an integer; most is 0 for the other kinds
}

var booleans = openapi.Booleans

var (
	paramLimit       = param{name: "limit", doc: "Entries in the page.", least: 1, most: maxPage, usual: 20}
	paramAroundLimit = param{name: "limit", doc: "Entries in the page.", least: 1, most: maxPage, usual: 11}
	paramListLimit   = param{name: "limit", doc: "Items in the page.", least: 1, most: maxPage, usual: 100}
	paramOffset      = param{name: "offset", doc: "Entries to skip.", most: math.MaxInt32}
	paramCursor      = param{name: "cursor", doc: "The `next` of the page before."}
	paramMin         = param{name: "min", doc: "The least score counted."}
	paramMax         = param{name: "max", doc: "The greatest score counted."}
	paramRank        = param{name: "rank", doc: "Also answer with the rank, and that before.", choices: booleans}
	paramFormat      = param{name: "format", doc: "The default is csv.", choices: []string{"csv", "jsonl", "parquet"}}
	paramRanks       = param{
		name:    "ranks",
		doc:     "How ties are numbered: 1,2,3,4 (the default) or 1,2,2,4.",
		choices: []string{"ordinal", "competition"},
	}
	paramScope = param{
		name:    "scope",
		doc:     "This region's scores (the default), or all regions' combined.",
		choices: []string{"region", "global"},
	}
	paramConsistency = param{name: "consistency", doc: "Fail rather than answer stale.", choices: []string{"strong"}}
	paramPeriod      = param{name: "period", doc: "A period's id, or previous. The default is the current one."}

	paramSegment = param{name: "segment", doc: "Only the members of one segment, like country:FR."}
	paramBand    = param{name: "band", doc: "Only the entries of this band."}
	paramScore   = param{name: "score", doc: "A score, or one for each column with commas between them."}
	paramPrefix  = param{name: "prefix", doc: "Only the boards whose names begin with this."}
	paramScores  = param{name: "scores", doc: "Answer with scores as strings.", choices: []string{"string"}}

	paramPeriodLimit = param{name: "limit", doc: "Periods in the page.", least: 1, most: maxPage, usual: maxPage}
	paramFromPeriod  = param{name: "from", doc: "The first period: an id, previous or current."}
	paramRecent      = param{
		name: "recent",
		doc:  "The time whose gains are compared with those of five times as long before. The default is 5m.",
	}
	paramUser   = param{name: "user", doc: "Also answer whether this user is counted."}
	paramBoard  = param{name: "board", doc: "Only this board's."}
	paramEntity = param{
		name: "entity",
		doc:  "What the id stands for, as in a board's `entity`. The default is member.",
	}
	paramPurge       = param{name: "purge", doc: "Free it at once, also if it was deleted before.", choices: booleans}
	paramDeleted     = param{name: "deleted", doc: "List the deleted boards instead.", choices: booleans}
	paramEventUser   = param{name: "user", doc: "Only those that name this user."}
	paramDryRun      = param{name: "dryRun", doc: "Answer as usual, but change nothing.", choices: booleans}
	paramMember      = param{name: "member", doc: "Only this member's."}
	paramFrom        = param{name: "from", doc: "The earliest `at`."}
	paramTo          = param{name: "to", doc: "The latest `at`."}
	paramEventEntity = param{name: "entity", doc: "Only this entity's. The default is all, or member for one member."}
	paramEventPeriod = param{name: "period", doc: "Only those of the period with this id."}
	paramEventID     = param{name: "id", doc: "Only those that were sent with this id."}
	paramOrder       = param{name: "order", doc: "The default is oldest.", choices: []string{"oldest", "newest"}}
	paramTier        = param{name: "tier", doc: "The default is the first."}
	paramCohort      = param{name: "cohort", doc: "Its number in the tier.", least: 1, most: math.MaxInt32, usual: 1}
	paramEventFormat = param{name: "format", doc: "The default is jsonl.", choices: []string{"jsonl", "parquet"}}

	paramSlot = param{
		name:  "shard",
		doc:   "The shard. Without it, the catalog of boards.",
		most:  journal.MaxShards - 1,
		usual: -1,
	}
	paramRestoreID = param{
		name:  "id",
		doc:   "A random number that names one run of a restore.",
		least: 1,
		most:  math.MaxInt64,
	}
	paramProfile = param{name: "kind", doc: "The default is cpu.", choices: []string{"cpu", "heap", "goroutine"}}
	paramFor     = param{
		name:    "for",
		doc:     "With reads: ready while reads are answered, stale ones too.",
		choices: []string{"reads"},
	}
	paramSeconds = param{name: "seconds", doc: "How long to record.", least: 1, most: 300, usual: 30}

	paramRankKey   = param{name: "rankKey", doc: "The board."}
	paramPage      = param{name: "page", doc: "The page's number.", least: 1, most: math.MaxInt32, usual: 1}
	paramSize      = param{name: "size", doc: "Entries in a page.", least: 1, most: maxPage, usual: 20}
	paramBizID     = param{name: "bizId", doc: "The member whose rank is `myRank`."}
	paramNeedTotal = param{name: "needTotal", doc: "Also answer with `total`.", choices: booleans}
)

// readingTeams adds the parameters that every read of a board's standings takes.
func readingTeams(params ...param) []param {
	return append(params, paramRanks, paramScope, paramConsistency, paramPeriod)
}

// reading adds those that every read of a board's members takes.
func reading(params ...param) []param { return append(readingTeams(params...), paramSegment) }

func (p param) check(value string) error {
	if p.choices != nil && !slices.Contains(p.choices, value) {
		return invalid("%s must be %s, found %.40q", p.name, strings.Join(p.choices, " or "), value)
	}
	if p.most > 0 {
		if n, err := strconv.Atoi(value); err != nil || n < p.least || n > p.most {
			return invalid("%s must be a whole number from %d to %d, found %.40q", p.name, p.least, p.most, value)
		}
	}
	return nil
}
