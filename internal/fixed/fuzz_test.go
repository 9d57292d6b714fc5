package fixed

import (
	"math"
	"math/big"
	"strings"
	"testing"

	"github.com/rungdb/rung/internal/problem"
)

// reference reads a decimal number with math/big alone, in units of 10^-decimals.
func reference(t *testing.T, text string, decimals int) *big.Rat {
	t.Helper()
	number, ok := new(big.Rat).SetString(text)
	if !ok {
		t.Fatalf("%q is accepted, but is no number", text)
	}
	return number.Mul(number, new(big.Rat).SetFloat64(math.Pow10(decimals)))
}

func FuzzFormat(f *testing.F) {
	for _, score := range []int64{0, -1, 1050, math.MinInt64, math.MaxInt64} {
		f.Add(score, uint8(0))
		f.Add(score, uint8(MaxDecimals))
	}
	f.Fuzz(func(t *testing.T, score int64, choice uint8) {
		decimals := int(choice) % (MaxDecimals + 1)
		text := Format(score, decimals)
		if reference(t, text, decimals).Cmp(big.NewRat(score, 1)) != 0 {
			t.Fatalf("%d with %d decimals is written as %s", score, decimals, text)
		}
		if strings.Contains(text, ".") && strings.TrimRight(text, "0.") != text {
			t.Errorf("%s has a trailing zero or point", text)
		}
		if got, err := Parse(text, decimals); err != nil || got != score {
			t.Errorf("%s reads back as %d, %v; want %d", text, got, err, score)
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, text := range []string{
		"395.5", "-.05", "+010.e0", "1.5E-2", "999999999999999999", "-9223372036854775.808", "9223372036854775.8075",
		"0.30000000000000004", "0.3004", "1e999", "1e-999", "", ".", "-", "0x10", "1/2", "1_000",
	} {
		f.Add(text, uint8(3))
	}
	f.Fuzz(func(t *testing.T, text string, choice uint8) {
		decimals := int(choice) % (MaxDecimals + 1)
		score, err := Parse(text, decimals)
		if Check(text) != nil {
			if err == nil {
				t.Fatalf("Check refuses %q, and Parse reads it as %d", text, score)
			}
			return
		}
		exact := reference(t, text, decimals)
		switch {
		case exact.IsInt() && exact.Num().IsInt64():
			if err != nil || score != exact.Num().Int64() {
				t.Errorf("%s with %d decimals is read as %d, %v; want %v", text, decimals, score, err, exact.Num())
			}
		case err == nil:
			distance := new(big.Rat).Sub(exact, big.NewRat(score, 1))
			if distance.Abs(distance).Cmp(big.NewRat(1, 100)) >= 0 {
				t.Errorf("%s with %d decimals is rounded to %d, by more than noise", text, decimals, score)
			}
		default:
			code := problem.From(err).Code
			inRange := exact.Cmp(big.NewRat(math.MinInt64, 1)) >= 0 && exact.Cmp(big.NewRat(math.MaxInt64, 1)) <= 0
			if inRange && code != problem.ExcessDigits || exact.IsInt() && code != problem.Overflow {
				t.Errorf("%s with %d decimals is refused as %s", text, decimals, code)
			}
		}
	})
}

func FuzzInterval(f *testing.F) {
	f.Add("1.5", "3.5", int64(2))
	f.Add("-3.5", "-1.5", int64(-1))
	f.Add("", "1e30", int64(math.MaxInt64))
	f.Add("1e30", "", int64(math.MaxInt64))
	f.Add("3.0000000000000004", "3", int64(3))
	f.Fuzz(func(t *testing.T, lo, hi string, score int64) {
		least, most, ok, err := Interval(lo, hi, 0)
		if err != nil {
			return
		}
		// side is the sign of end - score. An end that Parse accepts stands for that score, without its noise.
		side := func(end string) int {
			if parsed, err := Parse(end, 0); err == nil {
				return big.NewInt(parsed).Cmp(big.NewInt(score))
			}
			return reference(t, end, 0).Cmp(big.NewRat(score, 1))
		}
		want := (lo == "" || side(lo) <= 0) && (hi == "" || side(hi) >= 0)
		if got := ok && least <= score && score <= most; got != want {
			t.Errorf("%d lies from %q to %q: got %t, want %t", score, lo, hi, got, want)
		}
	})
}
