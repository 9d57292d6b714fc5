package ranking

import (
	"math"
	"math/bits"
)

// point is a key's score and tie time. Their sign bits are inverted, so the pair orders as one unsigned number.
type point struct{ score, tie uint64 }

const signBit = 1 << 63

var lastPoint = point{math.MaxUint64, math.MaxUint64}

func (k *Key) point() point { return point{uint64(k.Score) ^ signBit, uint64(k.Tie) ^ signBit} }

func (p point) signed() (score, tie int64) { return int64(p.score ^ signBit), int64(p.tie ^ signBit) }

// below is 1 if p comes before q, and otherwise 0. It does not branch.
func (p point) below(q point) int {
	_, borrow := bits.Sub64(p.tie, q.tie, 0)
	_, borrow = bits.Sub64(p.score, q.score, borrow)
	return int(borrow)
}

// A code is cut into a head of headBits, and a rest of whole bytes.
const (
	headBits  = 32
	headBytes = headBits / 8
)

// code is a point within a frame: its distance from the frame's score, followed by that from the frame's tie time.
// Codes order as their points do.
type code struct{ high, low uint64 }

// frame is the scores and tie times that a leaf can hold. Neighbours in the order have close scores, and tie times span
// years at most, so a code needs about 9 bytes where a point has 16.
type frame struct {
	least point
	widths
}

// widths add up to headBits and some whole bytes.
type widths struct{ scoreBits, tieBits uint8 }

// frameAround has room beyond both corners, so that few new entries fall outside.
func frameAround(least, most point) frame {
	scoreBits := min(bits.Len64(most.score-least.score)+1, 64)
	tieBits := min(bits.Len64(most.tie-least.tie)+1, 64)
	total := max((scoreBits+tieBits+7)&^7, headBits)
	tieBits = min(total-scoreBits, 64)
	scoreBits = total - tieBits
	return frame{
		least:  point{centre(least.score, most.score, scoreBits), centre(least.tie, most.tie, tieBits)},
		widths: widths{uint8(scoreBits), uint8(tieBits)},
	}
}

// centre returns the start of a range of some width that has least and most in its middle, or as near as they can be.
func centre(least, most uint64, width int) uint64 {
	size := mask(uint8(width))
	slack := (size - (most - least)) / 2
	return min(least-min(slack, least), math.MaxUint64-size)
}

func mask(width uint8) uint64 { return 1<<width - 1 }

func (w widths) restBits() uint8 { return w.scoreBits + w.tieBits - headBits }

func (f frame) holds(p point) bool {
	return p.score-f.least.score <= mask(f.scoreBits) && p.tie-f.least.tie <= mask(f.tieBits)
}

// encode gives a point outside the frame the nearest code, so a later point never has a lesser one.
func (f frame) encode(p point) code {
	score := p.score - f.least.score
	tie := min(max(p.tie, f.least.tie)-f.least.tie, mask(f.tieBits))
	if p.score < f.least.score {
		return code{}
	}
	if score > mask(f.scoreBits) {
		score, tie = mask(f.scoreBits), mask(f.tieBits)
	}
	return code{high: score >> (64 - f.tieBits), low: score<<f.tieBits | tie}
}

func (f frame) decode(c code) point {
	score := c.high<<(64-f.tieBits) | c.low>>f.tieBits
	return point{f.least.score + score, f.least.tie + c.low&mask(f.tieBits)}
}

func (w widths) head(c code) uint32 {
	rest := w.restBits()
	if rest > 64 {
		return uint32(c.high >> (rest - 64))
	}
	return uint32(c.high<<(64-rest) | c.low>>rest)
}

// join puts a head before a rest, whose bits beyond restBits are ignored.
func (w widths) join(head uint32, rest code) code {
	width := w.restBits()
	if width > 64 {
		return code{high: uint64(head)<<(width-64) | rest.high&mask(width-64), low: rest.low}
	}
	return code{high: uint64(head) >> (64 - width), low: uint64(head)<<width | rest.low&mask(width)}
}
