package main

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"strconv"
)

// population is a board's members, numbered from 0.
type population struct {
	size int
	// scores is how many different scores they start with; 0 gives each their own.
	scores uint64
}

// Multiplying by an odd number scatters the ids and can be undone.
const scatter, gather = 0x9e3779b97f4a7c15, 0xf1de83e19937733d

func appendID(dst []byte, member int) []byte {
	var b [8]byte
	binary.BigEndian.PutUint64(b[:], uint64(member+1)*scatter)
	return hex.AppendEncode(dst, b[:])
}

// number is false for an id that is not one of the population's.
func (p population) number(id string) (int, bool) {
	scattered, err := strconv.ParseUint(id, 16, 64)
	member := scattered*gather - 1
	return int(member), err == nil && member < uint64(p.size)
}

func (p population) firstScore(member int) int64 {
	distinct := uint64(uint32(member) * 2654435761)
	if p.scores == 0 {
		return int64(distinct)
	}
	return int64(distinct * p.scores >> 32)
}

// maxStep lets an add carry a member past about a hundredth of the board.
func (p population) maxStep() int64 {
	if p.scores == 0 {
		return 1 << 32 / 100
	}
	return int64(p.scores/100) + 1
}

type kind int

const (
	kindSet kind = iota
	kindAdd
	kindRank
	kindTop
	kindPage // of 20, half way down
	kinds
)

var kindNames = [kinds]string{"set", "add", "rank", "top", "page"}

const topSize, pageSize = 100, 20

// op is one request, or one pipeline of commands.
type op struct {
	kind    kind
	members []int
	amounts []int64
	offset  int
	// top is the size of a top page, if not the usual.
	top int
	// id, unless empty, begins the id of each event.
	id string
}

// workload is a mix of requests.
type workload struct {
	population
	seed  uint64
	zipf  bool
	reads float64 // their share of the requests
	read  kind
	batch int // members in a write, or in a rank request
	ids   bool
	// hot is the share of the writes that go to member 0.
	hot float64
	top int
}

// generator makes request number n from the seed alone, so that it is the same whichever
// connection sends it, and to whichever server.
type generator struct {
	workload
	source *rand.PCG
	random *rand.Rand
	skewed *rand.Zipf
	op     op
}

func (w workload) generator() *generator {
	g := &generator{workload: w, source: rand.NewPCG(0, 0)}
	g.random = rand.New(g.source)
	g.skewed = rand.NewZipf(g.random, 1.1, 1, uint64(w.size-1))
	return g
}

// request is valid until the next call.
func (g *generator) request(n int64) *op {
	g.source.Seed(g.seed*scatter, uint64(n)*scatter)
	g.op = op{kind: kindAdd, members: g.op.members[:0], amounts: g.op.amounts[:0], offset: g.size / 2, top: g.top}
	count := g.batch
	if g.random.Float64() < g.reads {
		g.op.kind = g.read
		if g.reads < 1 || g.read != kindRank {
			count = 1
		}
	} else if g.ids {
		g.op.id = strconv.FormatUint(g.seed, 36) + "-" + strconv.FormatInt(n, 36) + "-"
	}
	for range count {
		member := g.random.IntN(g.size)
		if g.zipf {
			member = int(g.skewed.Uint64())
		}
		if g.op.kind == kindAdd && g.hot > 0 && g.random.Float64() < g.hot {
			member = 0
		}
		g.op.members, g.op.amounts = append(g.op.members, member), append(g.op.amounts, 1+g.random.Int64N(g.maxStep()))
	}
	return &g.op
}
