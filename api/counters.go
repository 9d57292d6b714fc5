package api

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/when"
	"github.com/rungdb/rung/internal/wire"
)

const maxUserBytes = 4096

type counterDefinition struct {
	Name   string `json:"name,omitempty" doc:"If sent, the same as in the path."`
	Kind   string `json:"kind" enum:"unique,online"`
	Exact  *bool  `json:"exact" required:"false" nullable:"false" doc:"Of unique: keep every user instead of a HyperLogLog. online is always exact."`
	Window string `json:"window,omitempty" doc:"Of unique: count only those who came within this time."`
	TTL    string `json:"ttl,omitempty" doc:"Of online: how long a heartbeat lasts. The default is 60s."`
}

func (d counterDefinition) rules(name string) (_ *stored.Counter, err error) {
	rules := &stored.Counter{Online: d.Kind == "online", Exact: d.Kind == "online"}
	if d.Exact != nil {
		rules.Exact = *d.Exact
	}
	switch {
	case d.Name != "" && d.Name != name:
		err = invalid("name is %.130q, and the path says %q", d.Name, name)
	case d.Kind != "unique" && !rules.Online:
		err = invalid("kind must be unique or online, found %.40q", d.Kind)
	case rules.Online && d.Window != "" || !rules.Online && d.TTL != "":
		err = invalid("window goes with unique, and ttl with online")
	case rules.Online && !rules.Exact:
		err = invalid("an online counter is always exact; remove exact")
	case rules.Online:
		rules.Span, err = span("ttl", cmp.Or(d.TTL, "60s"), time.Second)
	case d.Window != "":
		rules.Span, err = span("window", d.Window, time.Second)
	}
	return rules, err
}

func describeCounter(def *board.Definition) counterDefinition {
	d := counterDefinition{Name: def.Name[len(board.CounterPrefix):], Kind: "unique", Exact: new(def.Counter.Exact)}
	if span := when.Duration(def.Counter.Span).String(); def.Counter.Online {
		d.Kind, d.TTL = "online", span
	} else if def.Counter.Span > 0 {
		d.Window = span
	}
	return d
}

// onCounter has a handler find the counter's name in the catalog where a board's would be.
func onCounter(handle func(*call) error) func(*call) error {
	return func(c *call) error {
		if board.CheckName(c.id) != nil {
			return invalid("a counter's name must be 1 to %d bytes of UTF-8 without / or control characters", board.MaxNameBytes)
		}
		c.board = board.CounterPrefix + c.id
		return handle(c)
	}
}

func (c *call) putCounter() error {
	body, err := decodeBody[counterDefinition](c)
	if err != nil {
		return err
	}
	rules, err := body.rules(c.id)
	if err != nil {
		return err
	}
	result, err := c.change(&wire.CatalogRequest{Request: &wire.CatalogRequest_Define{Define: &board.Definition{Name: c.board, Counter: rules}}})
	if err != nil {
		return err
	}
	return reply(c, createdOrOK(result), describeCounter(result.Definition))
}

type visitsRequest struct {
	Users users `json:"users" doc:"At most 10,000."`
}

type users []label

func (u *users) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	list, err := eachElement[label](dec, maxEvents, "users")
	*u = append(users{}, list...)
	return err
}

// visit needs no ids: a user who comes twice counts once.
func (c *call) visit() error {
	body, err := decodeBody[visitsRequest](c)
	if err != nil {
		return err
	} else if body.Users == nil {
		return invalid(`the body needs "users", an array`)
	}
	names := make([]string, len(body.Users))
	for i, user := range body.Users {
		if names[i] = string(user); user == "" || len(user) > maxUserBytes {
			return invalid("users: index %d: a user must be 1 to %d bytes, found %d", i, maxUserBytes, len(user))
		}
	}
	def, err := c.boardToWrite()
	if err != nil {
		return err
	}
	var writes []*actors.Write
	for shard, runs := range board.Deal(def, names, c.region.Shards()) {
		for _, visits := range runs {
			writes = append(writes, &actors.Write{Board: def, Event: &stored.Event{Op: stored.Op_OP_VISIT, Visits: visits}, Shard: shard})
		}
	}
	if err := c.region.Write(writes); err != nil {
		return err
	}
	if i := slices.IndexFunc(writes, func(w *actors.Write) bool { return w.Result.Refusal != nil }); i >= 0 {
		return writes[i].Result.Refusal
	}
	return reply(c, http.StatusOK, visitsAnswer{len(names)})
}

type visitsAnswer struct {
	Taken int `json:"taken" doc:"The users that were sent."`
}

// CounterDefinition is exported only so that its fields are seen through embedding.
type CounterDefinition = counterDefinition

type counterAnswer struct {
	Count uint64 `json:"count"`
	CounterDefinition
	Visited *bool   `json:"visited,omitzero" required:"false" doc:"With user."`
	AsOf    instant `json:"asOf"`
	Stale   bool    `json:"stale"`
}

func (c *call) getCounter() error {
	if err := c.open(c.board); err != nil {
		return err
	}
	user := c.text(paramUser)
	if user != "" && !c.view.Def.Counter.Exact {
		return invalid("user needs an exact counter; a HyperLogLog does not know who came")
	}
	count, visited, err := c.view.Census(user)
	if err != nil {
		return err
	}
	a := counterAnswer{count, describeCounter(c.view.Def), nil, instant(c.view.AsOf.Truncate(time.Millisecond).UnixNano()), c.view.Stale}
	if user != "" {
		a.Visited = &visited
	}
	return reply(c, http.StatusOK, a)
}

type counterList struct {
	Counters []counterDefinition `json:"counters"`
	Next     string              `json:"next,omitempty" doc:"The cursor of the next page, while more follow."`
}

func (c *call) listCounters() error {
	after, err := c.after(counterListSeed)
	if err != nil {
		return err
	}
	catalog, err := c.boards()
	if err != nil {
		return err
	}
	var list counterList
	for def := range catalog.After(board.CounterPrefix + after) {
		if n := len(list.Counters); def.Counter == nil {
			break
		} else if n == c.number(paramListLimit) {
			list.Next = nameCursor(list.Counters[n-1].Name, counterListSeed)
			break
		}
		list.Counters = append(list.Counters, describeCounter(def))
	}
	return reply(c, http.StatusOK, list)
}
