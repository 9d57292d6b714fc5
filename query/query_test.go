package query_test

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/query"
	"github.com/rungdb/rung/ranking"
)

const shardCount = 6

// table is a board's indexes, and the same entries in a sorted list.
type table struct {
	def     *board.Definition
	indexes [shardCount]ranking.Index
	sorted  []board.Entry
}

func (tb *table) set(entry board.Entry) {
	tb.indexes[board.ShardOf(entry.Member, shardCount)].Set(entry.Key(tb.def), nil)
}

// newTable has many ties of scores and of times.
func newTable(random *rand.Rand, members int) *table {
	tb := &table{def: &board.Definition{Ascending: random.IntN(2) == 0, EarliestFirst: random.IntN(2) == 0}}
	for i := range members {
		entry := board.Entry{Member: fmt.Sprint("m", i), Score: randomScore(random), Tie: random.Int64N(3)}
		tb.set(entry)
		tb.sorted = append(tb.sorted, entry)
	}
	slices.SortFunc(tb.sorted, func(a, b board.Entry) int {
		byScore := cmp.Compare(b.Score, a.Score)
		if tb.def.Ascending {
			byScore = -byScore
		}
		byTie := cmp.Compare(b.Tie, a.Tie)
		if tb.def.EarliestFirst {
			byTie = -byTie
		}
		return cmp.Or(byScore, byTie, strings.Compare(a.Member, b.Member))
	})
	for i := range tb.sorted {
		tb.sorted[i].Ranks = [2]int{i + 1, i + 1}
		if i > 0 && tb.sorted[i].Score == tb.sorted[i-1].Score {
			tb.sorted[i].Ranks[board.Competition] = tb.sorted[i-1].Ranks[board.Competition]
		}
	}
	return tb
}

func randomScore(random *rand.Rand) int64 {
	if random.IntN(50) == 0 {
		return []int64{math.MinInt64, math.MaxInt64}[random.IntN(2)]
	}
	return random.Int64N(21) - 10
}

// part returns every nth shard, from the first given.
func (tb *table) part(first, n int) *query.Shards {
	return query.NewShards(tb.def, shardCount, func(number int) *ranking.Index {
		if number%n != first {
			return nil
		}
		return &tb.indexes[number]
	})
}

func (tb *table) merged() *query.Merged {
	return query.NewMerged(tb.def, []query.Part{tb.part(0, 3), tb.part(1, 3), tb.part(2, 3)})
}

// eraseSome removes some members from the indexes, and returns the places that they keep.
func (tb *table) eraseSome(random *rand.Rand) query.ErasedSlots {
	var slots []board.Entry
	for i := range tb.sorted {
		entry := &tb.sorted[i]
		if random.IntN(4) == 0 {
			tb.indexes[board.ShardOf(entry.Member, shardCount)].Delete(entry.Member)
			entry.Member = ""
			slots = append(slots, *entry)
		}
	}
	return query.NewErasedSlots(tb.def, slots)
}

// Page implements query.HistoryDB.
func (tb *table) Page(_ context.Context, _ board.TableID, offset, limit int) ([]board.Entry, error) {
	return slices.Clone(tb.sorted[min(offset, len(tb.sorted)):min(offset+limit, len(tb.sorted))]), nil
}

// Members implements query.HistoryDB.
func (tb *table) Members(_ context.Context, _ board.TableID, members []string) ([]board.Entry, error) {
	isOther := func(entry board.Entry) bool { return !slices.Contains(members, entry.Member) }
	return slices.DeleteFunc(slices.Clone(tb.sorted), isOther), nil
}

// AtRanks implements query.HistoryDB.
func (tb *table) AtRanks(_ context.Context, _ board.TableID, ranks []int) (entries []board.Entry, _ error) {
	for _, rank := range ranks {
		entries = append(entries, tb.sorted[rank-1])
	}
	return entries, nil
}

func (tb *table) history() *query.History {
	nobody := func(context.Context, []string) ([]string, error) { return nil, nil }
	return &query.History{DB: tb, Table: board.Table{Def: tb.def}, Total: len(tb.sorted), Erased: nobody}
}

func TestEverySourceAgreesWithASortedList(t *testing.T) {
	sources := map[string]func(*table, *rand.Rand) query.Source{
		"shards":         func(tb *table, _ *rand.Rand) query.Source { return tb.part(0, 1) },
		"merged":         func(tb *table, _ *rand.Rand) query.Source { return tb.merged() },
		"history":        func(tb *table, _ *rand.Rand) query.Source { return tb.history() },
		"erased shards":  func(tb *table, r *rand.Rand) query.Source { return tb.eraseSome(r).AddTo(tb.part(0, 1)) },
		"erased, merged": func(tb *table, r *rand.Rand) query.Source { return tb.eraseSome(r).AddTo(tb.merged()) },
	}
	for name, open := range sources {
		for seed := range uint64(12) {
			t.Run(fmt.Sprintf("%s, seed %d", name, seed), func(t *testing.T) {
				random := rand.New(rand.NewPCG(seed, 1))
				tb := newTable(random, []int{0, 1, 40, 3000}[seed%4])
				source := open(tb, random)
				for range 30 {
					checkReads(t, tb, source, random)
				}
			})
		}
	}
}

