package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/renameio/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rungdb/rung/backup/backupfile"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/stored"
)

const (
	fileTime, fileSuffix = "20060102T150405Z", ".backup"
	// pendingDir holds a backup until it has been checked. What a crash leaves there is removed.
	pendingDir   = ".pending"
	lookEvery    = 500 * time.Millisecond
	longestRetry = time.Minute
)

// Plan says where and how often a node backs its region up. Dir is empty for never.
type Plan struct {
	Dir   string
	Every time.Duration
	Keep  int
}

// ScheduleConfig is what a Schedule needs.
type ScheduleConfig struct {
	Plan
	// Region and Node name the files, so that several nodes can share a directory.
	Region, Node string
	Catalog      Catalog
	Maker        *Maker
	Env          env.Env
	Logger       *slog.Logger
	Metrics      prometheus.Registerer
	Failures     prometheus.Counter
}

// Schedule makes backups, checks them, and removes the oldest.
type Schedule struct {
	cfg    ScheduleConfig
	prefix string
	// last is the time of the newest backup in Unix nanoseconds or, while there is none, that of the start.
	last atomic.Int64
}

// NewSchedule registers its metrics.
func NewSchedule(cfg ScheduleConfig) *Schedule {
	s := &Schedule{cfg: cfg, prefix: url.QueryEscape(cfg.Region) + "@" + url.QueryEscape(cfg.Node) + "@"}
	s.last.Store(cfg.Env.Clock.Now().UnixNano())
	factory := promauto.With(cfg.Metrics)
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "rung_backup_age_seconds",
		Help: "Time since the last scheduled backup that passed its check began.",
	}, func() float64 { return cfg.Env.Clock.Since(time.Unix(0, s.last.Load())).Seconds() })
	factory.NewGauge(prometheus.GaugeOpts{Name: "rung_backup_every_seconds", Help: "--backup-every."}).
		Set(cfg.Every.Seconds())
	return s
}

// Run works until ctx ends.
func (s *Schedule) Run(ctx context.Context) error {
	var due time.Time
	if times, _ := s.existing(); len(times) > 0 { // The first backup reports a directory that cannot be read.
		newest := times[len(times)-1]
		s.last.Store(newest.UnixNano())
		due = newest.Add(s.cfg.Every)
	}
	s.cfg.Env.Every(ctx, lookEvery, func(now time.Time) {
		// Backups of a region that waits for its restore must not push out the one that it needs.
		boards, err := s.cfg.Catalog.Local()
		if err != nil || boards.Len() == 0 || now.Before(due) && due.Sub(now) <= s.cfg.Every {
			return
		}
		due = now.Add(s.cfg.Every)
		if err := s.backUp(ctx, now); err != nil && ctx.Err() == nil {
			due = now.Add(min(s.cfg.Every, longestRetry))
			s.cfg.Failures.Inc()
			s.cfg.Logger.Error("a scheduled backup failed", "dir", s.cfg.Dir, "err", err)
		}
	})
	return nil
}

func (s *Schedule) path(at time.Time) string {
	return filepath.Join(s.cfg.Dir, s.prefix+at.UTC().Format(fileTime)+fileSuffix)
}

// existing returns the times of this node's backups, oldest first.
func (s *Schedule) existing() (times []time.Time, _ error) {
	files, err := os.ReadDir(s.cfg.Dir)
	for _, file := range files {
		if rest, isOwn := strings.CutPrefix(file.Name(), s.prefix); isOwn {
			if at, err := time.Parse(fileTime+fileSuffix, rest); err == nil {
				times = append(times, at)
			}
		}
	}
	return times, err
}

func (s *Schedule) backUp(ctx context.Context, now time.Time) error {
	pending := filepath.Join(s.cfg.Dir, pendingDir, s.prefix)
	if err := errors.Join(os.RemoveAll(pending), os.MkdirAll(pending, 0o700)); err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(s.path(now), renameio.WithTempDir(pending), renameio.WithPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }() // Nothing is left to remove after a success.
	if err := s.cfg.Maker.Backup(ctx, file); err != nil {
		return err
	}
	written := io.NewSectionReader(file, 0, 1<<62)
	if _, err := backupfile.Read(written, func(*stored.BackupChunk) error { return ctx.Err() }); err != nil {
		return fmt.Errorf("it does not read back: %w", err)
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	s.last.Store(now.UnixNano())
	s.cfg.Logger.Info("backed up", "file", s.path(now))
	times, err := s.existing()
	for _, old := range times[:max(len(times)-s.cfg.Keep, 0)] {
		if s.path(old) != s.path(now) { // The clock may have been set back.
			err = errors.Join(err, os.Remove(s.path(old)))
		}
	}
	return err
}
