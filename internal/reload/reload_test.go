package reload

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rungdb/rung/internal/env"
)

func TestOnlyAChangeThatHasSettledIsApplied(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	write := func(text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("first")
	setting := &Setting{Paths: []string{path}, Apply: func([][]byte) error { return nil }}
	if err := setting.Load(); err != nil {
		t.Fatal(err)
	}
	for i, step := range []struct {
		text    string
		changed bool
	}{
		{"first", false}, {"first", false},
		{"", false}, {"sec", false}, {"second", false}, {"second", true}, {"second", false},
		{"\uFEFFsecond", false}, {"\uFEFFsecond", false},
	} {
		write(step.text)
		found, changed := setting.poll()
		if changed != step.changed {
			t.Fatalf("poll %d, of %q, reports a change: %t", i, step.text, changed)
		}
		if changed {
			if err := setting.apply(found); err != nil {
				t.Fatal(err)
			}
		}
	}
}

// gauge records only what a Watcher does to it.
type gauge struct {
	prometheus.Gauge
	value atomic.Int64
}

func (g *gauge) Inc() { g.value.Add(1) }
func (g *gauge) Dec() { g.value.Add(-1) }

func TestAMissingFileIsAFaultUntilItIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "file")
		var applied atomic.Int64
		setting := &Setting{Paths: []string{path}, Apply: func([][]byte) error {
			applied.Add(1)
			return nil
		}}
		if err := errors.Join(os.WriteFile(path, nil, 0o600), setting.Load(), os.Remove(path)); err != nil {
			t.Fatal(err)
		}
		faults := new(gauge)
		signals := make(chan os.Signal)
		watcher := Watcher{Env: env.System(), Logger: slog.New(slog.DiscardHandler), Faults: faults}
		go watcher.Watch(t.Context(), setting, signals)
		expect := func(wantApplied, wantFaults int64) {
			t.Helper()
			synctest.Wait()
			if applied.Load() != wantApplied || faults.value.Load() != wantFaults {
				t.Fatalf("the setting was applied %d times, and there are %d faults", applied.Load(),
					faults.value.Load())
			}
		}

		time.Sleep(10 * pollEvery)
		expect(1, 1)
		if err := os.WriteFile(path, []byte("new"), 0o600); err != nil {
			t.Fatal(err)
		}
		time.Sleep(10 * pollEvery)
		expect(2, 0)
		signals <- os.Interrupt
		expect(3, 0)
	})
}
