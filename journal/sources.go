package journal

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/rungdb/rung/journal/storage"
)

// While every copy that answers is behind, a read is tried behindTries times, one Tick apart.
const behindTries = 20

// sources are the copies of the journal that this node can read: its own, and those of the other journal nodes.
type sources struct {
	cfg    *Config
	local  *localCopy
	driver *driver
	remote []remoteSource
	// preferred is the remote one that last answered.
	preferred atomic.Int32
}

func newSources(cfg *Config, local *localCopy, peers *network, d *driver) *sources {
	s := &sources{cfg: cfg, local: local, driver: d}
	if cfg.Cluster == nil {
		return s
	}
	for _, address := range cfg.Cluster.Seats {
		if address != cfg.Cluster.Self {
			s.remote = append(s.remote, newRemoteSource(peers.conn(address)))
		}
	}
	return s
}

// inOrder puts this node's own copy first, unless that is still being filled.
func (s *sources) inOrder() (list []storage.Source) {
	first := int(s.preferred.Load())
	for i := range s.remote {
		list = append(list, s.remote[(first+i)%len(s.remote)])
	}
	disk := s.local.current()
	switch {
	case disk == nil:
		return list
	case s.driver.currentStatus().Voter:
		return slices.Insert(list, 0, storage.Source(disk))
	}
	return append(list, disk)
}

// try calls one copy after another until one succeeds. If none does, damage is the error that says most.
func (s *sources) try(ctx context.Context, call func(storage.Source) error) error {
	for tries := 1; ; tries++ {
		var damage, behind, other error
		for _, source := range s.inOrder() {
			switch err := call(source); {
			case err == nil:
				s.prefer(source)
				return nil
			case IsDamage(err):
				damage = cmp.Or(damage, err)
			case errors.Is(err, storage.ErrBehind) || errors.Is(err, storage.ErrReplaced):
				behind = err
			default:
				other = cmp.Or(other, err)
			}
		}
		if behind == nil || damage != nil || tries == behindTries || len(s.remote) > 0 && !s.cfg.Env.Sleep(ctx, Tick) {
			return cmp.Or(damage, behind, other, storage.ErrClosed)
		}
	}
}

func (s *sources) prefer(source storage.Source) {
	if remote, isRemote := source.(remoteSource); isRemote {
		s.preferred.Store(int32(slices.Index(s.remote, remote)))
	}
}
