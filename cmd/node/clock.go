//go:build !clockshift

package main

import (
	"github.com/rungdb/rung/clock"
	"github.com/rungdb/rung/internal/env"
)

func clockSource() clock.Source { return clock.NewSource(env.System()) }
