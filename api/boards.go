package api

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/when"
	"github.com/rungdb/rung/internal/wire"
)

type definition struct {
	Name     string             `json:"name,omitempty" doc:"If sent, the same as in the path."`
	Order    string             `json:"order,omitempty" enum:"desc,asc" default:"desc" doc:"asc ranks the lowest score first."`
	Ties     string             `json:"ties,omitempty" enum:"latest,earliest" default:"latest" doc:"Who comes first among equal scores."`
	Decimals *int               `json:"decimals,omitempty" minimum:"0" maximum:"9" default:"3"`
	Entity   string             `json:"entity,omitempty" default:"member" doc:"What its ids stand for, such as guild. Only that entity's hides and erasures apply."`
	Global   string             `json:"global,omitempty" enum:"sum,best,latest" doc:"How regional scores make the global one. Without it the board stays in its region."`
	Reset    *reset             `json:"reset,omitempty" doc:"Starts the board afresh in every period."`
	Window   *window            `json:"window,omitempty" doc:"Lets points fade with age."`
	Actions  map[string]action  `json:"actions,omitempty"`
	Boosts   map[string]decimal `json:"boosts,omitempty" doc:"By tag: what an action is multiplied by."`
	Public   bool               `json:"public,omitzero" required:"false" doc:"Anybody may read it, from any site, and shared caches may keep it."`
	MaxAge   string             `json:"maxAge,omitempty" doc:"How long a cache may keep a page. The default is 1s if the board is public, and otherwise not at all."`
	Guard    *guard             `json:"guard,omitempty"`
}

type guard struct {
	Min                    decimal `json:"min,omitzero" doc:"The least score allowed."`
	Max                    decimal `json:"max,omitzero" doc:"The greatest score allowed."`
	MaxDelta               decimal `json:"maxDelta,omitzero" doc:"The most that one event may move a score."`
	EventsPerUserPerSecond *int    `json:"eventsPerUserPerSecond,omitempty" doc:"On each node. An event without user counts for its member."`
}

