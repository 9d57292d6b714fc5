// Package reload keeps a setting in step with the files that it comes from.
//
// Files are compared by content, so it does not matter whether they are written in place, renamed over
// or, as in a Kubernetes volume, reached through a link that is swapped.
package reload

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/textfile"
)

const pollEvery = 500 * time.Millisecond

// Setting is a value that is made from files, such as the API keys or the TLS certificate.
type Setting struct {
	// Name is what errors and the log call it.
	Name  string
	Paths []string
	// Apply puts the files' contents, in the order of Paths, in force. If it fails, it must change nothing.
	Apply func(contents [][]byte) error

	tried  snapshot // the last snapshot that was applied, or reported as faulty
	polled snapshot // the snapshot that the last poll found
	faulty bool
}

// snapshot is the files' contents, or why they could not be read.
type snapshot struct {
	contents [][]byte
	err      error
}

func (s snapshot) equal(other snapshot) bool {
	return slices.EqualFunc(s.contents, other.contents, bytes.Equal) && fmt.Sprint(s.err) == fmt.Sprint(other.err)
}

func (s *Setting) read() snapshot {
	var found snapshot
	for _, path := range s.Paths {
		content, err := textfile.Read(path)
		if err != nil {
			return snapshot{err: err}
		}
		found.contents = append(found.contents, content)
	}
	return found
}

// Load reads the files and applies them.
func (s *Setting) Load() error {
	return s.apply(s.read())
}

func (s *Setting) apply(found snapshot) error {
	s.tried = found
	err := found.err
	if err == nil {
		err = s.Apply(found.contents)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.Name, err)
	}
	return nil
}

// poll reports a change only when two polls in a row find the same contents. A file that is half written, or a
// certificate whose key has yet to follow, is then neither applied nor reported.
func (s *Setting) poll() (found snapshot, changed bool) {
	found = s.read()
	settled := found.equal(s.polled)
	s.polled = found
	return found, settled && !found.equal(s.tried)
}

// Watcher reloads settings.
type Watcher struct {
	Env    env.Env
	Logger *slog.Logger
	// Faults counts the settings whose files are faulty now.
	Faults prometheus.Gauge
}

// Watch loads a setting again when its files change, and whenever a signal arrives, until ctx ends.
// The setting's Load must have succeeded before.
func (w Watcher) Watch(ctx context.Context, s *Setting, signals <-chan os.Signal) {
	ticker := w.Env.Clock.NewTicker(pollEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
			w.report(s, s.Load())
		case <-ticker.Chan():
			if found, changed := s.poll(); changed {
				w.report(s, s.apply(found))
			}
		}
	}
}

// report records the outcome of a reload in the log and the gauge.
func (w Watcher) report(s *Setting, err error) {
	if s.faulty {
		w.Faults.Dec()
	}
	s.faulty = err != nil
	if s.faulty {
		w.Faults.Inc()
		w.Logger.Error("cannot reload; the last good version stays in use", "err", err)
		return
	}
	w.Logger.Info("reloaded", "setting", s.Name)
}
