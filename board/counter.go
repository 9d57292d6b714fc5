package board

import (
	"errors"
	"math"
	"math/bits"
	"slices"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/tidwall/btree"
	"github.com/zeebo/xxh3"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/ranking"
)

// A counter is one HyperLogLog whose registers are dealt out over the shards, or a set whose users
// are. So its size and its error do not depend on the shard count.

// CounterPrefix begins a counter's name in the catalog. No board's name has it.
const CounterPrefix = "/"

const (
	registerBits = 14
	registers    = 1 << registerBits
	rankBits     = 64 - registerBits
	// counterBuckets make up a window.
	counterBuckets = 60
	// visitsPerEvent bounds how long readers wait for one to be applied.
	visitsPerEvent = 256
	hashBytes      = 16
	// A bitmap's container takes containerBytes besides its numbers. One number can bring a new one.
	containerBytes = 220
	sketchBytes    = 200
)

type counter struct {
	rules *stored.Counter
	// buckets are by their middle. A number is only in the latest in which it came.
	buckets btree.Map[int64, *sketch]

	meter *ranking.Meter
	// bytes is what the meter has of the buckets. Of that, guessed is for changes since they were measured.
	bytes, guessed int
}

type sketch struct {
	registers []byte
	numbers   *roaring64.Bitmap
}

// seenAt is the time that stands for a visit.
func seenAt(rules *stored.Counter, arrival int64) int64 {
	if rules.Online {
		return arrival
	} else if bucket := rules.Span / counterBuckets; bucket > 0 {
		return arrival - arrival%bucket + bucket/2
	}
	return 0
}

// Deal sorts users into shards, in runs that each make an event.
func Deal(def *Definition, users []string, shards int) map[int][]*stored.Visits {
	dealt, rules := map[int][]*stored.Visits{}, def.Counter
	room := func(shard int) *stored.Visits {
		list := dealt[shard]
		if n := len(list); n == 0 || len(list[n-1].Registers)+len(list[n-1].Numbers)+len(list[n-1].Hashes)/hashBytes == visitsPerEvent {
			list = append(list, new(stored.Visits))
			dealt[shard] = list
		}
		return list[len(list)-1]
	}
	for _, user := range users {
		if !rules.Exact && !rules.Online {
			hash := xxh3.HashStringSeed(user, def.Incarnation)
			register, rank := int(hash>>rankBits), min(bits.LeadingZeros64(hash<<registerBits), rankBits)+1
			v := room(register % shards)
			v.Registers = append(v.Registers, uint32(register/shards<<6|rank))
		} else if n, err := strconv.ParseUint(user, 10, 64); err == nil && !rules.Online && (user[0] != '0' || user == "0") {
			// Dividing keeps dense ids dense in each shard, and the hash spreads those that share a factor.
			quotient := n / uint64(shards)
			turn, _ := bits.Mul64(quotient*0x9e3779b97f4a7c15, uint64(shards))
			v := room(int((n%uint64(shards) + turn) % uint64(shards)))
			v.Numbers = append(v.Numbers, quotient)
		} else {
			v := room(ShardOf(user, shards))
			v.Hashes = append(v.Hashes, HashUser(def, user)...)
		}
	}
	return dealt
}

