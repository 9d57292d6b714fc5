// Package fixed converts between decimal text and 64-bit fixed-point scores, never through a float.
// A score is an int64 that counts units of 10^-decimals, where decimals belongs to the board.
package fixed

import (
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"github.com/rungdb/rung/internal/problem"
)

// MaxDecimals is the most fraction digits that a board may have.
const MaxDecimals = 9

const maxTextBytes = 100

var (
	powersOfTen = [MaxDecimals + 1]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9}
	syntax      = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?$`)
)

// Check refuses text that is not a decimal number.
func Check(text string) error {
	if _, _, ok := parseShort(text); ok || len(text) <= maxTextBytes && syntax.MatchString(text) {
		return nil
	}
	return problem.New(problem.InvalidRequest, "%.40q is not a decimal number of at most %d characters",
		text, maxTextBytes)
}

// Parse reads a score in units of 10^-decimals. It drops the noise of binary floating point, and
// refuses any other excess digit.
func Parse(text string, decimals int) (int64, error) {
	if digits, scale, ok := parseShort(text); ok && scale <= decimals {
		factor := int64(powersOfTen[decimals-scale])
		if limit := math.MaxInt64 / factor; -limit <= digits && digits <= limit {
			return digits * factor, nil
		}
	}
	exact, err := exactUnits(text, decimals)
	if err != nil {
		return 0, err
	}
	nearest := floor(new(big.Rat).Add(exact, big.NewRat(1, 2)))
	if !nearest.IsInt64() {
		return 0, problem.New(problem.Overflow, "%s is outside the board's range, %s", text, Range(decimals))
	}
	if !exact.IsInt() && !isFloatNoise(text, exact, nearest, decimals) {
		return 0, problem.New(problem.ExcessDigits, "%s has more than the board's %d decimals", text, decimals)
	}
	return nearest.Int64(), nil
}

// Round is like Parse, but rounds excess digits, half to even.
func Round(text string, decimals int) (int64, error) {
	if score, err := Parse(text, decimals); err == nil {
		return score, nil
	}
	exact, err := exactUnits(text, decimals)
	if err != nil {
		return 0, err
	}
	raised := new(big.Rat).Add(exact, big.NewRat(1, 2))
	nearest := floor(raised)
	if isHalf := raised.IsInt(); isHalf && nearest.Bit(0) == 1 {
		nearest.Sub(nearest, big.NewInt(1))
	}
	if !nearest.IsInt64() {
		return 0, problem.New(problem.Overflow, "%s is outside the board's range, %s", text, Range(decimals))
	}
	return nearest.Int64(), nil
}

// AddDecimals returns a score in the units of a board that has some more decimals. It reports false if the score
// does not fit.
func AddDecimals(score int64, added int) (_ int64, fits bool) {
	factor := int64(powersOfTen[added])
	return score * factor, math.MinInt64/factor <= score && score <= math.MaxInt64/factor
}

// RemoveDecimals undoes AddDecimals. It reports false if digits would be lost.
func RemoveDecimals(score int64, removed int) (_ int64, exact bool) {
	factor := int64(powersOfTen[removed])
	return score / factor, score%factor == 0
}

// Interval returns the least and the greatest score from lo to hi, both included. An empty text is an open end.
// The ends need not be scores themselves. ok is false if no score lies between them.
func Interval(lo, hi string, decimals int) (least, most int64, ok bool, err error) {
	lower := big.NewInt(math.MinInt64)
	if lo != "" {
		end, err := roundEnd(lo, decimals, ceil)
		if err != nil {
			return 0, 0, false, err
		}
		if end.Cmp(lower) > 0 {
			lower = end
		}
	}
	upper := big.NewInt(math.MaxInt64)
	if hi != "" {
		end, err := roundEnd(hi, decimals, floor)
		if err != nil {
			return 0, 0, false, err
		}
		if end.Cmp(upper) < 0 {
			upper = end
		}
	}
	return lower.Int64(), upper.Int64(), lower.Cmp(upper) <= 0, nil
}

// roundEnd returns an end of an interval in whole units. It rounds only what Parse does not take for a score.
func roundEnd(text string, decimals int, round func(*big.Rat) *big.Int) (*big.Int, error) {
	if score, err := Parse(text, decimals); err == nil {
		return big.NewInt(score), nil
	}
	exact, err := exactUnits(text, decimals)
	if err != nil {
		return nil, err
	}
	return round(exact), nil
}

// Append writes a score without trailing zeros.
func Append(dst []byte, score int64, decimals int) []byte {
	magnitude := uint64(score)
	if score < 0 {
		dst = append(dst, '-')
		magnitude = -magnitude
	}
	unit := powersOfTen[decimals]
	dst = strconv.AppendUint(dst, magnitude/unit, 10)
	fraction := magnitude % unit
	if fraction == 0 {
		return dst
	}
	point := len(dst)
	dst = strconv.AppendUint(dst, unit+fraction, 10) // The leading 1 keeps the fraction's leading zeros.
	dst[point] = '.'
	for dst[len(dst)-1] == '0' {
		dst = dst[:len(dst)-1]
	}
	return dst
}

// Format is Append to a new string.
func Format(score int64, decimals int) string { return string(Append(nil, score, decimals)) }

// Range describes the scores that a board can hold.
func Range(decimals int) string {
	return Format(math.MinInt64, decimals) + " to " + Format(math.MaxInt64, decimals)
}

// IsShortInteger is a quick test for the usual score, which reads the same in every notation.
func IsShortInteger(text string) bool {
	_, _, ok := parseShort(text)
	return ok && !strings.Contains(text, ".")
}

// parseShort reads the usual short form, such as -12.5, as digits × 10^-scale.
func parseShort(text string) (digits int64, scale int, ok bool) {
	text, negative := strings.CutPrefix(text, "-")
	if text == "" || text == "." || len(text) > 18 {
		return 0, 0, false
	}
	point := -1
	for i := range len(text) {
		switch c := text[i]; {
		case '0' <= c && c <= '9':
			digits = digits*10 + int64(c-'0')
		case c == '.' && point < 0:
			point = i
			scale = len(text) - i - 1
		default:
			return 0, 0, false
		}
	}
	if negative {
		digits = -digits
	}
	return digits, scale, true
}

// exactUnits returns the number that text spells, in units of 10^-decimals.
func exactUnits(text string, decimals int) (*big.Rat, error) {
	if err := Check(text); err != nil {
		return nil, err
	}
	r, _ := new(big.Rat).SetString(text)
	return r.Mul(r, new(big.Rat).SetUint64(powersOfTen[decimals])), nil
}

func floor(r *big.Rat) *big.Int { return new(big.Int).Div(r.Num(), r.Denom()) }

func ceil(r *big.Rat) *big.Int {
	negated := floor(new(big.Rat).Neg(r))
	return negated.Neg(negated)
}

// isFloatNoise tells 0.30000000000000004 from 0.3004. A number with noise uses nearly all of a float's digits, and its
// distance from the nearest score is tiny compared with both the board's last decimal and the number itself. Numbers
// below 1 count as 1 here, because a subtraction leaves the noise of its larger operands in a small result.
func isFloatNoise(text string, exact *big.Rat, nearest *big.Int, decimals int) bool {
	mantissa, _, _ := strings.Cut(strings.ToLower(text), "e")
	significant := len(strings.Trim(strings.ReplaceAll(mantissa, ".", ""), "+-0"))
	distance, _ := new(big.Rat).Sub(exact, new(big.Rat).SetInt(nearest)).Float64()
	magnitude, _ := exact.Float64()
	return significant >= 14 && math.Abs(distance) < 0.01 &&
		math.Abs(distance) <= 1e-11*max(math.Abs(magnitude), float64(powersOfTen[decimals]))
}
