package drill

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/loadtest/load"
)

var merges = []string{"sum", "best", "latest"}

// globe is the load on some regions' global boards, and a model of them that shares no code with the server.
type globe struct {
	prefix  string
	regions []*client.Client

	stopped atomic.Bool
	workers sync.WaitGroup
	batches []atomic.Int64 // by region

	mu      sync.Mutex
	shares  map[string]map[string][]held // by merge, member and region
	writes  int
	lags    []time.Duration
	failure error
}

// held is a member's score in one region, and when it was last written. Every write changes it.
type held struct {
	score int64
	at    time.Time
}

func (g *globe) start(ctx context.Context, seed uint64, probes bool) error {
	g.shares = map[string]map[string][]held{}
	g.batches = make([]atomic.Int64, len(g.regions))
	for _, name := range append(slices.Clone(merges), "probe") {
		g.shares[name] = map[string][]held{}
		if _, _, err := g.regions[0].Define(
			ctx, client.Board{Name: g.prefix + name, Global: strings.Replace(name, "probe", "sum", 1)},
		); err != nil {
			return err
		}
	}
	for _, c := range g.regions {
		err := load.Await(ctx, "the boards are in every region", func() bool {
			page, err := c.Top(ctx, g.prefix+"probe", client.Query{Global: true})
			return err == nil && !page.Stale
		})
		if err != nil {
			return err
		}
	}
	repeat := func(do func(*rand.Rand) error) {
		seed++
		random := rand.New(rand.NewPCG(seed, seed))
		g.workers.Go(func() {
			for !g.stopped.Load() && load.Sleep(ctx, 5*thinkTime) == nil {
				err := do(random)
				g.mu.Lock()
				g.failure = cmp.Or(g.failure, err)
				g.mu.Unlock()
			}
		})
	}
	for region := range g.regions {
		repeat(func(r *rand.Rand) error { return g.batch(ctx, region, r) })
		for n := 0; probes && n < 2; n++ {
			repeat(func(r *rand.Rand) error { return g.probe(ctx, region, fmt.Sprint(r.Uint64())) })
		}
	}
	return nil
}

func (g *globe) stop() error {
	g.stopped.Store(true)
	g.workers.Wait()
	return g.failure
}

func (g *globe) batch(ctx context.Context, region int, r *rand.Rand) error {
	events := make([]client.Event, batchEvents)
	now := time.Now()
	for i := range events {
		events[i] = client.Event{
			Board: g.prefix + merges[r.IntN(len(merges))], Member: fmt.Sprint("m", r.IntN(batchMembers)),
			Add: client.Int(1 + r.Int64N(3)), At: now.Add(time.Duration(i)).Round(0),
		}
	}
	results, err := g.regions[region].Write(ctx, events)
	g.mu.Lock()
	defer g.mu.Unlock()
	for i, e := range events {
		if err = cmp.Or(err, results[i].Err()); err != nil {
			return err
		}
		shares := g.shares[strings.TrimPrefix(e.Board, g.prefix)]
		if shares[e.Member] == nil {
			shares[e.Member] = make([]held, len(g.regions))
		}
		amount, _ := e.Add.Int64()
		shares[e.Member][region] = held{shares[e.Member][region].score + amount, e.At}
		g.writes++
	}
	g.batches[region].Add(1)
	return nil
}

// probe times one write from its sending until every region's global board shows it.
func (g *globe) probe(ctx context.Context, region int, member string) error {
	sent := time.Now()
	if _, err := g.regions[region].Submit(
		ctx, &client.Event{Board: g.prefix + "probe", Member: member, Add: "1"},
	); err != nil {
		return err
	}
	for _, c := range g.regions {
		for {
			_, err := c.Member(ctx, g.prefix+"probe", member, client.Query{Global: true})
			if err == nil {
				break
			}
			if !client.IsNotFound(err) || load.Sleep(ctx, thinkTime) != nil {
				return err
			}
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.lags = append(g.lags, time.Since(sent))
	return nil
}

type globalEntry struct {
	Member string    `json:"member"`
	Score  int64     `json:"score"`
	At     time.Time `json:"at"`
}

func (g *globe) model(merge string) (list []globalEntry) {
	for _, member := range slices.Sorted(maps.Keys(g.shares[merge])) {
		var all held
		for _, h := range g.shares[merge][member] {
			switch {
			case merge == "sum":
				all = held{all.score + h.score, slices.MaxFunc([]time.Time{all.at, h.at}, time.Time.Compare)}
			case merge == "latest" && h.at.After(all.at),
				merge == "best" && (h.score > all.score || h.score == all.score && h.at.Before(all.at)):
				all = h
			}
		}
		list = append(list, globalEntry{member, all.score, all.at.UTC()})
	}
	slices.SortStableFunc(
		list, func(a, b globalEntry) int { return cmp.Or(cmp.Compare(b.Score, a.Score), b.At.Compare(a.At)) })
	return list
}

// compare returns nil if every region exports the model's boards, not stale.
func (g *globe) compare(ctx context.Context) error {
	for _, merge := range merges {
		want := g.model(merge)
		for region, c := range g.regions {
			export, err := c.Export(ctx, g.prefix+merge, "jsonl", client.Query{Global: true})
			if err != nil {
				return err
			}
			var got []globalEntry
			for decoder := json.NewDecoder(export); err == nil && decoder.More(); {
				got = append(got, globalEntry{})
				err = decoder.Decode(&got[len(got)-1])
			}
			if err = errors.Join(err, export.Close()); err != nil {
				return err
			}
			if export.Stale || !slices.Equal(got, want) {
				return fmt.Errorf("region %d's %s board is stale (%t) or not the model's: %d members, want %d",
					region+1, merge, export.Stale, len(got), len(want))
			}
		}
	}
	return nil
}
