package ratelimit

import (
	"testing"
	"time"
)

func TestAllowancesAreApartRefillAndAreBoundedInNumber(t *testing.T) {
	users := NewUsers(3)
	now := time.Unix(1_800_000_000, 0)
	ada := Limit{Board: 1, User: "ada", PerSecond: 2}
	for i, want := range []bool{true, true, false} {
		if users.Allow(ada, now) != want {
			t.Errorf("event %d was allowed: %t", i, !want)
		}
	}
	if !users.Allow(ada, now.Add(time.Second/2)) {
		t.Error("half a second gave nothing back")
	}
	for _, other := range []Limit{{3, "ada", 2}, {1, "bob", 2}, {1, "ada", 3}} {
		if !users.Allow(other, now) {
			t.Errorf("%v shares the allowance of %v", other, ada)
		}
	}
	if remembered := users.limiters.Len(); remembered != 3 {
		t.Errorf("%d allowances are remembered, want 3", remembered)
	}
}
