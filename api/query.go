package api

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/when"
)

// queryValues are the parameters of a request, each of which has passed its check.
type queryValues []queryValue

type queryValue struct{ name, value string }

// parseQuery adds a query string's parameters to an empty list. An empty value is the same as none.
func parseQuery(values queryValues, text string, allowed []param) (queryValues, error) {
	for pair := range strings.SplitSeq(text, "&") {
		if pair == "" {
			continue
		}
		name, value, _ := strings.Cut(pair, "=")
		value, err := url.QueryUnescape(value)
		i := slices.IndexFunc(allowed, func(p param) bool { return p.name == name })
		switch {
		case i < 0:
			return values, invalid("unknown parameter %.40q; this route takes %s", name, namesOf(allowed))
		case err != nil:
			return values, invalid("%s: %v", name, err)
		case value == "":
			continue
		case values.has(allowed[i]):
			return values, invalid("parameter %s is given twice", name)
		}
		if err := allowed[i].check(value); err != nil {
			return values, err
		}
		values = append(values, queryValue{name, value})
	}
	return values, nil
}

func namesOf(params []param) string {
	var names []string
	for _, p := range params {
		names = append(names, p.name)
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

func (q queryValues) text(p param) string {
	for _, given := range q {
		if given.name == p.name {
			return given.value
		}
	}
	return ""
}

func (q queryValues) has(p param) bool  { return q.text(p) != "" }
func (q queryValues) flag(p param) bool { return q.text(p) == "true" }

func (q queryValues) number(p param) int {
	if !q.has(p) {
		return p.usual
	}
	number, _ := strconv.Atoi(q.text(p))
	return number
}

// time returns nil if the parameter is not given.
func (q queryValues) time(p param) (*int64, error) {
	if !q.has(p) {
		return nil, nil
	}
	moment, err := when.Parse(q.text(p))
	if err != nil {
		return nil, invalid("%s: %v", p.name, err)
	}
	return new(moment.UnixNano()), nil
}

func (q queryValues) ranks() board.Ranks {
	if q.text(paramRanks) == "competition" {
		return board.Competition
	}
	return board.Ordinal
}

func (q queryValues) isGlobal() bool { return q.text(paramScope) == "global" }

func (q queryValues) isNewestFirst() bool { return q.text(paramOrder) == "newest" }

// entity returns the stored form of the parameter of that name.
func (q queryValues) entity() (string, error) { return board.ParseEntity(q.text(paramEntity)) }

// after is the name that a list goes on from, by its cursor.
func (q queryValues) after(seed uint64) (string, error) {
	if !q.has(paramCursor) {
		return "", nil
	}
	name, err := parseCursor(q.text(paramCursor), seed, 1)
	return string(name), err
}
