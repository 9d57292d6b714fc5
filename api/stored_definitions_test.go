package api

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

// Data directories hold definitions that PUT would refuse today. Reading one and sending it back must still work.
func TestAStoredDefinitionCanBeReadAndSentBack(t *testing.T) {
	week := int64(7 * 24 * time.Hour)
	for name, stored := range map[string]*board.Definition{
		"zoned duration":     {Periods: &stored.Reset{Every: stored.Every_EVERY_LENGTH, Length: week, Timezone: "Japan"}},
		"zoned manual":       {Periods: &stored.Reset{Every: stored.Every_EVERY_MANUAL, Timezone: "Japan"}},
		"a zone's file name": {Periods: &stored.Reset{Every: stored.Every_EVERY_DAY, Timezone: "posix/Europe/Paris"}},
		"a zone of one host": {Periods: &stored.Reset{Every: stored.Every_EVERY_DAY, Timezone: "localtime"}},
		"start in seconds":   {Periods: &stored.Reset{Every: stored.Every_EVERY_LENGTH, Length: week, Start: 1772e12}},
		"boosts alone":       {Boosts: []*stored.Factor{{Name: "newUser", Value: 2_000_000}}},
	} {
		t.Run(name, func(t *testing.T) {
			edit := board.NewCatalog().Edit(1, rand.Reader)
			define := func(rules *board.Definition) *board.Definition {
				result := edit.Decide(&wire.CatalogRequest{Request: &wire.CatalogRequest_Define{Define: rules}}, "")
				if err := result.Refusal.Err(); err != nil {
					t.Fatal(err)
				}
				return result.Definition
			}
			answer := func(def *board.Definition) []byte {
				text, err := json.Marshal(describe(def))
				if err != nil {
					t.Fatal(err)
				}
				return text
			}
			stored.Name = "b"
			before := define(stored)

			var body definition
			if err := json.Unmarshal(answer(before), &body, strict); err != nil {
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
