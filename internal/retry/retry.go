// Package retry spaces out attempts. Whether an attempt is worth repeating is for package problem to say.
package retry

import (
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Delays gives the waits between attempts: NextBackOff returns the next, and Reset follows a success.
type Delays = backoff.ExponentialBackOff

// Doubling returns delays that start at first and double up to most. They have no jitter, so that a
// run on a fake clock can be repeated.
func Doubling(first, most time.Duration) *Delays {
	return &Delays{InitialInterval: first, Multiplier: 2, MaxInterval: most}
}

// Jittered is Doubling for clients, many of which may fail at the same moment and should not come back together.
// Each delay is drawn from the upper half of Doubling's.
func Jittered(first, most time.Duration) *Delays {
	// A third either side of three quarters spans the upper half.
	delays := Doubling(first*3/4, most*3/4)
	delays.RandomizationFactor = 1.0 / 3
	return delays
}
