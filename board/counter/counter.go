// Package counter counts distinct users.
//
// An approximate counter is one HyperLogLog, whose registers are dealt out over the shards. An exact one is a set,
// whose users are. So neither a counter's size nor its error depends on the number of shards.
package counter

import (
	"math"
	"math/bits"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/rungdb/rung/board"
)

const (
	registerBits = 14
	registers    = 1 << registerBits
	// maxRank is the most leading zeros that the rest of a hash can have.
	maxRank = 64 - registerBits
	// rankBits is how many low bits of a register update hold its value.
	rankBits = 6
	// bucketsPerSpan is how finely a counter's window slides.
	bucketsPerSpan = 60
	// usersPerEvent bounds how long readers wait for one event to be applied.
	usersPerEvent = 256
)

// SeenAt is the time that stands for a visit: its arrival on an online counter, or else its bucket's middle.
func SeenAt(rules *board.Counter, arrival int64) int64 {
	if rules.Online {
		return arrival
	}
	bucket := rules.Span / bucketsPerSpan
	if bucket == 0 {
		return 0
	}
	return arrival - arrival%bucket + bucket/2
}

// Since is the earliest time of a visit that still counts.
func Since(rules *board.Counter, now int64) int64 {
	if rules.Span == 0 {
		return math.MinInt64
	}
	return now - rules.Span + 1
}

// Deal sorts users by shard, into runs that each make one event.
func Deal(def *board.Definition, users []string, shards int) [][]*board.Visits {
	dealt := make([][]*board.Visits, shards)
	runOf := func(shard int) *board.Visits {
		runs := dealt[shard]
		if len(runs) == 0 || countUsers(runs[len(runs)-1]) == usersPerEvent {
			runs = append(runs, new(board.Visits))
			dealt[shard] = runs
		}
		return runs[len(runs)-1]
	}
	for _, user := range users {
		if !def.Counter.Exact && !def.Counter.Online {
			hash := xxh3.HashStringSeed(user, def.Incarnation)
			register := int(hash >> maxRank)
			rank := min(bits.LeadingZeros64(hash<<registerBits), maxRank) + 1
			run := runOf(register % shards)
			run.Registers = append(run.Registers, uint32(register/shards<<rankBits|rank))
		} else if number, isNumber := parseNumber(user); isNumber && !def.Counter.Online {
			shard, quotient := placeNumber(number, uint64(shards))
			run := runOf(shard)
			run.Numbers = append(run.Numbers, quotient)
		} else {
			run := runOf(board.ShardOf(user, shards))
			run.Hashes = append(run.Hashes, board.HashUser(def, user)...)
		}
	}
	return dealt
}

func countUsers(v *board.Visits) int {
	return len(v.Registers) + len(v.Numbers) + len(v.Hashes)/board.HashBytes
}

// parseNumber takes only the shortest way to write a number, as "7" and "07" are different users.
func parseNumber(user string) (uint64, bool) {
	number, err := strconv.ParseUint(user, 10, 64)
	return number, err == nil && (user[0] != '0' || user == "0")
}

// placeNumber divides, so that dense ids stay dense in each shard. A hash of the quotient then spreads the ids that
// share a factor with the number of shards.
func placeNumber(number, shards uint64) (shard int, quotient uint64) {
	quotient = number / shards
	rotation, _ := bits.Mul64(quotient*0x9e3779b97f4a7c15, shards)
	return int((number%shards + rotation) % shards), quotient
}

// Census is some shards' part of a counter's count.
type Census struct {
	// Users counts those who are kept exactly.
	Users uint64
	// Histogram counts the registers that have each value.
	Histogram [maxRank + 2]uint32
	// Visited says that the user who was looked for is among them.
	Visited bool
}

// Add joins other shards' part.
func (c *Census) Add(other Census) {
	c.Users += other.Users
	c.Visited = c.Visited || other.Visited
	for rank, count := range other.Histogram {
		c.Histogram[rank] += count
	}
}

// Count is the number of users in a census of all shards.
//
// For a HyperLogLog it uses the estimator of Otmar Ertl's "New cardinality estimation algorithms for HyperLogLog
// sketches", which needs no table of corrections. Its term for full registers is left out: they take 2^50 users.
func (c *Census) Count() uint64 {
	empty := float64(registers)
	for _, count := range c.Histogram[1:] {
		empty -= float64(count)
	}
	if empty == registers {
		return c.Users
	}
	var z float64
	for rank := maxRank; rank >= 1; rank-- {
		z = (z + float64(c.Histogram[rank])) / 2
	}
	z += registers * sigma(empty/registers)
	return uint64(math.Round(registers * registers / (2 * math.Ln2) / z))
}

// sigma is the function of that name in Ertl's paper.
func sigma(x float64) float64 {
	sum := x
	previous := -1.0
	for y := 1.0; sum != previous; y *= 2 {
		x *= x
		previous = sum
		sum += x * y
	}
	return sum
}
