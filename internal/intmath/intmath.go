// Package intmath has the integer arithmetic that package math/bits lacks.
package intmath

import (
	"math"
	"math/bits"
)

// FloorDiv divides by a positive number, and rounds toward negative infinity.
func FloorDiv(a, b int64) int64 { return (a - (a%b+b)%b) / b }

// Int128 is a signed integer of 128 bits.
type Int128 struct {
	high int64
	low  uint64
}

// Widen converts an int64.
func Widen(n int64) Int128 { return Int128{high: n >> 63, low: uint64(n)} }

// Multiply returns the exact product.
func Multiply(a, b int64) Int128 {
	high, low := bits.Mul64(uint64(a), uint64(b))
	// The unsigned product is too great by 2^64 times each factor whose partner is negative.
	return Int128{high: int64(high) - (a>>63)&b - (b>>63)&a, low: low}
}

// Plus returns the sum.
func (n Int128) Plus(other Int128) Int128 {
	low, carry := bits.Add64(n.low, other.low, 0)
	return Int128{high: n.high + other.high + int64(carry), low: low}
}

// Halves returns the number's high and low 64 bits.
func (n Int128) Halves() (high int64, low uint64) { return n.high, n.low }

// FromHalves undoes Halves.
func FromHalves(high int64, low uint64) Int128 { return Int128{high: high, low: low} }

// DivMod is FloorDiv with its remainder. Only the low 64 bits of the quotient are returned.
func (n Int128) DivMod(divisor int64) (quotient, remainder int64) {
	high := (n.high%divisor + divisor) % divisor
	q, r := bits.Div64(uint64(high), n.low, uint64(divisor))
	return int64(q), int64(r)
}

// Clamp returns the nearest int64.
func (n Int128) Clamp() int64 {
	switch {
	case n.high == int64(n.low)>>63:
		return int64(n.low)
	case n.high < 0:
		return math.MinInt64
	}
	return math.MaxInt64
}
