package ranking

import "math/bits"

// fenwick holds the branches' entry counts as a binary indexed tree.
type fenwick []int32

// build turns plain counts into the tree, in place.
func (f fenwick) build() {
	for i := range f {
		if parent := i | (i + 1); parent < len(f) {
			f[parent] += f[i]
		}
	}
}

func (f fenwick) add(i int, by int32) {
	for ; i < len(f); i |= i + 1 {
		f[i] += by
	}
}

// before sums the counts of the first n branches.
func (f fenwick) before(n int) int {
	var sum int32
	for ; n > 0; n &= n - 1 {
		sum += f[n-1]
	}
	return int(sum)
}

// locate finds the branch that holds entry number pos, and the entry's number within it.
func (f fenwick) locate(pos int) (ordinal, within int) {
	for step := 1 << bits.Len(uint(len(f))); step > 0; step >>= 1 {
		if next := ordinal + step; next <= len(f) && int(f[next-1]) <= pos {
			ordinal = next
			pos -= int(f[next-1])
		}
	}
	return ordinal, pos
}
