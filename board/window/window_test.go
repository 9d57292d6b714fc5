package window

import (
	"testing"

	"github.com/rungdb/rung/board"
)

func TestABucketMovesOnWhenItsMiddleIsOldEnough(t *testing.T) {
	w := &Window{Bucket: 10, Steps: []board.Step{{UpTo: 100}, {UpTo: 200}}}
	bucket := w.BucketAt(-1)
	for now, want := range map[int64]int{94: 0, 95: 1, 194: 1, 195: 2} {
		if got := w.StepAt(bucket, now); got != want {
			t.Errorf("at %d the bucket is in step %d, want %d", now, got, want)
		}
	}
}

func TestPointsThatComeAndGoLeaveNoRest(t *testing.T) {
	const third = 333_333
	kept := Balance{}.Plus(7, board.UnitWeight, MassOf(7))
	balance := kept
	for range 3 {
		balance = balance.Plus(1, third, MassOf(1))
	}
	if balance.Score != 8 || balance.Rest != -1 {
		t.Errorf("7 and three thirds come to %+v", balance)
	}
	balance = balance.Plus(-3, third, -3*MassOf(1))
	if balance != kept {
		t.Errorf("without the thirds the balance is %+v, want %+v", balance, kept)
	}
}
