package drill

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/loadtest/load"
)

const (
	// watchedMembers have their whole histories checked. The batches go to others.
	watchedMembers = 12
	batchMembers   = 2000
	// batchEvents is enough to reach every one of 16 shards, so a batch that is taken shows that all take writes.
	batchEvents = 200
	// thinkTime leaves CPU to the nodes, which share the machine.
	thinkTime = 20 * time.Millisecond
	// attemptLimit is how long the load waits for a node, which may be frozen.
	attemptLimit = 5 * time.Second
)

// witness is the load of one drill, and the record of what it was told.
type witness struct {
	board    string
	direct   []*client.Client // one for each host, without retries
	retrying []*client.Client // beginning at each journal node
	serving  []atomic.Bool    // the nodes that are asked directly

	began   time.Time
	stopped atomic.Bool
	workers sync.WaitGroup
	batches atomic.Int64

	mu                             sync.Mutex
	acknowledged                   map[string]int64
	history                        []porcupine.Operation
	lastBatch                      time.Time
	longestGap                     time.Duration
	writes, reads, stale, unserved int
	failure                        error // the first write that failed for good
	firstUnserved                  error
}

// step is an operation on one member's score: adding 1, or reading.
type step struct {
	member string
	add    bool
}

// unseen is the result of an add that was answered as a duplicate, with a later score.
const unseen = int64(-1)

var counters = porcupine.Model{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		byMember := map[string][]porcupine.Operation{}
		for _, o := range history {
			member := o.Input.(step).member
			byMember[member] = append(byMember[member], o)
		}
		return slices.Collect(maps.Values(byMember))
	},
	Init: func() any { return int64(0) },
	Step: func(state, input, output any) (bool, any) {
		score := state.(int64)
		if input.(step).add {
			score++
		}
		return output == unseen || output == score, score
	},
}

func newWitness(board string, urls []string, key string) (*witness, error) {
	w := &witness{board: board, acknowledged: map[string]int64{}, serving: make([]atomic.Bool, len(urls))}
	var errs error
	connect := func(url string, retryFor time.Duration) *client.Client {
		c, err := client.New(
			client.Config{
				URL:      url,
				Key:      key,
				RetryFor: retryFor,
				HTTP:     &http.Client{Timeout: attemptLimit, Transport: new(http.Transport)},
			},
		)
		errs = errors.Join(errs, err)
		return c
	}
	for i, url := range urls {
		w.direct = append(w.direct, connect(url, -1))
		w.retrying = append(w.retrying, connect(strings.Join(slices.Concat(urls[i:], urls[:i]), ","), time.Minute))
	}
	return w, errs
}

func (w *witness) start(ctx context.Context, seed uint64) {
	w.began = time.Now()
	w.lastBatch = time.Now()
	repeat := func(do func(*rand.Rand)) {
		seed++
		random := rand.New(rand.NewPCG(seed, seed))
		w.workers.Go(func() {
			for !w.stopped.Load() && load.Sleep(ctx, thinkTime) == nil {
				do(random)
			}
		})
	}
	for i, c := range w.retrying {
		repeat(func(r *rand.Rand) { w.Add(ctx, c, watched(r)) })
		repeat(func(r *rand.Rand) { w.read(ctx, i, watched(r), false) })
		repeat(func(r *rand.Rand) { w.read(ctx, i, watched(r), true) })
		var seq uint64
		repeat(func(r *rand.Rand) { w.batch(ctx, i, r, &seq) })
	}
}

func watched(r *rand.Rand) string { return fmt.Sprint("watched-", r.IntN(watchedMembers)) }

func (w *witness) record(s step, called time.Time, result int64) {
	w.history = append(
		w.history,
		porcupine.Operation{
			Input:  s,
			Call:   int64(called.Sub(w.began)),
			Output: result,
			Return: int64(time.Since(w.began)),
		},
	)
}

