package counter

import (
	"math/bits"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/tidwall/btree"

	"github.com/rungdb/rung/board"
)

const (
	// containerBytes is what a bitmap's container takes besides its numbers. One number can bring a new container.
	containerBytes = 220
	bucketBytes    = 200
)

// Meter counts memory.
type Meter interface{ Add(bytes int) }

// Buckets is one shard's registers and numeric ids of a counter, by the time at which they were seen. A number is
// only in the latest bucket in which it came. Hashed users are not here: the shard keeps those in a table.
type Buckets struct {
	byTime btree.Map[int64, *Bucket]
	meter  Meter
	// bytes is what the meter has been told. Of that, guessed is for the changes since the buckets were measured.
	bytes, guessed int
}

// Bucket holds the users who were seen at one time.
type Bucket struct {
	Time      int64
	Registers []byte
	Numbers   *roaring64.Bitmap
}

// NewBuckets counts its memory in a meter.
func NewBuckets(meter Meter) *Buckets { return &Buckets{meter: meter} }

// Oldest is the time of the first bucket, or board.Never.
func (b *Buckets) Oldest() int64 {
	if at, _, ok := b.byTime.Min(); ok {
		return at
	}
	return board.Never
}

// Unseen returns those registers and numbers that would change a bucket, and the most memory that they would add.
// b may be nil.
func (b *Buckets) Unseen(at int64, visits *board.Visits) (unseen board.Visits, bytes int) {
	held := new(Bucket)
	if b != nil {
		if bucket, ok := b.byTime.Get(at); ok {
			held = bucket
		}
	}
	for _, update := range visits.Registers {
		if register, rank := splitUpdate(update); register >= len(held.Registers) || held.Registers[register] < rank {
			unseen.Registers = append(unseen.Registers, update)
		}
	}
	for _, number := range visits.Numbers {
		if held.Numbers == nil || !held.Numbers.Contains(number) {
			unseen.Numbers = append(unseen.Numbers, number)
		}
	}
	bytes = len(unseen.Numbers) * containerBytes
	if len(held.Registers) == 0 && len(unseen.Registers) > 0 {
		bytes += bucketBytes
	}
	return unseen, bytes
}

func splitUpdate(update uint32) (register int, rank byte) {
	return int(update >> rankBits), byte(update & (1<<rankBits - 1))
}

// Add takes the registers and numbers of some visits.
func (b *Buckets) Add(at int64, visits *board.Visits) {
	if len(visits.Registers)+len(visits.Numbers) == 0 {
		return
	}
	bucket := b.bucketAt(at)
	capacity := cap(bucket.Registers)
	for _, update := range visits.Registers {
		register, rank := splitUpdate(update)
		// A shard does not know how many registers are its own, so the list grows as they appear.
		bucket.Registers = extend(bucket.Registers, 1<<bits.Len(uint(register)))
		bucket.Registers[register] = max(bucket.Registers[register], rank)
	}
	for _, number := range visits.Numbers {
		if b.removeEarlier(number, at) {
			bucket.Numbers.Add(number)
		}
	}
	b.guess(cap(bucket.Registers) - capacity + len(visits.Numbers)*containerBytes)
}

func extend(registers []byte, length int) []byte {
	return append(registers, make([]byte, max(length-len(registers), 0))...)
}

// removeEarlier takes a number out of the buckets before a time. It reports false if the number has been seen since.
func (b *Buckets) removeEarlier(number uint64, at int64) bool {
	seenSince := false
	b.byTime.Reverse(func(_ int64, bucket *Bucket) bool {
		if bucket.Time < at {
			return !bucket.Numbers.CheckedRemove(number)
		}
		seenSince = bucket.Numbers.Contains(number)
		return !seenSince
	})
	return !seenSince
}

func (b *Buckets) bucketAt(at int64) *Bucket {
	bucket, ok := b.byTime.Get(at)
	if !ok {
		bucket = &Bucket{Time: at, Numbers: roaring64.New()}
		b.byTime.Set(at, bucket)
	}
	return bucket
}

// DropThrough removes the buckets up to and including a time.
func (b *Buckets) DropThrough(last int64) {
	for b.byTime.Len() > 0 && b.Oldest() <= last {
		b.byTime.PopMin()
	}
	b.measure()
}

// Count adds the buckets from a time on to a census, and looks for some numbers in them.
func (b *Buckets) Count(since int64, wanted []uint64, census *Census) {
	var union []byte
	b.byTime.Ascend(since, func(_ int64, bucket *Bucket) bool {
		union = extend(union, len(bucket.Registers))
		for register, rank := range bucket.Registers {
			union[register] = max(union[register], rank)
		}
		census.Users += bucket.Numbers.GetCardinality()
		census.Visited = census.Visited || slices.ContainsFunc(wanted, bucket.Numbers.Contains)
		return true
	})
	for _, rank := range union {
		census.Histogram[rank]++
	}
}

// Copy returns the buckets in order, sharing nothing with them.
func (b *Buckets) Copy() (copies []Bucket) {
	b.byTime.Scan(func(at int64, bucket *Bucket) bool {
		copies = append(copies, Bucket{at, slices.Clone(bucket.Registers), bucket.Numbers.Clone()})
		return true
	})
	return copies
}

// Load adds a piece of a bucket from a checkpoint.
func (b *Buckets) Load(piece Bucket) {
	bucket := b.bucketAt(piece.Time)
	bucket.Registers = append(bucket.Registers, piece.Registers...)
	bucket.Numbers.Or(piece.Numbers)
	b.guess(len(piece.Registers) + int(piece.Numbers.GetCardinality())*containerBytes)
}

// guess counts the most that a change can have added. Measuring takes time in proportion to the counter's size, so
// it waits until the guesses have come to an eighth of that.
func (b *Buckets) guess(bytes int) {
	b.meter.Add(bytes)
	b.bytes += bytes
	b.guessed += bytes
	if b.guessed > b.bytes/8 {
		b.measure()
	}
}

func (b *Buckets) measure() {
	bytes := 0
	b.byTime.Scan(func(_ int64, bucket *Bucket) bool {
		stats := bucket.Numbers.Stats()
		numbers := stats.ArrayContainerBytes*5/4 + stats.BitmapContainerBytes + stats.RunContainerBytes
		bytes += bucketBytes + cap(bucket.Registers) + int(stats.Containers)*containerBytes + int(numbers)
		return true
	})
	b.meter.Add(bytes - b.bytes)
	b.bytes = bytes
	b.guessed = 0
}
