// Package wait lets time pass without outlasting a context.
package wait

import (
	"context"
	"time"
)

// Pause is false if ctx ends first.
func Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
