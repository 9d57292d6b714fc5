//go:build clockshift

package main

import (
	"os"
	"time"

	"github.com/rungdb/rung/clock"
	"github.com/rungdb/rung/internal/env"
)

// clockSource lets the end-to-end tests give one node a wrong clock, which no tool can do to a Go
// program from outside. The file that CLOCK_SHIFT_FILE names holds a duration, and may change.
func clockSource() clock.Source {
	system := clock.NewSource(env.System())
	path := os.Getenv("CLOCK_SHIFT_FILE")
	if path == "" {
		return system
	}
	return func() clock.Reading {
		text, _ := os.ReadFile(path)
		shift, _ := time.ParseDuration(string(text)) // a missing file is no shift
		reading := system()
		reading.Wall = reading.Wall.Add(shift)
		return reading
	}
}