// visit journals only what changes the counter, which for a HyperLogLog soon is next to nothing.
func (d *Draft) visit(def *Definition, e *stored.Event) *stored.Record {
	b, at, news := d.state.boards[def.Incarnation], seenAt(def.Counter, e.Arrival), new(stored.Visits)
	held := new(sketch)
	if b != nil {
		if s, ok := b.more.counter.buckets.Get(at); ok {
			held = s
		}
	}
	for _, r := range e.Visits.Registers {
		if i := int(r >> 6); i >= len(held.registers) || held.registers[i] < byte(r&63) {
			news.Registers = append(news.Registers, r)
		}
	}
	for _, n := range e.Visits.Numbers {
		if held.numbers == nil || !held.numbers.Contains(n) {
			news.Numbers = append(news.Numbers, n)
		}
	}
	growth := len(news.Numbers) * containerBytes
	if len(held.registers) == 0 && len(news.Registers) > 0 {
		growth += sketchBytes
	}
	for hash := range slices.Chunk(e.Visits.Hashes, hashBytes) {
		if it, ok := b.find(seenKey).get(string(hash)); !ok || it.Score < at {
			news.Hashes = append(news.Hashes, hash...)
			if !ok {
				growth += entryBytes
			}
		}
	}
	if growth > 0 {
		if refusal := d.Room.Take(growth); refusal != nil {
			return &stored.Record{Outcome: stored.Outcome_OUTCOME_REFUSED, Refusal: stored.RefusalOf(refusal)}
		}
	}
	size := 4*len(news.Registers) + 10*len(news.Numbers) + len(news.Hashes)
	if size == 0 {
		return &stored.Record{Outcome: stored.Outcome_OUTCOME_UNCHANGED}
	} else if t := b.find(seenKey); t != nil && t.visible.Full() {
		return &stored.Record{Outcome: stored.Outcome_OUTCOME_REFUSED, Refusal: stored.RefusalOf(errTableFull)}
	}
	d.Use(def)
	d.bytes += size
	return d.add(&stored.Record{Event: &stored.Event{Board: e.Board, Op: e.Op, Arrival: e.Arrival, Visits: news}, Outcome: stored.Outcome_OUTCOME_APPLIED})
}

func (c *counter) bucket(at int64) *sketch {
	s, ok := c.buckets.Get(at)
	if !ok {
		s = &sketch{numbers: roaring64.New()}
		c.buckets.Set(at, s)
	}
	return s
}

func (c *counter) dropThrough(last int64) {
	for {
		at, _, ok := c.buckets.Min()
		if !ok || at > last {
			break
		}
		c.buckets.PopMin()
	}
	c.measure()
}

// guess counts the most that a change can have added. Measuring takes time in proportion to the
// counter's size, so it is done only when the guesses have come to a part of that.
func (c *counter) guess(bytes int) {
	c.meter.Add(bytes)
	c.bytes += bytes
	c.guessed += bytes
	if c.guessed > c.bytes/8 {
		c.measure()
	}
}

func (c *counter) measure() {
	bytes := 0
	c.buckets.Scan(func(_ int64, s *sketch) bool {
		stats := s.numbers.Stats()
		numbers := stats.ArrayContainerBytes*5/4 + stats.BitmapContainerBytes + stats.RunContainerBytes
		bytes += sketchBytes + cap(s.registers) + int(stats.Containers)*containerBytes + int(numbers)
		return true
	})
	c.meter.Add(bytes - c.bytes)
	c.bytes, c.guessed = bytes, 0
}

func (s *State) visit(b *shardBoard, e *stored.Event) {
	c, at := b.more.counter, seenAt(b.more.counter.rules, e.Arrival)
	for hash := range slices.Chunk(e.Visits.Hashes, hashBytes) {
		if it, ok := b.find(seenKey).get(string(hash)); !ok || it.Score < at {
			s.stamp(b, seenKey, hash, at)
		}
	}
	if len(e.Visits.Registers)+len(e.Visits.Numbers) == 0 {
		return
	}
	to := c.bucket(at)
	hadRegisters := cap(to.registers)
	for _, r := range e.Visits.Registers {
		i := int(r >> 6)
		if i >= len(to.registers) { // a shard does not know how many it has
			to.registers = append(to.registers, make([]byte, 1<<bits.Len(uint(i))-len(to.registers))...)
		}
		to.registers[i] = max(to.registers[i], byte(r&63))
	}
	for _, n := range e.Visits.Numbers {
		later := false
		c.buckets.Reverse(func(other int64, s *sketch) bool {
			if other >= at {
				later = s.numbers.Contains(n)
				return !later
			}
			return !s.numbers.CheckedRemove(n)
		})
		if !later {
			to.numbers.Add(n)
		}
	}
	c.guess(cap(to.registers) - hadRegisters + len(e.Visits.Numbers)*containerBytes)
}