func (d definition) rules(name string) (_ *board.Definition, err error) {
	rules := board.Default(name)
	rules.Ascending, rules.EarliestFirst = d.Order == "asc", d.Ties == "earliest"
	switch {
	case d.Name != "" && d.Name != name:
		return nil, invalid("name is %.130q, and the path says %q", d.Name, name)
	case d.Order != "" && d.Order != "desc" && !rules.Ascending:
		return nil, invalid("order must be desc or asc, found %.40q", d.Order)
	case d.Ties != "" && d.Ties != "latest" && !rules.EarliestFirst:
		return nil, invalid("ties must be latest or earliest, found %.40q", d.Ties)
	case !slices.Contains(board.MergeNames, d.Global):
		return nil, invalid("global must be sum, best or latest, found %.40q", d.Global)
	case d.Decimals != nil && (*d.Decimals < 0 || *d.Decimals > fixed.MaxDecimals):
		return nil, invalid("decimals must be 0 to %d, found %d", fixed.MaxDecimals, *d.Decimals)
	case d.Decimals != nil:
		rules.Decimals = uint32(*d.Decimals)
	}
	if rules.Entity, err = board.ParseEntity(d.Entity); err != nil {
		return nil, err
	}
	if rules.Periods, err = d.Reset.rules(); err != nil {
		return nil, err
	}
	if rules.Public = d.Public; d.MaxAge != "" {
		age, err := span("maxAge", d.MaxAge, 0)
		if rules.MaxAge = new(uint32(age / int64(time.Second))); err != nil || age%int64(time.Second) != 0 {
			return nil, cmp.Or(err, invalid("maxAge must be whole seconds, found %.40s", d.MaxAge))
		}
	}
	if err := d.scoring(rules); err != nil {
		return nil, err
	}
	if rules.Global = stored.Merge(slices.Index(board.MergeNames, d.Global)); d.Guard == nil {
		return rules, nil
	}
	if rate := d.Guard.EventsPerUserPerSecond; rate != nil {
		if rules.EventsPerUserPerSecond = uint32(*rate); *rate < 1 || *rate > maxRate {
			return nil, invalid("guard: eventsPerUserPerSecond must be 1 to %d, found %d", maxRate, *rate)
		}
	}
	for _, b := range d.Guard.bounds(rules) {
		if *b.text != "" {
			score, err := fixed.Parse(string(*b.text), int(rules.Decimals))
			if err != nil {
				return nil, invalid("guard: %s: %v", b.name, err)
			}
			*b.score = &score
		}
	}
	if rules.Min != nil && rules.Max != nil && *rules.Min > *rules.Max {
		return nil, invalid("guard: min %s is over max %s", d.Guard.Min, d.Guard.Max)
	}
	if rules.MaxDelta != nil && *rules.MaxDelta <= 0 {
		return nil, invalid("guard: maxDelta must be over 0, found %s", d.Guard.MaxDelta)
	}
	return rules, nil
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

func describe(def *board.Definition) definition {
	d := definition{Name: def.Name, Order: "desc", Ties: "latest", Decimals: new(int(def.Decimals)), Global: board.MergeNames[def.Global], Reset: describeReset(def.Periods)}
	d.Entity = def.Entity
	if def.Ascending {
		d.Order = "asc"
	}
	if def.EarliestFirst {
		d.Ties = "earliest"
	}
	if d.Public = def.Public; def.MaxAge != nil {
		d.MaxAge = when.Duration(time.Duration(*def.MaxAge) * time.Second).String()
	}
	d.describeScoring(def)
	g := new(guard)
	if def.EventsPerUserPerSecond > 0 {
		d.Guard, g.EventsPerUserPerSecond = g, new(int(def.EventsPerUserPerSecond))
	}
	for _, b := range g.bounds(def) {
		if *b.score != nil {
			d.Guard, *b.text = g, decimal(fixed.Format(**b.score, int(def.Decimals)))
		}
	}
	return d
}

func (c *call) putBoard() error {
	body, err := decodeBody[definition](c)
	if err != nil {
		return err
	}
	rules, err := body.rules(c.board)
	if err != nil {
		return err
	}
	if c.flag(paramDryRun) {
		return c.checkBoard(rules)
	}
	result, err := c.change(&wire.CatalogRequest{Request: &wire.CatalogRequest_Define{Define: rules}})
	if err != nil {
		return err
	}
	return reply(c, createdOrOK(result), describe(result.Definition))
}

// checkBoard answers as a definition would be answered, and changes nothing.
func (c *call) checkBoard(rules *board.Definition) error {
	catalog, err := c.region.BoardsToWrite()
	if err != nil {
		return err
	}
	def, err := catalog.Redefine(rules, c.region.Now().UnixNano())
	if err != nil {
		return err
	}
	status := http.StatusOK
	if catalog.Get(rules.Name) == nil {
		status = http.StatusCreated
	}
	return reply(c, status, describe(def))
}

func createdOrOK(result *wire.CatalogResult) int {
	if result.Created {
		return http.StatusCreated
	}
	return http.StatusOK
}

func (c *call) change(request *wire.CatalogRequest) (*wire.CatalogResult, error) {
	results, err := c.region.Change(c.keyName, request)
	if err != nil {
		return nil, err
	}
	return results[0], results[0].Refusal.Err()
}

// boards returns the catalog to read from.
func (c *call) boards() (catalog *board.Catalog, err error) {
	catalog, c.view.Freshness, err = c.region.Boards()
	c.noteStale()
	return catalog, err
}

// noteStale is for answers that have no field to say so.
func (c *call) noteStale() {
	if c.view.Stale {
		c.setHeader("Rung-Stale", "true")
	}
}

func (c *call) getBoard() error {
	catalog, err := c.boards()
	if err != nil {
		return err
	}
	def, err := catalog.Find(c.board)
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, describe(def))
}

func (c *call) deleteBoard() error {
	if _, err := c.change(&wire.CatalogRequest{Request: &wire.CatalogRequest_Delete{Delete: c.board}}); err != nil {
		return err
	}
	return c.sendNothing(http.StatusNoContent)
}

type replaceRequest struct {
	With string `json:"with" doc:"The board whose scores are taken. It is deleted."`
}

func (c *call) replaceBoard() error {
	body, err := decodeBody[replaceRequest](c)
	if err != nil {
		return err
	} else if err := board.CheckName(body.With); err != nil {
		return fmt.Errorf("with: %w", err)
	}
	if _, err := c.change(&wire.CatalogRequest{Request: &wire.CatalogRequest_Replace{Replace: &wire.Replace{Name: c.board, With: body.With}}}); err != nil {
		return err
	}
	return c.sendNothing(http.StatusNoContent)
}

type boardList struct {
	Boards []definition `json:"boards"`
	Next   string       `json:"next,omitempty" doc:"The cursor of the next page, while more follow."`
}

func (c *call) listBoards() error {
	after, err := c.after(boardListSeed)
	if err != nil {
		return err
	}
	catalog, err := c.boards()
	if err != nil {
		return err
	}
	var list boardList
	for def := range catalog.After(after) {
		if def.Counter != nil {
			continue
		}
		if n := len(list.Boards); n == c.number(paramListLimit) {
			list.Next = nameCursor(list.Boards[n-1].Name, boardListSeed)
			break
		}
		list.Boards = append(list.Boards, describe(def))
	}
	return reply(c, http.StatusOK, list)
}
