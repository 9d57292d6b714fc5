package ranking

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

const benchmarkMembers = 10_000_000

// population is far more members than a cache holds, in 16 indexes. Their tie times span a month.
type population struct {
	group  Group
	scores int64
	random *rand.Rand
}

func (p *population) key(number int) (*Index, Key) {
	const month = 30 * 24 * 3600e9
	return p.group[number%len(p.group)],
		Key{Score: 1000 * p.random.Int64N(p.scores), Tie: p.random.Int64N(month), Member: fmt.Sprintf("%016d", number)}
}

// eachBatch times the members of batches. Making up their keys is not timed.
func (p *population) eachBatch(b *testing.B, do func([]*Index, []Key)) {
	indexes, keys := make([]*Index, 1<<15*PrefetchBatch), make([]Key, 1<<15*PrefetchBatch)
	for i := range keys {
		indexes[i], keys[i] = p.key(p.random.IntN(benchmarkMembers))
	}
	for i := 0; b.Loop(); i = (i + 1) % len(keys) {
		if i%PrefetchBatch == 0 {
			do(indexes[i:i+PrefetchBatch], keys[i:i+PrefetchBatch])
		}
	}
}

func BenchmarkTenMillion(b *testing.B) {
	for _, scores := range []int64{1 << 32, 10_000} {
		b.Run(fmt.Sprint(scores, " scores"), func(b *testing.B) {
			p := &population{scores: scores, random: rand.New(rand.NewPCG(1, 2))}
			var meter Meter
			for range 16 {
				p.group = append(p.group, &Index{meter: &meter})
			}
			for number := range benchmarkMembers {
				x, k := p.key(number)
				x.Set(k, nil)
			}
			for name, do := range map[string]func([]*Index, []Key){"ahead": p.ahead, "rank": p.rank, "move": move} {
				b.Run(name, func(b *testing.B) {
					p.eachBatch(b, do)
					b.ReportMetric(float64(meter.Held())/benchmarkMembers, "B/member")
				})
			}
		})
	}
}

func (p *population) ahead(_ []*Index, keys []Key) {
	for _, k := range keys {
		p.group.Ahead(k)
	}
}

func (p *population) rank(indexes []*Index, keys []Key) {
	var prefetcher Prefetcher
	for i, k := range keys {
		prefetcher.Get(indexes[i], k.Member)
	}
	prefetcher.Run()
	for i, k := range keys {
		item, _ := indexes[i].Get(k.Member)
		keys[i] = Key{Score: item.Score, Tie: item.Tie, Member: k.Member}
	}
	p.ahead(indexes, keys)
}

func move(indexes []*Index, keys []Key) {
	var prefetcher Prefetcher
	for i := range keys {
		keys[i].Score ^= 1 << 22 // Or else a key's second turn would change nothing.
		prefetcher.Set(indexes[i], keys[i])
	}
	prefetcher.Run()
	for i := range keys {
		indexes[i].Set(keys[i], nil)
	}
}
