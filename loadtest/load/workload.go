package load

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"strconv"
)

// Population is a board's members, numbered from 0.
type Population struct {
	Size int
	// Scores is how many different scores they start with; 0 gives each their own.
	Scores uint64
}

// Scatter spreads the ids. It is odd, so multiplying by gather undoes that.
const Scatter, gather = 0x9e3779b97f4a7c15, 0xf1de83e19937733d

// AppendID writes a member's id, given their number.
func AppendID(dst []byte, member int) []byte {
	var b [8]byte
	binary.BigEndian.PutUint64(b[:], uint64(member+1)*Scatter)
	return hex.AppendEncode(dst, b[:])
}

// number is false for an id that is not one of the population's.
func (p Population) number(id string) (int, bool) {
	scattered, err := strconv.ParseUint(id, 16, 64)
	member := scattered*gather - 1
	return int(member), err == nil && member < uint64(p.Size)
}

// FirstScore is the score that the fill gives a member.
func (p Population) FirstScore(member int) int64 {
	distinct := uint64(uint32(member) * 2654435761)
	if p.Scores == 0 {
		return int64(distinct)
	}
	return int64(distinct * p.Scores >> 32)
}

// MaxStep lets an add carry a member past about a hundredth of the board.
func (p Population) MaxStep() int64 {
	if p.Scores == 0 {
		return 1 << 32 / 100
	}
	return int64(p.Scores/100) + 1
}

// Kind is a kind of request.
type Kind int

// The kinds of request.
const (
	kindSet Kind = iota
	KindAdd
	KindRank
	KindTop
	KindPage   // of 20, half way down
	KindAround // only on Rung
	kinds
)

// KindNames are the names of the kinds in flags and tables.
var KindNames = [kinds]string{"set", "add", "rank", "top", "page", "around"}

const topSize, pageSize = 100, 20

// op is one request, or one pipeline of commands.
type op struct {
	kind    Kind
	members []int
	amounts []int64
	offset  int
	// Top is the size of a top page, if not the usual.
	top int
	// id, unless empty, begins the id of each event.
	id string
}

// Workload is a mix of requests.
type Workload struct {
	Population
	Seed  uint64
	Zipf  bool
	Reads float64 // their share of the requests
	Read  Kind
	Batch int // members in a write, or in a rank request
	IDs   bool
	// Hot is the share of the writes that go to member 0.
	Hot float64
	Top int
}

// generator makes request number n from the seed alone, so that it is the same whichever
// connection sends it, and to whichever server.
type generator struct {
	Workload
	source *rand.PCG
	random *rand.Rand
	skewed *rand.Zipf
	op     op
}

func (w Workload) generator() *generator {
	g := &generator{Workload: w, source: rand.NewPCG(0, 0)}
	g.random = rand.New(g.source)
	g.skewed = rand.NewZipf(g.random, 1.1, 1, uint64(w.Size-1))
	return g
}

// request is valid until the next call.
func (g *generator) request(n int64) *op {
	g.source.Seed(g.Seed*Scatter, uint64(n)*Scatter)
	g.op = op{kind: KindAdd, members: g.op.members[:0], amounts: g.op.amounts[:0], offset: g.Size / 2, top: g.Top}
	count := g.Batch
	if g.random.Float64() < g.Reads {
		g.op.kind = g.Read
		if g.Reads < 1 || g.Read != KindRank {
			count = 1
		}
	} else if g.IDs {
		g.op.id = strconv.FormatUint(g.Seed, 36) + "-" + strconv.FormatInt(n, 36) + "-"
	}
	for range count {
		member := g.random.IntN(g.Size)
		if g.Zipf {
			member = int(g.skewed.Uint64())
		}
		if g.op.kind == KindAdd && g.Hot > 0 && g.random.Float64() < g.Hot {
			member = 0
		}
		g.op.members = append(g.op.members, member)
		g.op.amounts = append(g.op.amounts, 1+g.random.Int64N(g.MaxStep()))
	}
	return &g.op
}
