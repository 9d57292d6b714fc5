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

	"github.com/rungdb/rung/internal/textfile"
)

const pollEvery = 500 * time.Millisecond

// Setting is something that is made from files.
type Setting struct {
	// Name is what errors and the log call it.
	Name  string
	Paths []string
	// Apply puts the files' contents, in the order of Paths, in force. If it fails, it must change nothing.
	Apply func(contents [][]byte) error

	tried  snapshot // the last that was applied or reported
	polled snapshot // the last that a poll found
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

// poll reports a change only when it finds the same twice running. A file that is half written, or a
// certificate whose key has yet to follow, is then neither applied nor reported.
func (s *Setting) poll() (found snapshot, changed bool) {
	found = s.read()
	settled := found.equal(s.polled)
	s.polled = found
	return found, settled && !found.equal(s.tried)
}

// Follow loads the setting again when its files change, and whenever a signal comes, until ctx ends.
// While the files are faulty, it adds 1 to faults. Load must have succeeded before.
func (s *Setting) Follow(ctx context.Context, signals <-chan os.Signal, logger *slog.Logger, faults prometheus.Gauge) {
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
			s.report(s.Load(), logger, faults)
		case <-ticker.C:
			if found, changed := s.poll(); changed {
				s.report(s.apply(found), logger, faults)
			}
		}
	}
}

func (s *Setting) report(err error, logger *slog.Logger, faults prometheus.Gauge) {
	if s.faulty {
		faults.Dec()
	}
	s.faulty = err != nil
	if s.faulty {
		faults.Inc()
		logger.Error("cannot reload; the last good version stays in use", "err", err)
		return
	}
	logger.Info("reloaded", "setting", s.Name)
}
