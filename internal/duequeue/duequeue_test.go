package duequeue

import (
	"slices"
	"testing"
)

func TestKeysComeDueInOrderOfTimeAndThenOfKey(t *testing.T) {
	q := New[string]()
	q.Set("moved", 1)
	q.Set("removed", 2)
	q.Set("b", 5)
	q.Set("a", 5)
	q.Set("later", 9)
	q.Set("moved", 6)
	q.Set("removed", Never)
	if got := slices.Collect(q.Due(8)); !slices.Equal(got, []string{"a", "b", "moved"}) {
		t.Errorf("due are %v", got)
	}
	if q.Next() != 5 || q.TimeOf("removed") != Never {
		t.Errorf("the next time is %d, and that of a removed key %d", q.Next(), q.TimeOf("removed"))
	}
}
