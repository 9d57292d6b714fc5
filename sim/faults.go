package sim

import (
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/rungdb/rung/journal/storage"
)

// causeFault does nothing at most ticks.
func (w *world) causeFault() {
	for _, n := range w.nodes {
		if n.consensus == nil && w.chance(0.05) {
			n.start() // For a node without a disk, this is a join.
		}
	}
	if w.chance(0.02) {
		w.healNetworkAndDisks()
	}
	if !w.chance(0.06) {
		return
	}
	w.summary.Faults++
	n := pick(w.random, w.nodes)
	switch w.random.IntN(12) {
	case 0, 1:
		n.stop()
	case 2:
		n.losePower()
	case 3:
		for _, each := range w.nodes {
			each.losePower()
		}
	case 4:
		w.network.unreliability = 0.3 * w.random.Float64()
	case 5:
		w.network.cut[link{n.name, pick(w.random, w.nodes).name}] = true
	case 6:
		w.isolate(n)
	case 7:
		n.pausedUntil = w.tick + w.random.IntN(60)
	case 8:
		n.clockOffset = time.Duration(w.random.IntN(120)-60) * time.Second
	case 9:
		n.room = pick(w.random, []storage.Room{storage.Low, storage.Exhausted})
	default:
		w.damageDisk(n)
	}
}

// isolate cuts what a node sends, what it receives, or both.
func (w *world) isolate(n *node) {
	directions := 1 + w.random.IntN(3)
	for _, other := range w.nodes {
		w.network.cut[link{n.name, other.name}] = directions&1 != 0
		w.network.cut[link{other.name, n.name}] = directions&2 != 0
	}
}

// damageDisk keeps a sound majority, which is all that the promises assume.
func (w *world) damageDisk(n *node) {
	lacking := 1
	for _, other := range w.nodes {
		if other != n && other.lacksData {
			lacking++
		}
	}
	if n.seat == 0 || n.consensus == nil || lacking > len(w.seats)/2 || !w.clients.hasBoards() {
		return
	}
	n.stop()
	n.lacksData = true
	switch w.random.IntN(4) {
	case 0:
		n.files = vfs.NewCrashableMem()
	case 1:
		n.spoilNewest("log", ".log", func(data []byte) []byte { return data[:len(data)/2] })
	case 2:
		n.spoilNewest("log", ".log", flipBit)
	default:
		n.spoilNewest(storage.CheckpointDir, "", flipBit)
	}
}

func flipBit(data []byte) []byte {
	if len(data) > 0 {
		data[len(data)/2] ^= 1
	}
	return data
}

// spoilNewest changes the file that is last by name among those with a suffix, if there is one.
func (n *node) spoilNewest(dir, suffix string, spoil func([]byte) []byte) {
	dir = n.files.PathJoin(journalDir, dir)
	names, _ := n.files.List(dir) // A directory that is missing has nothing to spoil.
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, suffix) })
	if len(names) == 0 {
		return
	}
	path := n.files.PathJoin(dir, slices.Max(names))
	file, err := n.files.Open(path)
	must(err)
	data, err := io.ReadAll(file)
	must(errors.Join(err, file.Close()))
	file, err = n.files.Create(path, vfs.WriteCategoryUnspecified)
	must(err)
	_, err = file.Write(spoil(data))
	must(errors.Join(err, file.Sync(), file.Close()))
}

func (w *world) healNetworkAndDisks() {
	clear(w.network.cut)
	w.network.unreliability = 0
	for _, n := range w.nodes {
		n.room = storage.Ample
	}
}

func (w *world) heal() {
	w.healNetworkAndDisks()
	for _, n := range w.nodes {
		n.clockOffset = 0
		n.pausedUntil = 0
		if n.consensus == nil {
			n.start()
		}
	}
}
