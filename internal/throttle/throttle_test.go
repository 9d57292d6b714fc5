package throttle

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rungdb/rung/internal/env"
)

func TestWorkSleepsInProportionToTheRateOfRequests(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		worked    time.Duration
		requests  uint64
		wantSleep time.Duration
	}{
		"an idle node":               {10 * ms, 0, 0},
		"half the busy rate":         {10 * ms, 10, 5 * ms},
		"the busy rate":              {10 * ms, 20, 10 * ms},
		"far above the busy rate":    {10 * ms, 10_000, 10 * ms},
		"within a time slice":        {ms / 2, 10_000, 0},
		"a long wait is not counted": {time.Second, BusyRate, 20 * ms},
	} {
		synctest.Test(t, func(t *testing.T) {
			var requests atomic.Uint64
			ctx := Background(t.Context(), env.System(), &requests)
			time.Sleep(c.worked)
			requests.Add(c.requests)
			start := time.Now()
			Yield(ctx)
			Yield(ctx) // A new time slice has begun, so this one does not sleep.
			Yield(t.Context())
			if slept := time.Since(start); slept != c.wantSleep {
				t.Errorf("%s: the work slept for %v, want %v", name, slept, c.wantSleep)
			}
		})
	}
}
