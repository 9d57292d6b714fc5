package storage

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/rungdb/rung/internal/env"
)

// ErrDiskFull means that nothing was written.
var ErrDiskFull = errors.New("the disk is full")

// Room says how full a disk is.
type Room int

const (
	// Ample is the usual case.
	Ample Room = iota
	// Low means that the node proposes no batch, but still stores those of others.
	Low
	// Exhausted means that it stores no batch at all. What is left is for elections, trimming and restarts.
	Exhausted
)

const (
	// checkpointWrites marks the files whose writes may simply fail.
	checkpointWrites vfs.DiskWriteCategory = "checkpoint"
	retryWriteEvery                        = 100 * time.Millisecond
)

// Space keeps Pebble from running out of room, which it cannot survive. It has three lines of defence:
//   - Writes are refused well before the disk is full.
//   - A ballast file is given up when the node writes on a disk that something else has filled. That may take the freed
//     room too, so the room for the next start is held by a second file, which a running node never gives up.
//   - A write that fails all the same, as under a quota, is repeated until it succeeds.
type Space struct {
	files   vfs.FS
	dir     string
	env     env.Env
	logger  *slog.Logger
	size    int64
	reserve int64

	writeBallast, startBallast *ballast
	stalled                    atomic.Int32
}

// NewSpace watches the disk of a directory.
func NewSpace(files vfs.FS, dir string, e env.Env, logger *slog.Logger) (*Space, error) {
	usage, err := files.GetDiskUsage(dir)
	if err != nil {
		return nil, err
	}
	size := int64(usage.TotalBytes)
	return &Space{
		files: files, dir: dir, env: e, logger: logger, size: size, reserve: min(size/16, 64<<20),
		writeBallast: findBallast(files, files.PathJoin(dir, "ballast-write")),
		startBallast: findBallast(files, files.PathJoin(dir, "ballast-start")),
	}, nil
}

// Size is that of the whole disk.
func (s *Space) Size() int64 { return s.size }

// MemTableBytes is small enough that a table always fits into the reserve.
func (s *Space) MemTableBytes() int64 { return min(max(s.reserve/16, 128<<10), 4<<20) }

// Free does not stand in the way when it cannot tell, as the write itself will.
func (s *Space) Free() int64 {
	usage, err := s.files.GetDiskUsage(s.dir)
	if err != nil || usage.TotalBytes == 0 {
		return math.MaxInt64
	}
	return int64(usage.AvailBytes)
}

// Stalled reports that a write is waiting for room.
func (s *Space) Stalled() bool { return s.stalled.Load() > 0 }

// Room looks at the disk.
func (s *Space) Room() Room {
	switch free := s.Free(); {
	case s.Stalled() || free < s.reserve/2:
		return Exhausted
	case free < s.reserve:
		return Low
	}
	return Ample
}

// Check returns ErrDiskFull unless the disk has room for some bytes besides the reserve.
func (s *Space) Check(bytes int64) error {
	if s.Stalled() {
		return fmt.Errorf("%w: the file system refuses writes", ErrDiskFull)
	}
	if free := s.Free(); free < s.reserve+bytes {
		return fmt.Errorf("%w: %d KiB free, %d KiB needed", ErrDiskFull, free>>10, (s.reserve+bytes)>>10)
	}
	return nil
}

// CheckAmple is Check for work that can wait. It leaves as much again as the reserve to the log.
func (s *Space) CheckAmple(bytes int64) error { return s.Check(s.reserve + bytes) }

func (s *Space) ballastBytes() int64 { return s.reserve / 4 }

// MakeRoomToStart gives a ballast up if the disk is too full for the node to start.
func (s *Space) MakeRoomToStart() error {
	if s.Free() >= s.ballastBytes() {
		return nil
	}
	return s.startBallast.giveUp()
}

// KeepBallast takes both ballasts, once the disk has room for them.
func (s *Space) KeepBallast() error {
	if s.Stalled() || s.Free() <= 2*s.reserve {
		return nil
	}
	return errors.Join(s.startBallast.take(s.ballastBytes()), s.writeBallast.take(s.ballastBytes()))
}

// FS returns the file system that Pebble is to use.
func (s *Space) FS() vfs.FS { return patientFS{s.files, s} }

// persist repeats an attempt for as long as it fails for want of room.
func (s *Space) persist(attempt func() error) error {
	err := attempt()
	if !lacksRoom(err) {
		return err
	}
	if s.stalled.Add(1) == 1 {
		s.logger.Warn("the disk is full, and a write to the journal waits for room", "err", err)
	}
	defer s.stalled.Add(-1)
	_ = s.writeBallast.giveUp() // If that fails, the write waits for room as it would have without a ballast.
	for lacksRoom(err) {
		s.env.Clock.Sleep(retryWriteEvery)
		err = attempt()
	}
	return err
}

func lacksRoom(err error) bool {
	return err != nil &&
		(errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG))
}

type patientFS struct {
	vfs.FS
	space *Space
}

func (p patientFS) Create(name string, category vfs.DiskWriteCategory) (file vfs.File, err error) {
	if category == checkpointWrites {
		return p.FS.Create(name, category)
	}
	err = p.space.persist(func() error {
		file, err = p.FS.Create(name, category)
		return err
	})
	return patientFile{file, p.space}, err
}

type patientFile struct {
	vfs.File
	space *Space
}

func (p patientFile) Write(data []byte) (written int, _ error) {
	err := p.space.persist(func() error {
		more, err := p.File.Write(data[written:])
		written += more
		return err
	})
	return written, err
}
