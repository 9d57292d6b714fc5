package anomaly

import (
	"cmp"
	"hash/maphash"
	"iter"
	"slices"

	"github.com/rungdb/rung/internal/slots"
)

// shardGains is what a Detector knows of one shard's members. It has no pointers, so that millions
// of members cost the collector nothing. A member is an index into members.
type shardGains struct {
	table   slots.Table
	names   []byte
	members []memberGains
	gifts   []gift
}

type memberGains struct {
	before float64
	// recent is exact, as it is shown. It stops at the greatest score.
	recent  int64
	events  uint32
	nameEnd uint32 // in names; the name starts where the previous member's ends
}

// gift is one recent event that names its user.
type gift struct {
	member uint32
	user   uint64
	gain   float64
}

var gainsSeed = maphash.MakeSeed()

func (g *shardGains) bytes() int {
	const memberBytes, giftBytes = 24, 24
	return g.table.Bytes() + cap(g.names) + memberBytes*cap(g.members) + giftBytes*cap(g.gifts)
}

func (g *shardGains) name(member uint32) []byte {
	var start uint32
	if member > 0 {
		start = g.members[member-1].nameEnd
	}
	return g.names[start:g.members[member].nameEnd]
}

func (g *shardGains) hashOf(member uint32) uint64 { return maphash.Bytes(gainsSeed, g.name(member)) }

// find adds a member who is new.
func (g *shardGains) find(name string) uint32 {
	hash := maphash.String(gainsSeed, name)
	member, found := g.table.Find(hash, func(member uint32) bool { return string(g.name(member)) == name })
	if !found {
		member = uint32(len(g.members))
		g.names = append(g.names, name...)
		g.members = append(g.members, memberGains{nameEnd: uint32(len(g.names))})
		g.table.Add(hash, member, g.hashOf)
	}
	return member
}

// withUsers yields each member with the recent gain from each of their users. The slice is reused.
func (g *shardGains) withUsers() iter.Seq2[uint32, []float64] {
	return func(yield func(uint32, []float64) bool) {
		slices.SortFunc(g.gifts, func(a, b gift) int {
			return cmp.Or(cmp.Compare(a.member, b.member), cmp.Compare(a.user, b.user))
		})
		var byUser []float64
		next := 0
		for member := range uint32(len(g.members)) {
			byUser = byUser[:0]
			for ; next < len(g.gifts) && g.gifts[next].member == member; next++ {
				if len(byUser) == 0 || g.gifts[next].user != g.gifts[next-1].user {
					byUser = append(byUser, 0)
				}
				byUser[len(byUser)-1] += g.gifts[next].gain
			}
			if !yield(member, byUser) {
				return
			}
		}
	}
}
