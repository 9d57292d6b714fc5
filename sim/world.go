// Package sim runs a whole region in one goroutine, with a simulated clock, network and disks, and checks the promises
// against a model. Everything follows from a seed.
//
// The code that decides is the real one: consensus and Raft, storage and Pebble, replica, placement's steps, and the
// shards, the catalog and the queries. What stands in for the real thing is the shell around that: the goroutines, the
// actors, gossip and polls, routing and HTTP. The drills of rung-load test those, with real processes.
package sim

import (
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/rungdb/rung/cluster/placement"
)

const (
	// roundsPerTick is how often nodes are stepped between two ticks. A message takes at least one round.
	roundsPerTick = 3
	tickLength    = 50 * time.Millisecond
	// faultTicks is how long faults are caused, and recoveryTicks how long the region then has to finish all work.
	faultTicks    = 300
	recoveryTicks = 1500
)

var epoch = time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC)

// Summary counts what happened in a run. Two runs of one seed have the same.
type Summary struct {
	Ticks, Faults, Repairs, Takeovers, Writes, Voids, Hides, Seats, Closes, Reads int
	// Digest covers every message that was committed.
	Digest uint64
}

// violation is what a check panics with.
type violation struct{ error }

func fail(format string, args ...any) { panic(violation{fmt.Errorf(format, args...)}) }

func must(err error) {
	if err != nil {
		fail("%w", err)
	}
}

// world is one simulated region.
type world struct {
	random  *rand.Rand
	layout  placement.Layout
	seats   []string
	nodes   []*node
	network network
	model   *model
	clients clients
	tick    int
	round   int
	summary Summary
}

// Run simulates one region, and returns the first promise that it breaks. Raft takes its election jitter from
// crypto/rand, so the caller must have seeded that for a run to be repeatable.
func Run(seed uint64) (_ Summary, err error) {
	w := newWorld(seed)
	defer func() {
		cause := recover()
		for _, n := range w.nodes {
			n.stop()
		}
		if broken, ok := cause.(violation); ok {
			err = fmt.Errorf("at tick %d, with %+v: %w", w.tick, w.layout, broken.error)
		} else if cause != nil {
			err = fmt.Errorf("at tick %d: panic: %v\n%s", w.tick, cause, debug.Stack())
		}
	}()
	for _, n := range w.nodes {
		n.start()
	}
	for w.tick < faultTicks {
		w.causeFault()
		w.clients.begin()
		w.advance()
	}
	w.heal()
	w.runUntil("all writes are answered and all nodes are sound",
		func() bool { return w.clients.idle() && w.allSound() })
	for _, n := range w.nodes {
		w.runUntil(n.name+" answers a read", func() bool { return w.clients.readFinally(n) })
	}
	w.summary.Ticks = w.tick
	return w.summary, nil
}

func newWorld(seed uint64) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, 0))}
	w.layout = placement.Layout{
		JournalNodes: pick(w.random, []int{1, 3, 3, 3, 3, 5}),
		Shards:       2 + w.random.IntN(2),
		Standbys:     pick(w.random, []int{placement.AllStandbys, placement.AllStandbys, 1}),
	}
	count := w.layout.JournalNodes
	if count > 1 {
		count += w.random.IntN(3)
	}
	for i := range count {
		n := &node{world: w, name: fmt.Sprint("n", i+1)}
		if i < w.layout.JournalNodes {
			n.seat = i + 1
			n.files = vfs.NewCrashableMem()
			n.lacksData = i > 0
			w.seats = append(w.seats, n.name)
		}
		w.nodes = append(w.nodes, n)
	}
	w.network = network{world: w, cut: map[link]bool{}}
	w.model = newModel(w)
	w.clients = clients{world: w}
	return w
}

func pick[T any](random *rand.Rand, among []T) T { return among[random.IntN(len(among))] }

func (w *world) chance(probability float64) bool { return w.random.Float64() < probability }
func (w *world) slots() int                      { return w.layout.Shards + 1 }

func (w *world) node(name string) *node {
	return w.nodes[slices.IndexFunc(w.nodes, func(n *node) bool { return n.name == name })]
}

// advance lets one tick pass.
func (w *world) advance() {
	w.tick++
	for _, n := range w.nodes {
		if n.runs() {
			n.tick()
		}
	}
	for range roundsPerTick {
		w.round++
		w.network.deliver()
		w.clients.step()
		for _, n := range w.nodes {
			if n.runs() {
				n.step()
			}
		}
	}
}

func (w *world) runUntil(what string, holds func() bool) {
	for !holds() {
		if w.tick > faultTicks+recoveryTicks {
			fail("the faults have ended, and it never happens that %s", what)
		}
		w.advance()
	}
}

func (w *world) allSound() bool {
	return !slices.ContainsFunc(w.nodes, func(n *node) bool { return n.lacksData })
}
