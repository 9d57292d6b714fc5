package shard

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

// adopt takes another region's catalog in, a few changes at a time.
func (r *region) adopt(from *region) {
	for after := uint64(0); after < from.catalog.Revision(); {
		var changes []*stored.CatalogChange
		changes, after = from.catalog.Globals().Changes(after, 1)
		for _, change := range changes {
			var request catalog.Request = catalog.AdoptTombstone{Tombstone: change.GetTombstone().Domain()}
			if def := change.GetDefined(); def != nil {
				request = catalog.Adopt{Board: def.Domain()}
			}
			must(r.t, r.change(request).Err)
		}
	}
}

// link follows one shard of a region, a step at a time, so that writes can come between the steps.
type link struct {
	from, to *region
	name     string
	shard    int
	position int
	scan     *wire.Scan
}

func (l *link) restart(name string) {
	l.position = len(l.from.journal[l.shard])
	l.scan = &wire.Scan{Board: stored.DefinitionOf(l.to.catalog.Get(board.KindBoard, name).GlobalIdentity())}
	feed := new(wire.Feed)
	l.from.shards[l.shard].Exchange().ScanModeration(nil, feed, new(math.MaxInt))
	l.take(feed)
}

func (l *link) step(messages int) (idle bool) {
	changes := NewChanges(l.from.catalog)
	feed := new(wire.Feed)
	theirs := l.from.shards[l.shard]
	for ; messages > 0 && l.position < len(l.from.journal[l.shard]); messages, l.position = messages-1, l.position+1 {
		must(l.to.t, changes.Replay(l.from.journal[l.shard][l.position]))
	}
	changes.AddTo(feed, theirs)
	if l.scan == nil {
		l.take(feed)
		return messages > 0
	}
	run := theirs.Exchange().Scan(l.from.catalog, l.scan, new(500))
	feed.Changed = append(feed.Changed, run)
	l.take(feed)
	if l.to.shards[l.shard].Exchange().AdvanceScan(
		l.to.catalog.Globals().Counterpart(run.Board.Domain()).Incarnation, l.name, l.scan, run,
	) {
		l.scan = nil
	}
	return false
}

func (l *link) take(feed *wire.Feed) {
	l.to.decide(l.shard, func(d *Draft) {
		for _, h := range feed.Hides {
			d.MirrorHide(h, l.name)
		}
		for _, run := range feed.Changed {
			for _, m := range slices.Concat(run.ToRecheck, run.Entries) {
				d.Mirror(l.to.catalog.Globals().Counterpart(run.Board.Domain()), l.name, m)
			}
		}
	})
}

// share is a member's part in one region, as the manual describes it.
type share struct {
	board.Entry
	written, metaTime int64
	metaOp            stored.Op
}

func naiveGlobal(def *board.Definition, shares []share) board.Entry {
	better := func(a, b share) int {
		if def.Ascending {
			return cmp.Compare(b.Score, a.Score)
		}
		return cmp.Compare(a.Score, b.Score)
	}
	e := slices.MaxFunc(shares, func(a, b share) int {
		switch def.Global {
		case board.MergeBest:
			return cmp.Or(better(a, b), cmp.Compare(b.Tie, a.Tie), cmp.Compare(a.Meta, b.Meta))
		case board.MergeLatest:
			return cmp.Or(cmp.Compare(a.written, b.written), better(a, b), cmp.Compare(a.Tie, b.Tie),
				cmp.Compare(a.Meta, b.Meta))
		}
		return cmp.Compare(a.Tie, b.Tie)
	}).Entry
	sum := new(big.Int)
	if def.Global == board.MergeSum {
		for _, s := range shares {
			sum.Add(sum, big.NewInt(s.Score))
		}
		e.Score = sum.Int64()
		if !sum.IsInt64() {
			e.Score = map[int]int64{-1: math.MinInt64, 1: math.MaxInt64}[sum.Sign()]
		}
	}
	if def.Global != board.MergeSum && e.Meta != "" {
		return e
	}
	var newest share
	for _, s := range shares {
		fits := def.Global == board.MergeSum || s.metaOp != stored.Op_OP_BEST
		if fits && s.Meta != "" && s.metaTime > newest.metaTime {
			newest = s
		}
	}
	e.Meta = newest.Meta
	return e
}

func TestRegionsConvergeOnTheModelsGlobalBoard(t *testing.T) {
	const shards = 2
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 4))
			now := time.Unix(1_800_000_000, 0)
			rules := &board.Definition{
				Name:          "b",
				Global:        board.Merge(1 + seed%3),
				Ascending:     seed&1 != 0,
				EarliestFirst: seed&4 != 0,
			}
			regions := []*region{newRegion(t, shards), newRegion(t, shards), newRegion(t, shards)}
			regions[0].define(rules)
			regions[1].define(rules)
			var links []*link
			models := make([]*naive, 3)
			shares := map[string]*[3]share{}
			hidden := map[string]bool{}
			for i, r := range regions {
				r.adopt(regions[0])
				r.adopt(regions[1])
				models[i] = newNaive(rules)
				for j, from := range regions {
					for shard := 0; shard < shards && i != j; shard++ {
						links = append(links, &link{from: from, to: r, name: fmt.Sprint("r", j), shard: shard})
					}
				}
			}
			for round := range 3000 {
				at := random.IntN(3)
				e := randomEvent(random, 150)
				r := regions[at]
				now = now.Add(time.Second)
				r.now = now
				record := r.write(r.catalog.Get(board.KindBoard, "b"), e)[0]
				models[at].take(e)
				if shares[e.Member] == nil {
					shares[e.Member] = new([3]share)
				}
				switch s := &shares[e.Member][at]; {
				case e.Op == stored.Op_OP_HIDE || e.Op == stored.Op_OP_UNHIDE:
					hidden[e.Member] = e.Op == stored.Op_OP_HIDE
				case e.Op == stored.Op_OP_DELETE:
					*s = share{}
				case record.Taken():
					s.Entry = models[at].entries[e.Member]
					s.written = max(s.written, e.Time())
					s.metaOp = models[at].metaOps[e.Member]
					if s.Meta == string(e.Meta) {
						s.metaTime = e.Arrival
					}
				}
				l := links[random.IntN(len(links))]
				if random.IntN(60) == 0 {
					l.restart("b")
				} else {
					l.step(random.IntN(8))
				}
				if round%1000 == 500 {
					r.restart()
				}
			}
			for _, l := range links {
				for !l.step(50) {
					continue
				}
			}
			global := &naive{def: rules, entries: map[string]board.Entry{}, hidden: hidden}
			for member, all := range shares {
				if held := slices.DeleteFunc(all[:], func(s share) bool { return s.Member == "" }); len(held) > 0 {
					global.entries[member] = naiveGlobal(rules, held)
				}
			}
			for i, r := range regions {
				r.restart()
				if got, want := r.entries(
					board.Table{Def: r.catalog.Get(board.KindBoard, "b"), Global: true},
				), global.sorted(); !slices.Equal(got, want) ||
					len(want) < 50 {
					t.Fatalf("region %d has\n%v\nwant\n%v", i, got, want)
				}
			}
		})
	}
}
