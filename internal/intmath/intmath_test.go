package intmath

import (
	"math"
	"math/big"
	"testing"
)

func FuzzInt128AgreesWithBigInt(f *testing.F) {
	for _, a := range []int64{0, 1, -1, 999_999, math.MinInt64, math.MaxInt64} {
		f.Add(a, int64(-3), int64(math.MaxInt64))
		f.Add(a, a, int64(-1))
	}
	f.Fuzz(func(t *testing.T, a, b, c int64) {
		const divisor = 1_000_000
		got := Multiply(a, b).Plus(Widen(c))
		want := new(big.Int).Mul(big.NewInt(a), big.NewInt(b))
		want.Add(want, big.NewInt(c))
		if clamped := got.Clamp(); want.IsInt64() && clamped != want.Int64() || (clamped < 0) != (want.Sign() < 0) {
			t.Errorf("%v is clamped to %d", want, clamped)
		}
		quotient, remainder := got.DivMod(divisor)
		wantQuotient, wantRemainder := new(big.Int).DivMod(want, big.NewInt(divisor), new(big.Int))
		if remainder != wantRemainder.Int64() || wantQuotient.IsInt64() && quotient != wantQuotient.Int64() {
			t.Errorf("%v is divided into %d and %d", want, quotient, remainder)
		}
	})
}