// Add writes as a game server would, through the client's retries.
func (w *witness) Add(ctx context.Context, c *client.Client, member string) {
	called := time.Now()
	result, err := c.Submit(ctx, &client.Event{Board: w.board, Member: member, Add: "1"})
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		w.failure = cmp.Or(w.failure, err)
		return
	}
	score, _ := result.Score.Int64()
	if result.Outcome == client.Duplicate {
		score = unseen
	}
	w.record(step{member, true}, called, score)
	w.acknowledged[member]++
	w.writes++
}

// batch writes to every shard, from an ordered source. It retries at its own node without the
// client's pauses, so as to time the cluster's recovery and not those.
func (w *witness) batch(ctx context.Context, host int, r *rand.Rand, seq *uint64) {
	if !w.serving[host].Load() {
		return
	}
	events := make([]client.Event, batchEvents)
	for i := range events {
		*seq++
		events[i] = client.Event{
			Board:  w.board,
			Member: fmt.Sprint("m", r.IntN(batchMembers)),
			Add:    "1",
			Source: fmt.Sprint(w.board, host),
			Seq:    *seq,
		}
	}
	results, err := w.direct[host].Write(ctx, events)
	for err != nil && w.serving[host].Load() && !w.stopped.Load() && load.Sleep(ctx, thinkTime) == nil {
		results, err = w.direct[host].Write(ctx, events)
	}
	if err != nil {
		results, err = w.retrying[host].Write(ctx, events)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, result := range results {
		if result.Err() == nil {
			w.acknowledged[result.Member]++
			w.writes++
		}
		w.failure = cmp.Or(w.failure, err, result.Err())
	}
	if err == nil {
		w.longestGap = max(w.longestGap, time.Since(w.lastBatch))
		w.lastBatch = time.Now()
		w.batches.Add(1)
	}
}

// read enters every answer that is not flagged stale in the history.
func (w *witness) read(ctx context.Context, host int, member string, strong bool) {
	if !w.serving[host].Load() {
		return
	}
	called := time.Now()
	standing, err := w.direct[host].Member(ctx, w.board, member, client.Query{Strong: strong})
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Code == "member_not_found" {
		standing.Score = "0"
		standing.Stale = refusal.Stale
		err = nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch score, _ := standing.Score.Int64(); {
	case err != nil && !strong && w.serving[host].Load():
		w.unserved++
		w.firstUnserved = cmp.Or(w.firstUnserved, err)
	case err != nil:
	case standing.Stale && strong:
		w.failure = cmp.Or(w.failure, errors.New("a strong read was answered stale"))
	case standing.Stale:
		w.reads++
		w.stale++
	default:
		w.record(step{member, false}, called, score)
		w.reads++
	}
}

func (w *witness) stop() {
	w.stopped.Store(true)
	w.workers.Wait()
}

// compare counts the writes that one node's board lacks, and those that it has twice.
func (w *witness) compare(ctx context.Context, host int) (lost, doubled int64, _ error) {
	export, err := w.retrying[host].Export(ctx, w.board, "jsonl", client.Query{Strong: true})
	if err != nil {
		return 0, 0, err
	}
	defer export.Close()
	missing := maps.Clone(w.acknowledged)
	for decoder := json.NewDecoder(export); decoder.More(); {
		var e client.Entry
		if err := decoder.Decode(&e); err != nil {
			return 0, 0, err
		}
		score, _ := e.Score.Int64()
		missing[e.Member] -= score
	}
	for _, n := range missing {
		lost += max(n, 0)
		doubled += max(-n, 0)
	}
	return lost, doubled, nil
}

// checkRanks asks one node for some members' ranks, and counts those that the acknowledged writes do not give.
func (w *witness) checkRanks(ctx context.Context, host int) (wrong int, _ error) {
	const sampled = 200
	members := slices.Sorted(maps.Keys(w.acknowledged))
	for i := 0; i < len(members); i += 1 + len(members)/sampled {
		want := 1
		for _, score := range w.acknowledged {
			if score > w.acknowledged[members[i]] {
				want++
			}
		}
		found, err := w.retrying[host].Member(ctx, w.board, members[i], client.Query{Strong: true, Competition: true})
		if err != nil {
			return wrong, err
		}
		if found.Rank != want {
			wrong++
		}
	}
	return wrong, nil
}
