// Package journal is a region's one replicated log, and the checkpoints beside it.
//
// All slots' messages lie in one log, which Raft replicates and Pebble stores, so one sync serves all batches that are
// waiting. A batch counts only if its writer owns the slot and it has the slot's next sequence. A reader gets an
// unbroken run of a slot's messages, or an error.
//
// This package has the goroutines, the network and the data directory. The logic is beneath it: entry has the fence,
// consensus has Raft, storage has Pebble, and upgrade converts format 1. No other package imports raft or Pebble.
package journal

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/tasks"
	"github.com/rungdb/rung/internal/throttle"
	"github.com/rungdb/rung/journal/entry"
	"github.com/rungdb/rung/journal/storage"
)

// Limits of the shard count.
const (
	DefaultShards = 16
	MaxShards     = 1024
)

// MaxMessageBytes is the most that one batch or checkpoint section may hold.
const MaxMessageBytes = entry.MaxPayloadBytes

// Tick is the unit of Raft's timeouts, and the interval of its heartbeats.
const Tick = 50 * time.Millisecond

// ErrDiskFull means that nothing was written.
var ErrDiskFull = storage.ErrDiskFull

// These are the journal's types that its users need.
type (
	// Position is a place in a slot's journal.
	Position = entry.Position
	// Extent is what the journal holds of a slot.
	Extent = storage.Extent
	// Machine is state that a slot's journal rebuilds.
	Machine = storage.Machine
	// SaveFunc writes a state as sections of at most MaxMessageBytes.
	SaveFunc = storage.SaveFunc
)

// IsDamage reports that an error is about stored data that is missing or corrupt.
func IsDamage(err error) bool { return entry.IsDamage(err) }

// Config says where a store lies and what it keeps.
type Config struct {
	Dir string
	// Shards is 0 to take what the directory has, or DefaultShards for a new one.
	Shards int
	// MaxAge and MaxBytes bound the events kept beyond what the checkpoints need. MaxBytes may be 0, for a quarter of
	// the disk up to 16 GiB.
	MaxAge   time.Duration
	MaxBytes int64
	// UntilCopied keeps events beyond MaxAge until the history database has them.
	UntilCopied bool
	// CheckpointBytes is how much all slots together may grow before they are checkpointed, while their state is small.
	CheckpointBytes int64
	// Cluster is nil for a region of one node.
	Cluster *Cluster
	// Salvage, unless it is nil, accepts the loss of whatever follows damage. It returns a slot's empty state.
	Salvage func(slot, slots int) State
	// OnEstablished, unless it is nil, is called when a directory has been given the region's journal.
	OnEstablished func()

	Env     env.Env
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Cluster says how a node reaches the others.
type Cluster struct {
	// Seats are the journal nodes' addresses. Seat is this node's place among them, from 1, or 0 if it has none.
	Seats []string
	Seat  int
	// Listen is the address to bind, and Self the one at which others reach it.
	Listen, Self string
	TLS          *tls.Config
	// ElectionTimeout is how long a silent leader is waited for, at the least.
	ElectionTimeout time.Duration
	// Founding says that all journal nodes are up, and none has a journal. The first of them then makes it, from the
	// format 1 data of the seats in OldSeats if there are any.
	Founding bool
	OldSeats []int
}

// Store is this node's access to its region's journal.
type Store struct {
	cfg Config
	// local is nil on a node that is not a journal node, and network on one that is alone.
	local   *localCopy
	network *network
	server  *server
	driver  *driver
	sources *sources
	metrics *metrics
	tasks   *tasks.Group
}

// Open locks the directory, creating it if needed, and returns once the node knows where the slots' journals end. In a
// cluster that may take another node. Close must follow.
func Open(ctx context.Context, cfg Config) (_ *Store, err error) {
	s := &Store{cfg: cfg, tasks: tasks.NewGroup()}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Close())
		}
	}()
	if cfg.Cluster != nil {
		s.network = newNetwork(&s.cfg)
	}
	if cfg.Cluster == nil || cfg.Cluster.Seat > 0 {
		s.local = &localCopy{cfg: &s.cfg}
		if err := s.local.open(ctx, s.network); err != nil {
			return nil, err
		}
	}
	s.driver = newDriver(&s.cfg, s.local, s.network, s.tasks)
	s.sources = newSources(&s.cfg, s.local, s.network, s.driver)
	s.metrics = newMetrics(s)
	s.driver.start()
	if cfg.Cluster != nil {
		s.server, err = startServer(s)
		if err != nil {
			return nil, err
		}
	}
	return s, s.driver.awaitStart(ctx)
}

