package api

import (
	"slices"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/strictjson"
	"github.com/rungdb/rung/internal/when"
)

type definition struct {
	Name string `json:"name,omitempty" doc:"If sent, the same as in the path."`

	Order string `json:"order,omitempty" enum:"desc,asc" default:"desc" doc:"asc ranks the lowest score first."`

	Ties string `json:"ties,omitempty" enum:"latest,earliest" default:"latest" doc:"Who leads among equals."`

	Decimals *int `json:"decimals,omitempty" minimum:"0" maximum:"9" default:"3"`

	Unit string `json:"unit,omitempty" enum:"duration" doc:"Scores are seconds, and may be sent like 1:23.456."`

	Columns []column `json:"columns,omitempty" doc:"2 to 16 scores, instead of order, decimals and unit."`

	Rounding string `json:"rounding,omitempty" enum:"nearest" doc:"Round excess digits, half to even."`

	Segments []string `json:"segments,omitempty" doc:"Up to 8 ways to divide the members, such as country."`

	Entity string `json:"entity,omitempty" default:"member" doc:"Whose hides and erasures apply, such as guild."`

	Global string `json:"global,omitempty" enum:"sum,best,latest" doc:"How regions' scores are merged, if they are."`

	Reset   *reset             `json:"reset,omitempty" doc:"Starts the board afresh in every period."`
	Window  *window            `json:"window,omitempty" doc:"Lets points fade with age."`
	Actions map[string]action  `json:"actions,omitempty"`
	Boosts  map[string]decimal `json:"boosts,omitempty" doc:"By tag: what an action is multiplied by."`

	League *league `json:"league,omitempty" doc:"Puts members in cohorts, and moves them between tiers."`

	Attempts *int `json:"attempts,omitempty" doc:"Events that a member may have taken in a period."`

	Bands []band `json:"bands,omitempty" doc:"An entry has the first that fits it."`

	Snapshots *snapshots `json:"snapshots,omitempty" doc:"When everybody's rank is recorded."`

	Public bool `json:"public,omitzero" required:"false" doc:"Anybody may read it, and shared caches may keep it."`

	MaxAge string `json:"maxAge,omitempty" doc:"How long a cache may keep a page. The default is 1s if it is public."`

	Protected bool `json:"protected,omitzero" required:"false" doc:"Deleting or replacing the board is refused."`

	Guard *guard `json:"guard,omitempty"`
}

type guard struct {
	Min      decimal `json:"min,omitzero" doc:"The least score allowed."`
	Max      decimal `json:"max,omitzero" doc:"The greatest score allowed."`
	MaxDelta decimal `json:"maxDelta,omitzero" doc:"The most that one event may move a score."`

	EventsPerUserPerSecond *int `json:"eventsPerUserPerSecond,omitempty" doc:"On each node; by user, or else member."`
}

// maxRate bounds a board's limit of events for one user.
const maxRate = 100_000_000

// rules checks a definition, and returns it in the catalog's terms.
func (d definition) rules(name string) (*board.Definition, error) {
	if d.Name != "" && d.Name != name {
		return nil, invalid("name is %.130q, and the path says %q", d.Name, name)
	}
	rules := board.Default(name)
	rules.Protected = d.Protected
	fills := []func(*board.Definition) error{
		d.fillOrder, d.fillColumns, d.fillSegments, d.fillScope, d.fillCaching, d.fillScoring,
		d.fillLeague, d.fillAttempts, d.fillBands, d.fillSnapshots,
	}
	for _, fill := range fills {
		if err := fill(rules); err != nil {
			return nil, err
		}
	}
	if d.Guard != nil {
		return rules, d.Guard.fill(rules)
	}
	return rules, nil
}

func (d definition) fillOrder(rules *board.Definition) error {
	rules.EarliestFirst = d.Ties == "earliest"
	rules.Rounds = d.Rounding == "nearest"
	switch {
	case d.Ties != "" && d.Ties != "latest" && !rules.EarliestFirst:
		return invalid("ties must be latest or earliest, found %.40q", d.Ties)
	case d.Rounding != "" && !rules.Rounds:
		return invalid("rounding must be nearest, found %.40q", d.Rounding)
	}
	only, err := column{Order: d.Order, Decimals: d.Decimals, Unit: d.Unit}.rules()
	rules.SetFirstColumn(only)
	return err
}

