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
