package board

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash"
	"iter"
	"slices"
	"sort"
	"strconv"

	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/stored"
)

// ErasedSlots are the places of a sealed table's erased members. Those are gone from its index, as ids
// break ties there and nothing could stand in for one; reads put the places back by rank.
type ErasedSlots []*stored.ErasedSlot

// Sort must come before the other methods.
func (g ErasedSlots) Sort() {
	slices.SortFunc(g, func(a, b *stored.ErasedSlot) int { return cmp.Compare(a.Rank, b.Rank) })
}

// Among counts the erased slots among the first n places.
func (g ErasedSlots) Among(n int) int {
	count, _ := slices.BinarySearchFunc(g, uint64(n)+1, func(g *stored.ErasedSlot, rank uint64) int { return cmp.Compare(g.Rank, rank) })
	return count
}

// Lift turns an entry's ranks among the living into those of the standings. A rank of 0 stays.
func (g ErasedSlots) Lift(def *Definition, e *Entry) {
	dir := directionOf(def)
	if living := e.Ranks[Ordinal]; living > 0 {
		e.Ranks[Ordinal] += sort.Search(len(g), func(i int) bool { return int(g[i].Rank)-i > living })
	}
	if e.Ranks[Competition] > 0 {
		e.Ranks[Competition] += sort.Search(len(g), func(i int) bool { return dir.score(g[i].Standing.Score) >= dir.score(e.Score) })
	}
}

// Weave yields the standings after an offset, given the living entries from there on.
func (g ErasedSlots) Weave(def *Definition, offset int, living iter.Seq[Entry]) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		rest := g[g.Among(offset):]
		erasedSlotsFirst := func() bool {
			for ; len(rest) > 0 && int(rest[0].Rank) == offset+1; rest, offset = rest[1:], offset+1 {
				at := rest[0]
				if !yield(Entry{Score: at.Standing.Score, Tie: at.Standing.Tie, Token: at.Token, Ranks: [2]int{int(at.Rank), int(at.Competition)}}) {
					return false
				}
			}
			return true
		}
		for e := range living {
			if g.Lift(def, &e); !erasedSlotsFirst() || !yield(e) {
				return
			}
			offset++
		}
		erasedSlotsFirst()
	}
}

// TokenKey is what a table's tokens are made with.
func (t Table) TokenKey() []byte {
	if t.Global {
		return t.Def.Sharing.GetKey()
	}
	return t.Def.Key
}

// Checksum sums up standings so that erasing a member leaves it valid. It is the SHA-256 of a line
// "rank,score,token" for each entry.
type Checksum struct {
	Count int

	table    Table
	mac, sum hash.Hash
	room     []byte
}

// NewChecksum takes the key of the tokens.
func NewChecksum(t Table, key []byte) *Checksum {
	return &Checksum{table: t, mac: hmac.New(sha256.New, key), sum: sha256.New()}
}

// Token stands for a member in one period. It is never 0.
func (c *Checksum) Token(member string) uint64 {
	c.mac.Reset()
	c.room = append(binary.BigEndian.AppendUint64(c.room[:0], uint64(c.table.Period)), member...)
	c.mac.Write(c.room)
	return binary.BigEndian.Uint64(c.mac.Sum(c.room[:0])) | 1
}

// Add takes the next entry, and gives it its token. An erased one has kept its own.
func (c *Checksum) Add(e *Entry) {
	if c.Count++; e.Member != "" {
		e.Token = c.Token(e.Member)
	}
	line := append(strconv.AppendInt(c.room[:0], int64(e.Ranks[Ordinal]), 10), ',')
	line = append(fixed.Append(line, e.Score, int(c.table.Def.Decimals)), ',')
	c.room = append(AppendToken(line, e.Token), '\n')
	c.sum.Write(c.room)
}

// Sum covers the entries so far.
func (c *Checksum) Sum() []byte { return c.sum.Sum(nil) }

// AppendToken writes 16 hexadecimal digits.
func AppendToken(dst []byte, token uint64) []byte {
	var b [8]byte
	binary.BigEndian.PutUint64(b[:], token)
	return hex.AppendEncode(dst, b[:])
}
