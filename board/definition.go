// Package board holds definitions, rules, and one shard's state.
//
// A Draft decides what events do and changes nothing; Apply changes the state and decides nothing.
// So every copy that applies the same batches is the same. There is no I/O, clock, lock or
// goroutine here: reads may run together, and whatever else says so needs the state to itself.
package board

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/ranking"
)

// Limits of what users name and store.
const (
	MaxNameBytes    = 128
	MaxMemberBytes  = ranking.MaxMemberBytes
	MaxMetaBytes    = 1024
	DefaultDecimals = 3
)

// Incarnation identifies a board from its creation to its deletion. It is never 0.
type Incarnation = uint64

// Definition is one version of a board's rules. It is never changed once it is in a catalog.
type Definition = stored.Definition

// Default is the definition that a first write gives a board.
func Default(name string) *Definition { return &Definition{Name: name, Decimals: DefaultDecimals} }

// CheckName refuses a board name that the API does not allow.
func CheckName(name string) error {
	if err := CheckText("a board name", name, MaxNameBytes); err != nil {
		return err
	}
	if strings.ContainsFunc(name, func(r rune) bool { return r == '/' || unicode.IsControl(r) }) {
		return problem.New(problem.InvalidRequest, "board name %q has a / or a control character", name)
	}
	return nil
}

// CheckMember refuses a member id that the API does not allow.
func CheckMember(member string) error { return CheckText("a member", member, MaxMemberBytes) }

// CheckText refuses text that is empty, too long or not UTF-8.
func CheckText(what, text string, maxBytes int) error {
	if text == "" || len(text) > maxBytes {
		return problem.New(problem.InvalidRequest, "%s must be 1 to %d bytes, found %d", what, maxBytes, len(text))
	}
	if !utf8.ValidString(text) {
		return problem.New(problem.InvalidRequest, "%s must be UTF-8, found %q", what, text)
	}
	return nil
}

// withoutIgnoredFields returns a definition as the API shows it and takes it. A stored one may also have fields that
// have no effect, and these must not make two definitions differ.
func withoutIgnoredFields(def *Definition) *Definition {
	d := proto.CloneOf(def)
	if d.Periods != nil {
		d.Periods.Timezone = ZoneName(d.Periods)
	}
	if len(d.Actions) == 0 {
		d.Boosts = nil
	}
	return d
}

func samePeriods(a, b *Definition) bool {
	// Regions compare their boards often, and the first test spares them the copies.
	return proto.Equal(a.Periods, b.Periods) ||
		proto.Equal(withoutIgnoredFields(a).Periods, withoutIgnoredFields(b).Periods)
}

// reinterpreted names a field whose change would give stored scores another meaning.
func reinterpreted(old, next *Definition) string {
	switch {
	case old.Ascending != next.Ascending:
		return "order"
	case old.EarliestFirst != next.EarliestFirst:
		return "ties"
	case old.Decimals != next.Decimals:
		return "decimals"
	case !samePeriods(old, next):
		return "reset"
	case !proto.Equal(old.Window, next.Window):
		return "window"
	case !proto.Equal(old.Counter, next.Counter):
		return "its kind or span"
	case old.Global != next.Global && old.Global != stored.Merge_MERGE_NONE:
		return "global"
	}
	return ""
}

func encode(m proto.Message) []byte {
	data, err := proto.Marshal(m)
	if err != nil {
		panic("board: text was not checked to be UTF-8: " + err.Error())
	}
	return data
}

// direction maps a board's order onto the index's ascending one. Inverting the bits reverses
// int64 without overflow, and undoes itself.
type direction struct{ scoreMask, tieMask int8 }

func directionOf(d *Definition) (dir direction) {
	if !d.Ascending {
		dir.scoreMask = -1
	}
	if !d.EarliestFirst {
		dir.tieMask = -1
	}
	return dir
}

func (d direction) score(s int64) int64 { return s ^ int64(d.scoreMask) }
func (d direction) tie(t int64) int64   { return t ^ int64(d.tieMask) }

func (d direction) key(score, tie int64, member string) ranking.Key {
	return ranking.Key{Score: d.score(score), Tie: d.tie(tie), Member: member}
}

func (d direction) standing(it ranking.Item) *stored.Standing {
	return &stored.Standing{Score: d.score(it.Score), Tie: d.tie(it.Tie)}
}