func checkReads(t *testing.T, tb *table, source query.Source, random *rand.Rand) {
	ctx := t.Context()
	total := len(tb.sorted)
	at := random.IntN(total + 2)
	limit := 1 + random.IntN(8)
	expectPage := func(read string, offset int) func(board.Page, error) {
		return func(got board.Page, err error) {
			want, _ := tb.Page(ctx, board.TableID{}, offset, limit)
			if !slices.Equal(got.Entries, want) || got.Total != total {
				t.Fatalf("%s from %d:\n got %v, %v\nwant %v of %d", read, offset, got, err, want, total)
			}
		}
	}
	expectPage("top", at)(query.Top(ctx, source, at, limit, board.Competition))

	bounds := []int64{randomScore(random), randomScore(random)}
	slices.Sort(bounds)
	want := query.Counted{Total: total}
	for _, entry := range tb.sorted {
		if bounds[0] <= entry.Score && entry.Score <= bounds[1] {
			want.Count++
		}
	}
	if got, err := query.Count(ctx, source, tb.def.Order(), bounds[0], bounds[1]); got != want {
		t.Fatalf("the count within %v is %v, %v, want %v", bounds, got, err, want)
	}
	if at >= total {
		return
	}
	entry := tb.sorted[at]
	expectPage("after", at+1)(query.After(ctx, source, entry, limit, board.Competition))
	if entry.Member == "" {
		return
	}
	centered := max(0, min(at-limit/2, total-limit))
	expectPage("around", centered)(query.Around(ctx, source, entry.Member, limit, board.Competition))
	for _, ranks := range []board.Ranks{board.Ordinal, board.Competition} {
		got, err := query.Members(ctx, source, []string{"nobody", entry.Member}, ranks)
		if len(got.Entries) != 1 || got.Entries[0].Ranks[ranks] != entry.Ranks[ranks] {
			t.Fatalf("the member is %v, %v, want %v", got, err, entry)
		}
	}
}

func TestAnExportOfPartsIsTheWholeTableWithItsErasedSlots(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	tb := newTable(random, 2000)
	erased := tb.eraseSome(random)
	var exports []*query.Export
	for i := 0; i < shardCount; i += 2 {
		views := []*ranking.View{tb.indexes[i].View(), tb.indexes[i+1].View()}
		total := views[0].Len() + views[1].Len()
		exports = append(exports, &query.Export{Total: total, Entries: query.ViewEntries(tb.def, views)})
	}
	export := query.MergeExports(tb.def, exports)
	erased.AddToExport(export)
	export.Number(nil)
	if got := slices.Collect(export.Entries); !slices.Equal(got, tb.sorted) || export.Total != len(got) {
		t.Errorf("the export has %d of %d entries, or the wrong ones", len(got), export.Total)
	}
}

func TestAMemberWhoMovesBetweenStepsCountsOnce(t *testing.T) {
	tb := &table{def: new(board.Definition)}
	tb.set(board.Entry{Member: "first", Score: 1000})
	tb.set(board.Entry{Member: "hot", Score: 100})
	tb.set(board.Entry{Member: "last"})
	source := &movingSource{Source: tb.merged(), table: tb, score: 100}
	member, err := query.Members(t.Context(), source, []string{"hot"}, board.Ordinal)
	if err != nil || member.Entries[0].Ranks[board.Ordinal] != 2 {
		t.Errorf("the member is %v, %v", member, err)
	}
	around, err := query.Around(t.Context(), source, "hot", 5, board.Ordinal)
	if len(around.Entries) != 3 || around.Total != 3 || around.Entries[1].Member != "hot" {
		t.Errorf("around the member are %v, %v", around, err)
	}
}

// movingSource raises the score of the member "hot" whenever they have been found.
type movingSource struct {
	query.Source
	table *table
	score int64
}

func (s *movingSource) Find(ctx context.Context, members []string) (board.Page, error) {
	page, err := s.Source.Find(ctx, members)
	s.score++
	s.table.set(board.Entry{Member: "hot", Score: s.score})
	return page, err
}

func TestADatabaseThatLacksRowsIsNotServedAsWhole(t *testing.T) {
	source := newTable(rand.New(rand.NewPCG(1, 1)), 5).history()
	source.Total++
	if _, err := query.Top(t.Context(), source, 0, 10, board.Ordinal); err == nil ||
		problem.From(err).Code != problem.Damaged {
		t.Errorf("the read gives %v", err)
	}
}
