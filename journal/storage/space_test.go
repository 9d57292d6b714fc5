package storage

import (
	"bytes"
	"log/slog"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/rungdb/rung/internal/env"
)

// fillingDisk is a disk on which, once it is full, something else takes all room that is freed.
type fillingDisk struct {
	vfs.FS
	full atomic.Bool
}

func (d *fillingDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	if d.full.Load() {
		return vfs.DiskUsage{TotalBytes: 1 << 30}, nil
	}
	return vfs.DiskUsage{TotalBytes: 1 << 30, AvailBytes: 1 << 30}, nil
}

func (d *fillingDisk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if d.full.Load() {
		return nil, syscall.ENOSPC
	}
	return d.FS.Create(name, category)
}

func TestAWriteThatWaitsForRoomLeavesTheRoomToStart(t *testing.T) {
	disk := &fillingDisk{FS: vfs.NewMem()}
	var log bytes.Buffer
	fake, clock := env.Fake(1)
	space, err := NewSpace(disk, "", fake, slog.New(slog.NewTextHandler(&log, nil)))
	must(t, err)
	must(t, space.KeepBallast())
	expectFiles := func(want string) {
		t.Helper()
		names, err := disk.List("")
		must(t, err)
		if got := strings.Join(names, " "); got != want {
			t.Errorf("the disk has %q, want %q", got, want)
		}
	}

	disk.full.Store(true)
	written := make(chan error)
	go func() {
		_, err := space.FS().Create("table", vfs.WriteCategoryUnspecified)
		written <- err
	}()
	must(t, clock.BlockUntilContext(t.Context(), 1))
	expectFiles("ballast-start")
	if !strings.Contains(log.String(), "the disk is full") {
		t.Errorf("the wait is not logged: %q", &log)
	}

	restarted, err := NewSpace(disk, "", fake, slog.New(slog.DiscardHandler))
	must(t, err)
	must(t, restarted.MakeRoomToStart())
	expectFiles("")

	disk.full.Store(false)
	clock.Advance(retryWriteEvery)
	must(t, <-written)
}
