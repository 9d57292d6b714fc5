package api

import (
	"cmp"
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/internal/eventjson"
	"github.com/rungdb/rung/internal/strictjson"
	"github.com/rungdb/rung/internal/when"
	"github.com/rungdb/rung/query/reads"
)

const maxUserBytes = 4096

type counterDefinition struct {
	Name   string `json:"name,omitempty" doc:"If sent, the same as in the path."`
	Kind   string `json:"kind" enum:"unique,online"`
	Exact  *bool  `json:"exact" required:"false" nullable:"false" doc:"Of unique: keep every user, not a sketch."`
	Window string `json:"window,omitempty" doc:"Of unique: count only those who came within this time."`
	TTL    string `json:"ttl,omitempty" doc:"Of online: how long a heartbeat lasts. The default is 60s."`
}

func (d counterDefinition) rules(name string) (_ *board.Counter, err error) {
	rules := &board.Counter{Online: d.Kind == "online", Exact: d.Kind == "online"}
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
		rules.Span, err = parseSpan("ttl", cmp.Or(d.TTL, "60s"), time.Second)
	case d.Window != "":
		rules.Span, err = parseSpan("window", d.Window, time.Second)
	}
	return rules, err
}

func describeCounter(def *board.Definition) counterDefinition {
	d := counterDefinition{Name: def.Name, Kind: "unique", Exact: new(def.Counter.Exact)}
	span := when.Duration(def.Counter.Span).String()
	if def.Counter.Online {
		d.Kind = "online"
		d.TTL = span
	} else if def.Counter.Span > 0 {
		d.Window = span
	}
	return d
}

func checkCounterName(name string) error {
	if board.CheckName(name) != nil {
		return invalid("a counter's name must be 1 to %d bytes of UTF-8 without / or control characters",
			board.MaxNameBytes)
	}
	return nil
}

func deleteCounter(r *request) error {
	if err := checkCounterName(r.path.id); err != nil {
		return err
	}
	return r.sendNoContent(r.service.Boards.Delete(r.ctx, r.caller(), board.KindCounter, r.path.id))
}

func putCounter(r *request) error {
	if err := checkCounterName(r.path.id); err != nil {
		return err
	}
	body, err := decodeBody[counterDefinition](r)
	if err != nil {
		return err
	}
	rules, err := body.rules(r.path.id)
	if err != nil {
		return err
	}
	def := &board.Definition{Kind: board.KindCounter, Name: r.path.id, Counter: rules}
	change := catalog.Define{Rules: def, IfNoneMatch: r.header("If-None-Match")}
	result, err := r.service.Boards.Define(r.ctx, r.caller(), change)
	if err != nil {
		return err
	}
	return reply(r, createdOrOK(result), describeCounter(result.Definition))
}

type visitsRequest struct {
	Users users `json:"users" doc:"At most 10,000."`
}

type users []label

func (u *users) UnmarshalJSONFrom(dec *jsontext.Decoder) (err error) {
	*u, err = strictjson.ReadLabels(dec, eventjson.MaxEvents, "users")
	return err
}

func visit(r *request) error {
	if err := checkCounterName(r.path.id); err != nil {
		return err
	}
	body, err := decodeBody[visitsRequest](r)
	if err != nil {
		return err
	}
	if body.Users == nil {
		return invalid(`the body needs "users", an array`)
	}
	names := make([]string, len(body.Users))
	for i, user := range body.Users {
		names[i] = string(user)
		if user == "" || len(user) > maxUserBytes {
			return invalid("users: index %d: a user must be 1 to %d bytes, found %d", i, maxUserBytes, len(user))
		}
	}
	if err := r.service.Counters.Visit(r.ctx, r.path.id, names); err != nil {
		return err
	}
	return reply(r, http.StatusOK, visitsAnswer{len(names)})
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

func getCounter(r *request) error {
	if err := checkCounterName(r.path.id); err != nil {
		return err
	}
	var err error
	need := reads.Need{Kind: board.KindCounter, Strong: r.query.has(paramConsistency)}
	if r.view, err = r.service.Reader.Open(r.ctx, r.path.id, need); err != nil {
		return err
	}
	user := r.query.text(paramUser)
	if user != "" && !r.view.Def.Counter.Exact {
		return invalid("user needs an exact counter; a HyperLogLog does not know who came")
	}
	count, visited, err := r.view.CountUsers(r.ctx, user)
	if err != nil {
		return err
	}
	answer := counterAnswer{
		Count:             count,
		CounterDefinition: describeCounter(r.view.Def),
		AsOf:              strictjson.TimeOf(r.view.AsOf.Truncate(time.Millisecond)),
		Stale:             r.view.Stale,
	}
	if user != "" {
		answer.Visited = &visited
	}
	return reply(r, http.StatusOK, answer)
}

type counterList struct {
	Counters []counterDefinition `json:"counters"`
	Next     string              `json:"next,omitempty" doc:"The cursor of the next page, while more follow."`
}

func listCounters(r *request) error {
	counters, next, err := listDefinitions(r, board.KindCounter, counterListSeed, describeCounter)
	if err != nil {
		return err
	}
	return reply(r, http.StatusOK, counterList{Counters: counters, Next: next})
}