// fillScope sets whose scores the board ranks, from where, and for how long.
func (d definition) fillScope(rules *board.Definition) (err error) {
	merge := slices.Index(board.MergeNames, d.Global)
	if merge < 0 {
		return invalid("global must be sum, best or latest, found %.40q", d.Global)
	}
	rules.Global = board.Merge(merge)
	if rules.Entity.Name, err = board.ParseEntity(d.Entity); err != nil {
		return err
	}
	rules.Periods, err = d.Reset.rules("reset")
	return err
}

func (d definition) fillCaching(rules *board.Definition) error {
	rules.Public = d.Public
	if d.MaxAge == "" {
		return nil
	}
	age, err := parseSpan("maxAge", d.MaxAge, 0)
	if err != nil {
		return err
	}
	if age%int64(time.Second) != 0 {
		return invalid("maxAge must be whole seconds, found %.40s", d.MaxAge)
	}
	rules.MaxAge = new(uint32(age / int64(time.Second)))
	return nil
}

func (g *guard) fill(rules *board.Definition) error {
	if rate := g.EventsPerUserPerSecond; rate != nil {
		if *rate < 1 || *rate > maxRate {
			return invalid("guard: eventsPerUserPerSecond must be 1 to %d, found %d", maxRate, *rate)
		}
		rules.EventsPerUserPerSecond = uint32(*rate)
	}
	for _, b := range g.bounds(rules) {
		if *b.text == "" {
			continue
		}
		score, err := parseRuleScore(rules, *b.text)
		if err != nil {
			return invalid("guard: %s: %v", b.name, err)
		}
		*b.score = &score
	}
	if rules.Min != nil && rules.Max != nil && *rules.Min > *rules.Max {
		return invalid("guard: min %s is over max %s", g.Min, g.Max)
	}
	if rules.MaxDelta != nil && *rules.MaxDelta <= 0 {
		return invalid("guard: maxDelta must be over 0, found %s", g.MaxDelta)
	}
	return nil
}

// parseRuleScore reads a score of the first column in a rule. Rounding is for events, and does not apply.
func parseRuleScore(rules *board.Definition, text decimal) (int64, error) {
	return fixed.Parse(rules.Column(0).ToDecimal(string(text)), rules.Decimals)
}

// bound pairs a guard's field with the definition's.
type bound struct {
	name  string
	text  *decimal
	score **int64
}

func (g *guard) bounds(def *board.Definition) []bound {
	return []bound{{"min", &g.Min, &def.Min}, {"max", &g.Max, &def.Max}, {"maxDelta", &g.MaxDelta, &def.MaxDelta}}
}

// describeBoard undoes rules.
func describeBoard(def *board.Definition) definition {
	d := definition{
		Name:      def.Name,
		Ties:      "latest",
		Segments:  def.Segments,
		League:    describeLeague(def.League),
		Bands:     describeBands(def),
		Snapshots: describeSnapshots(def.Snapshots),
		Entity:    def.Entity.Name,
		Global:    board.MergeNames[def.Global],
		Reset:     describeReset(def.Periods),
		Public:    def.Public,
		Protected: def.Protected,
		Guard:     describeGuard(def),
	}
	d.describeColumns(def)
	if def.Rounds {
		d.Rounding = "nearest"
	}
	if def.Attempts > 0 {
		d.Attempts = new(int(def.Attempts))
	}
	if def.EarliestFirst {
		d.Ties = "earliest"
	}
	if def.MaxAge != nil {
		d.MaxAge = when.Duration(time.Duration(*def.MaxAge) * time.Second).String()
	}
	d.describeScoring(def)
	return d
}

// describeGuard returns nil for a board that has none.
func describeGuard(def *board.Definition) *guard {
	var g guard
	if def.EventsPerUserPerSecond > 0 {
		g.EventsPerUserPerSecond = new(int(def.EventsPerUserPerSecond))
	}
	for _, b := range g.bounds(def) {
		if *b.score != nil {
			*b.text = strictjson.DecimalOf(**b.score, def.Decimals)
		}
	}
	if g == (guard{}) {
		return nil
	}
	return &g
}
