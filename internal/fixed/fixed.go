// Package fixed converts between decimal text and 64-bit fixed-point scores, never through a float.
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

const maxText = 100

var (
	powers = [MaxDecimals + 1]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9}
	syntax = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?$`)
)

// Check refuses text that is not a decimal number.
func Check(text string) error {
	if _, _, ok := plain(text); ok || len(text) <= maxText && syntax.MatchString(text) {
		return nil
	}
	return problem.New(problem.InvalidRequest, "%.40q is not a decimal number of at most %d characters", text, maxText)
}

// Parse reads a score in units of 10^-decimals. It drops the noise of binary floating point, and
// refuses any other excess digit.
func Parse(text string, decimals int) (int64, error) {
	if digits, scale, ok := plain(text); ok && scale <= decimals {
		factor := int64(powers[decimals-scale])
		if limit := math.MaxInt64 / factor; -limit <= digits && digits <= limit {
			return digits * factor, nil
		}
	}
	exact, err := units(text, decimals)
	if err != nil {
		return 0, err
	}
	nearest := floor(new(big.Rat).Add(exact, big.NewRat(1, 2)))
	if !nearest.IsInt64() {
		return 0, problem.New(problem.Overflow, "%s is outside the board's range, %s", text, Range(decimals))
	}
	if !exact.IsInt() && !isNoise(text, exact, nearest, decimals) {
		return 0, problem.New(problem.ExcessDigits, "%s has more than the board's %d decimals", text, decimals)
	}
	return nearest.Int64(), nil
}

// Interval gives the scores from lo to hi, both included. An empty text is an open end. The ends
// need not be scores themselves; ok is false if no score lies between them.
func Interval(lo, hi string, decimals int) (least, most int64, ok bool, err error) {
	ends := [2]*big.Int{big.NewInt(math.MinInt64), big.NewInt(math.MaxInt64)}
	for i, text := range [2]string{lo, hi} {
		if text == "" {
			continue
		}
		if score, err := Parse(text, decimals); err == nil {
			ends[i].SetInt64(score)
			continue
		}
		exact, err := units(text, decimals)
		if err != nil {
			return 0, 0, false, err
		}
		end := floor(exact)
		if i == 0 && !exact.IsInt() {
			end.Add(end, big.NewInt(1))
		}
		if outward := 2*i - 1; end.Cmp(ends[i]) != outward {
			ends[i] = end
		}
	}
	return ends[0].Int64(), ends[1].Int64(), ends[0].Cmp(ends[1]) <= 0, nil
}

// Append writes a score without trailing zeros.
func Append(dst []byte, score int64, decimals int) []byte {
	size := uint64(score)
	if score < 0 {
		dst, size = append(dst, '-'), -size
	}
	unit := powers[decimals]
	dst = strconv.AppendUint(dst, size/unit, 10)
	fraction := size % unit
	if fraction == 0 {
		return dst
	}
	point := len(dst)
	dst = strconv.AppendUint(dst, unit+fraction, 10) // the leading 1 keeps the zeros after it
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

// plain reads the usual short form, such as -12.5, as digits × 10^-scale.
func plain(text string) (digits int64, scale int, ok bool) {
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
			point, scale = i, len(text)-i-1
		default:
			return 0, 0, false
		}
	}
	if negative {
		digits = -digits
	}
	return digits, scale, true
}

func units(text string, decimals int) (*big.Rat, error) {
	if err := Check(text); err != nil {
		return nil, err
	}
	r, _ := new(big.Rat).SetString(text)
	return r.Mul(r, new(big.Rat).SetUint64(powers[decimals])), nil
}

func floor(r *big.Rat) *big.Int { return new(big.Int).Div(r.Num(), r.Denom()) }

// isNoise tells 0.30000000000000004 from 0.3004. Noise fills a float's digits, and is tiny beside
// both the value (or 1, as it outlives cancellation) and the board's last decimal.
func isNoise(text string, exact *big.Rat, nearest *big.Int, decimals int) bool {
	mantissa, _, _ := strings.Cut(strings.ToLower(text), "e")
	significant := len(strings.Trim(strings.ReplaceAll(mantissa, ".", ""), "+-0"))
	off, _ := new(big.Rat).Sub(exact, new(big.Rat).SetInt(nearest)).Float64()
	size, _ := exact.Float64()
	return significant >= 14 && math.Abs(off) < 0.01 &&
		math.Abs(off) <= 1e-11*max(math.Abs(size), float64(powers[decimals]))
}
