package regions

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/wire"
)

// replicationLag is how current one shard's copy of a remote region's scores is.
type replicationLag struct {
	region string
	// asOf is the time up to which the shard has the region's writes. It is zero if it has none.
	asOf time.Time
	// asOf holds for the boards that were global by this revision of the catalog, except those that are pending.
	revision uint64
	pending  []board.Incarnation
	// retired says that the region is no longer followed, and its scores are kept.
	retired bool
}

// covers reports that asOf holds for a board. With a nil board, it reports that the region was ever reached.
func (l replicationLag) covers(def *board.Definition) bool {
	if l.asOf.IsZero() {
		return false
	}
	return def == nil || def.Sharing.Since <= l.revision && !slices.Contains(l.pending, def.Incarnation)
}

// toWire sends an age instead of a time, as the nodes' clocks may differ.
func (l replicationLag) toWire(now time.Time) *wire.ReplicationLag {
	lag := &wire.ReplicationLag{Region: l.region, Age: -1, Revision: l.revision, Pending: l.pending, Retired: l.retired}
	if !l.asOf.IsZero() {
		lag.Age = int64(max(now.Sub(l.asOf), 0))
	}
	return lag
}

// lagFromWire counts the age from when it was asked for, so that it errs towards stale.
func lagFromWire(lag *wire.ReplicationLag, asked time.Time) replicationLag {
	l := replicationLag{region: lag.Region, revision: lag.Revision, pending: lag.Pending, retired: lag.Retired}
	if lag.Age >= 0 {
		l.asOf = asked.Add(-time.Duration(lag.Age))
	}
	return l
}

// shardLags holds a shard's lag behind each remote region. The list is replaced and never changed, so reads take
// no lock.
type shardLags struct {
	list atomic.Pointer[[]replicationLag]
}

func (s *shardLags) all() []replicationLag {
	if list := s.list.Load(); list != nil {
		return *list
	}
	return nil
}

// asOf returns the Unix epoch while a region's scores on a board have yet to be taken in full.
func (s *shardLags) asOf(region string, def *board.Definition) time.Time {
	for _, lag := range s.all() {
		if lag.region == region && lag.covers(def) {
			return lag.asOf
		}
	}
	return time.Unix(0, 0)
}

// set replaces the lag behind one region.
func (s *shardLags) set(lag replicationLag) {
	for {
		old := s.list.Load()
		var next []replicationLag
		if old != nil {
			next = slices.DeleteFunc(slices.Clone(*old), func(l replicationLag) bool { return l.region == lag.region })
		}
		next = append(next, lag)
		if s.list.CompareAndSwap(old, &next) {
			return
		}
	}
}
