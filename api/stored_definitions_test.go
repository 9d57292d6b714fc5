package api

import (
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/strictjson"
)

// Data directories hold definitions that PUT would refuse today. Reading one and sending it back must still work.
func TestAStoredDefinitionCanBeReadAndSentBack(t *testing.T) {
	week := int64(7 * 24 * time.Hour)
	for name, held := range map[string]*board.Definition{
		"zoned duration":     {Periods: &board.Reset{Every: board.EveryLength, Length: week, Timezone: "Japan"}},
		"zoned manual":       {Periods: &board.Reset{Every: board.EveryManual, Timezone: "Japan"}},
		"a zone's file name": {Periods: &board.Reset{Every: board.EveryDay, Timezone: "posix/Europe/Paris"}},
		"a zone of one host": {Periods: &board.Reset{Every: board.EveryDay, Timezone: "localtime"}},
		"start in seconds":   {Periods: &board.Reset{Every: board.EveryLength, Length: week, Start: 1772e12}},
		"boosts alone":       {Boosts: []board.Factor{{Name: "newUser", Value: 2_000_000}}},
	} {
		t.Run(name, func(t *testing.T) {
			edit := catalog.New().Edit(1, env.System().Rand)
			define := func(rules *board.Definition) *board.Definition {
				result := edit.Decide(catalog.Define{Rules: rules}, "")
				if err := result.Err; err != nil {
					t.Fatal(err)
				}
				return result.Definition
			}
			answer := func(def *board.Definition) []byte {
				text, err := json.Marshal(describeBoard(def))
				if err != nil {
					t.Fatal(err)
				}
				return text
			}
			held.Name = "b"
			before := define(held)

			var body definition
			if err := strictjson.Unmarshal(answer(before), &body); err != nil {
				t.Fatal(err)
			}
			rules, err := body.rules("b")
			if err != nil {
				t.Fatal(err)
			}
			after := define(rules)
			if after.Version != before.Version {
				t.Errorf("the rule version went from %d to %d", before.Version, after.Version)
			}
			if string(answer(after)) != string(answer(before)) {
				t.Errorf("the definition went from %s to %s", answer(before), answer(after))
			}
		})
	}
}
