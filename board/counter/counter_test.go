package counter

import (
	"strconv"
	"testing"

	"github.com/rungdb/rung/board"
)

type meter int

func (m *meter) Add(bytes int) { *m += meter(bytes) }

func TestANumberCountsInTheLatestBucketThatHasSeenIt(t *testing.T) {
	var held meter
	buckets := NewBuckets(&held)
	buckets.Add(20, &board.Visits{Numbers: []uint64{1, 2}})
	buckets.Add(30, &board.Visits{Numbers: []uint64{2}})
	buckets.Add(10, &board.Visits{Numbers: []uint64{2, 3}})
	for since, want := range map[int64]uint64{10: 3, 20: 2, 30: 1, 31: 0} {
		var census Census
		buckets.Count(since, nil, &census)
		if census.Count() != want {
			t.Errorf("%d users are counted since %d, want %d", census.Count(), since, want)
		}
	}
	buckets.DropThrough(30)
	if held != 0 {
		t.Errorf("an empty counter is charged %d bytes", held)
	}
}

func TestMultiplesOfTheShardCountAreSpreadEvenly(t *testing.T) {
	const shards, each = 16, 100
	var users []string
	for i := range shards * each {
		users = append(users, strconv.Itoa(i*shards))
	}
	for number, runs := range Deal(&board.Definition{Counter: &board.Counter{Exact: true}}, users, shards) {
		if len(runs) != 1 || len(runs[0].Numbers) < each*3/4 {
			t.Errorf("shard %d has too few or too many users", number)
		}
	}
}