// census counts the shard's part of a counter at a time, and looks for a visitor if one is given.
func (s *State) census(def *Definition, now int64, visitor *stored.Visits, into *wire.Census) {
	b, since := s.board(def.Incarnation), int64(math.MinInt64)
	if b == nil {
		return
	} else if def.Counter.Span > 0 {
		since = now - def.Counter.Span + 1
	}
	if t := b.find(seenKey); t != nil {
		it, ok := t.visible.Get(string(visitor.GetHashes()))
		into.Users += uint64(t.visible.Len() - ranking.Group{&t.visible}.Ahead(firstWith(since)))
		into.Visited = into.Visited || ok && it.Score >= since
	}
	var union []byte
	b.more.counter.buckets.Ascend(since, func(_ int64, s *sketch) bool {
		union = append(union, make([]byte, max(len(s.registers)-len(union), 0))...)
		for i, rank := range s.registers {
			union[i] = max(union[i], rank)
		}
		into.Users += s.numbers.GetCardinality()
		into.Visited = into.Visited || slices.ContainsFunc(visitor.GetNumbers(), s.numbers.Contains)
		return true
	})
	for _, rank := range union {
		into.Histogram[rank]++
	}
}

// Count joins the censuses of all shards.
func Count(def *Definition, censuses []*wire.Census) (count uint64, visited bool) {
	histogram := [rankBits + 2]float64{registers}
	for _, c := range censuses {
		count, visited = count+c.Users, visited || c.Visited
		for rank, n := range c.Histogram[1:] {
			histogram[rank+1], histogram[0] = histogram[rank+1]+float64(n), histogram[0]-float64(n)
		}
	}
	if def.Counter.Exact || def.Counter.Online || histogram[0] == registers {
		return count, visited
	}
	// The estimator of Otmar Ertl's "New cardinality estimation algorithms for HyperLogLog sketches",
	// which needs no table of corrections. Its term for full registers is left out: they take 2^50 users.
	var z float64
	for rank := rankBits; rank >= 1; rank-- {
		z = (z + histogram[rank]) / 2
	}
	x := histogram[0] / registers
	sigma := x
	for y, last := 1.0, -1.0; sigma != last; y *= 2 {
		x *= x
		last, sigma = sigma, sigma+x*y
	}
	return uint64(math.Round(registers * registers / (2 * math.Ln2) / (z + registers*sigma))), false
}

// sketches copies a counter's buckets for a snapshot.
func (c *counter) sketches() (times []int64, copies []*sketch) {
	c.buckets.Scan(func(at int64, s *sketch) bool {
		times, copies = append(times, at), append(copies, &sketch{slices.Clone(s.registers), s.numbers.Clone()})
		return true
	})
	return times, copies
}

// save builds each part's bitmap afresh, so that its bytes do not depend on how the set came about.
func (s *sketch) save(board Incarnation, at int64, w *sectionWriter) {
	const numbersPerPart = partBytes / 24 // the most that one can take
	part, numbers := &stored.Sketch{Board: board, Time: at, Registers: s.registers}, make([]uint64, numbersPerPart)
	for all := s.numbers.ManyIterator(); w.err == nil; part.Registers = nil {
		n := all.NextMany(numbers)
		some := roaring64.BitmapOf(numbers[:n]...)
		some.RunOptimize()
		if part.Numbers, w.err = some.ToBytes(); !w.add(&stored.Part{Kind: &stored.Part_Sketch{Sketch: part}}) || n < len(numbers) {
			return
		}
	}
}

func (s *State) loadSketch(part *stored.Sketch) error {
	b, some := s.boards[part.Board], roaring64.New()
	if b == nil || b.more == nil || b.more.counter == nil {
		return errors.New("a counter's bucket comes before its definition")
	}
	to := b.more.counter.bucket(part.Time)
	to.registers = append(to.registers, part.Registers...)
	err := some.UnmarshalBinary(part.Numbers)
	to.numbers.Or(some)
	b.more.counter.guess(len(part.Registers) + int(some.GetCardinality())*containerBytes)
	s.reschedule(part.Board, b)
	return err
}
