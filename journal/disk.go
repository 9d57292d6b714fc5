package journal

import (
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"syscall"
)

// ErrDiskFull means that nothing was written.
var ErrDiskFull = errors.New("the disk is full")

// disk refuses writes shortly before the file system would. After a failed write JetStream gives
// no answer, so the outcome would be unknown, and it takes nothing more until it is restarted.
type disk struct {
	path     string
	size     int64
	reserve  int64        // left for JetStream's indexes and for trimming
	inFlight atomic.Int64 // admitted, and perhaps not yet written
}

func newDisk(path string) (*disk, error) {
	var st syscall.Statfs_t
	if err := syscall.Statfs(path, &st); err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	size := int64(st.Blocks) * int64(st.Bsize) //nolint:unconvert // Bsize is narrower on macOS
	return &disk{path: path, size: size, reserve: min(size/16, 64<<20)}, nil
}

// bytes takes the journal nodes' disks for small on a node without one, which cannot see them.
func (d *disk) bytes() int64 {
	if d == nil {
		return 16 << 30
	}
	return d.size
}

// free does not stand in the way when it cannot tell: the write itself will.
func (d *disk) free() int64 {
	var st syscall.Statfs_t
	if d == nil || syscall.Statfs(d.path, &st) != nil || st.Blocks == 0 {
		return math.MaxInt64
	}
	return int64(st.Bavail) * int64(st.Bsize) //nolint:unconvert // as above
}

func (d *disk) check(bytes int64) error {
	if free := d.free(); d != nil && free < d.reserve+bytes {
		return fmt.Errorf("%w: %d KiB free, %d KiB needed", ErrDiskFull, free>>10, (d.reserve+bytes)>>10)
	}
	return nil
}

// checkAmple leaves as much again as the reserve to the journal.
func (d *disk) checkAmple(bytes int64) error {
	if d == nil {
		return nil
	}
	return d.check(d.reserve + bytes)
}

// during runs write if there is room for its bytes and those of the writes under way.
func (d *disk) during(bytes int, write func() error) error {
	if d == nil {
		return write()
	}
	defer d.inFlight.Add(-int64(bytes))
	if err := d.check(d.inFlight.Add(int64(bytes))); err != nil {
		return err
	}
	return write()
}
