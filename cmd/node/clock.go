//go:build !clockshift

package main

import "github.com/rungdb/rung/clock"

func clockSource() clock.Source { return clock.System() }