// Shards is the region's shard count.
func (s *Store) Shards() int { return s.cfg.Shards }

// MaxAge is how long events are kept.
func (s *Store) MaxAge() time.Duration { return s.cfg.MaxAge }

// Log is a shard's journal or, for the slot after the last shard, the catalog's.
func (s *Store) Log(slot int) *Log { return &Log{store: s, slot: slot} }

// Follow has every later delivery passed on, after one for each slot that says where its journal ends. deliver must
// not block.
func (s *Store) Follow(deliver func(*entry.Delivery)) { s.driver.follow(deliver) }

// Propose offers an entry until it is committed, and does not wait for that.
func (s *Store) Propose(e *entry.Entry) { s.driver.propose(e) }

// Confirm returns once all that was committed before the call has been delivered. Concurrent calls share one round.
func (s *Store) Confirm(ctx context.Context) error { return s.driver.confirm(ctx) }

// Head is where a slot's journal ends, as far as it has been delivered.
func (s *Store) Head(slot int) entry.Head { return s.driver.head(slot) }

// Resign hands the lead to another journal node, if this one has it. It reports whether the node still leads.
func (s *Store) Resign() (leads bool) {
	s.driver.enqueue(func(q *requests) { q.resign = true })
	return s.driver.currentStatus().Leader
}

// Writable returns ErrDiskFull while batches are refused for want of space.
func (s *Store) Writable() error {
	if s.local != nil {
		if err := s.local.space.Check(0); err != nil {
			return err
		}
	}
	if s.driver.currentStatus().DiskFull {
		return fmt.Errorf("%w on too many of the journal nodes", ErrDiskFull)
	}
	return nil
}

// Reachable returns nil if this node is in touch with a leader, and has room to take part.
func (s *Store) Reachable() error {
	if !s.driver.currentStatus().Led {
		return errors.New("its journal reaches no majority of the journal nodes")
	}
	return s.Writable()
}

// CaughtUp returns nil once this node's copy counts towards the majority, so that another node may be stopped.
func (s *Store) CaughtUp() error {
	status := s.driver.currentStatus()
	switch {
	case status.damage != nil:
		return fmt.Errorf("its journal awaits repair: %w", status.damage)
	case s.local != nil && !status.Voter || !status.wasCurrent:
		return errors.New("its journal is catching up")
	}
	return nil
}

// Scan reads all of this node's files, and returns the damage in them. It may run beside writes.
func (s *Store) Scan(ctx context.Context) []error {
	if damage := s.driver.currentStatus().damage; damage != nil {
		return []error{damage}
	}
	disk := s.local.current()
	if disk == nil {
		return nil
	}
	return disk.Scan(ctx, func() { throttle.Yield(ctx) })
}

// Run keeps this node's copy of the journal in order until ctx ends: it writes checkpoints, trims and repairs. It fails
// if a node that is alone can no longer use its disk.
func (s *Store) Run(ctx context.Context, states States, clock Clock) error {
	if s.server != nil {
		s.server.offerStates(states)
		defer s.server.offerStates(nil)
	}
	if s.local == nil {
		<-ctx.Done()
		return nil
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return (&upkeep{store: s, states: states, clock: clock}).run(ctx) })
	group.Go(func() error { return (&repairer{store: s}).run(ctx) })
	return group.Wait()
}

// Close stops the node's part in the journal, and unlocks the directory.
func (s *Store) Close() error {
	if s.server != nil {
		s.server.stop()
	}
	s.tasks.Stop()
	if s.network != nil {
		s.network.close()
	}
	if s.local == nil {
		return nil
	}
	if s.local.space != nil && s.local.space.Stalled() {
		return fmt.Errorf("%w, so the journal is left as after a crash", ErrDiskFull)
	}
	if s.driver != nil {
		s.driver.writer.Wait()
	}
	return s.local.close()
}
