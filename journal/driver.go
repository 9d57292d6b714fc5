package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/internal/tasks"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal/consensus"
	"github.com/rungdb/rung/journal/entry"
	"github.com/rungdb/rung/journal/storage"
)

// inboxEnvelopes is small, as a full inbox only slows the senders down.
const inboxEnvelopes = 64

var errStopped = errors.New("the journal has stopped")

// driver runs a consensus.Node. One goroutine steps it, and another writes to the disk, so that ticks and heartbeats
// never wait behind a sync.
type driver struct {
	cfg     *Config
	node    *consensus.Node
	local   *localCopy
	network *network
	tasks   *tasks.Group
	writer  sync.WaitGroup

	inbox  chan *wire.Envelope
	wake   chan struct{}
	writes chan diskWrite
	saved  chan diskWrite

	// Only the stepping goroutine uses these.
	attached  *storage.Disk
	deliver   func(*entry.Delivery)
	followers int
	reads     []pendingRead
	// startRead is confirmed once the node has been up to date.
	startRead uint64

	fetching atomic.Bool

	mu     sync.Mutex
	queued requests
	heads  []entry.Head
	status status
	// Each call of confirm takes the next ticket. changed is closed and replaced when status or confirmed changes.
	tickets, confirmed uint64
	changed            chan struct{}
}

// requests are what other goroutines want of the node.
type requests struct {
	proposals []*entry.Entry
	// ticket, unless it is 0, is the last of those that wait for a read.
	ticket  uint64
	resign  bool
	attach  *storage.Disk
	deliver func(*entry.Delivery)
}

type status struct {
	consensus.Status
	damage     error
	wasCurrent bool
	// followers counts the calls of follow that have taken effect.
	followers int
	stopped   bool
}

type pendingRead struct{ number, ticket uint64 }

type diskWrite struct {
	disk  *storage.Disk
	write *storage.Write
	err   error
}

func newDriver(cfg *Config, local *localCopy, peers *network, group *tasks.Group) *driver {
	nodeConfig := consensus.Config{Seats: []string{""}, ElectionTicks: 10, Rand: cfg.Env.Rand, Logger: cfg.Logger}
	if cluster := cfg.Cluster; cluster != nil {
		nodeConfig.Self = cluster.Self
		nodeConfig.Seats = cluster.Seats
		nodeConfig.ElectionTicks = int(cluster.ElectionTimeout / Tick)
	}
	if local != nil {
		nodeConfig.Room = local.space.Room
	}
	return &driver{
		cfg: cfg, node: consensus.New(nodeConfig), local: local, network: peers, tasks: group,
		inbox:   make(chan *wire.Envelope, inboxEnvelopes),
		wake:    make(chan struct{}, 1),
		writes:  make(chan diskWrite, 2), // A disk that has just been replaced may still have one under way.
		saved:   make(chan diskWrite, 2),
		heads:   make([]entry.Head, cfg.Shards+1),
		changed: make(chan struct{}),
	}
}

func (d *driver) start() {
	if d.local != nil && d.local.damageAtStart != nil {
		d.node.Detach(d.local.damageAtStart)
	}
	d.startRead = d.node.Read()
	d.enqueue(func(q *requests) { q.attach = d.local.current() })
	d.tasks.Go(d.run)
	d.writer.Go(func() {
		for w := range d.writes {
			w.err = d.save(w)
			d.saved <- w
		}
	})
}

func (d *driver) save(w diskWrite) error {
	if w.write.Snapshot != nil {
		if err := d.local.dir.markCreated(*d.cfg); err != nil {
			return err
		}
	}
	return w.disk.Log.Save(w.write)
}

// awaitStart has a node that is alone wait for the whole log, as its reads ask for no confirmation.
func (d *driver) awaitStart(ctx context.Context) error {
	alone := d.cfg.Cluster == nil
	err := d.await(ctx, func() bool {
		if alone {
			return d.status.wasCurrent || d.status.damage != nil
		}
		return d.status.Known
	})
	if alone {
		return cmp.Or(err, d.currentStatus().damage)
	}
	return err
}

// await calls holds with the lock held.
func (d *driver) await(ctx context.Context, holds func() bool) error {
	for {
		d.mu.Lock()
		done := holds()
		stopped := d.status.stopped
		changed := d.changed
		d.mu.Unlock()
		switch {
		case done:
			return nil
		case stopped:
			return errStopped
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (d *driver) enqueue(add func(*requests)) {
	d.mu.Lock()
	add(&d.queued)
	d.mu.Unlock()
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

func (d *driver) propose(e *entry.Entry) {
	d.enqueue(func(q *requests) { q.proposals = append(q.proposals, e) })
}

// follow returns once the first deliveries have been made.
func (d *driver) follow(deliver func(*entry.Delivery)) {
	before := d.currentStatus().followers
	d.enqueue(func(q *requests) { q.deliver = deliver })
	_ = d.await(context.Background(), func() bool { return d.status.followers > before }) // A stop needs no deliveries.
}

func (d *driver) confirm(ctx context.Context) error {
	var ticket uint64
	d.enqueue(func(q *requests) {
		d.tickets++
		ticket = d.tickets
		q.ticket = ticket
	})
	return d.await(ctx, func() bool { return d.confirmed >= ticket })
}

func (d *driver) head(slot int) entry.Head {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.heads[slot]
}

func (d *driver) currentStatus() status {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.status
}

func (d *driver) run(ctx context.Context) {
	defer close(d.writes)
	ticker := d.cfg.Env.Clock.NewTicker(Tick)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			d.publish(status{stopped: true}, 0, nil)
			return
		case <-ticker.Chan():
			d.node.Tick()
		case envelope := <-d.inbox:
			d.node.Step(envelope)
		case w := <-d.saved:
			d.finishWrite(w)
		case <-d.wake:
		}
		for range len(d.inbox) {
			d.node.Step(<-d.inbox)
		}
		d.takeRequests()
		d.carryOut(d.node.Ready())
	}
}

func (d *driver) finishWrite(w diskWrite) {
	switch {
	case w.disk != d.attached:
	case w.err != nil:
		d.node.Detach(fmt.Errorf("write the journal: %w", w.err))
	default:
		d.node.Saved()
	}
}

func (d *driver) takeRequests() {
	d.mu.Lock()
	q := d.queued
	d.queued = requests{}
	d.mu.Unlock()

	if q.attach != nil {
		d.attached = q.attach
		d.node.Attach(q.attach)
	}
	if q.deliver != nil {
		d.deliver = q.deliver
		d.followers++
		for slot, head := range d.heads {
			d.deliver(&entry.Delivery{Entry: entry.Entry{Slot: slot}, Skipped: true, Head: head})
		}
	}
	if q.resign {
		d.node.Resign()
	}
	for _, e := range q.proposals {
		d.node.Propose(e)
	}
	if q.ticket != 0 {
		read := pendingRead{number: d.node.Read(), ticket: q.ticket}
		d.reads = slices.DeleteFunc(d.reads, func(earlier pendingRead) bool { return earlier.number == read.number })
		d.reads = append(d.reads, read)
	}
}

func (d *driver) carryOut(ready consensus.Ready) {
	if ready.Write != nil {
		d.writes <- diskWrite{disk: d.attached, write: ready.Write}
	}
	for _, addressed := range ready.Envelopes {
		d.network.send(addressed.To, addressed.Envelope)
	}
	if ready.Fetch != nil {
		d.fetchCheckpoints(ready.Fetch)
	}
	var ticket uint64
	for len(d.reads) > 0 && d.reads[0].number <= ready.Confirmed {
		ticket = d.reads[0].ticket
		d.reads = d.reads[1:]
	}
	now := status{Status: d.node.Status(), damage: d.node.Damage(), wasCurrent: ready.Confirmed >= d.startRead}
	now.followers = d.followers
	// The heads are published first, so that they cover whatever a replica has applied.
	d.publish(now, ticket, ready.Deliveries)
	if d.deliver != nil {
		for i := range ready.Deliveries {
			d.deliver(&ready.Deliveries[i])
		}
	}
}

func (d *driver) publish(now status, ticket uint64, deliveries []entry.Delivery) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for i := range deliveries {
		d.heads[deliveries[i].Entry.Slot] = deliveries[i].Head
	}
	if now != d.status || ticket > d.confirmed {
		d.status = now
		d.confirmed = max(d.confirmed, ticket)
		close(d.changed)
		d.changed = make(chan struct{})
	}
}

// fetchCheckpoints does nothing while an earlier fetch runs. The node asks again until it has them all.
func (d *driver) fetchCheckpoints(fetch *consensus.Fetch) {
	if d.fetching.Swap(true) {
		return
	}
	disk := d.attached
	d.tasks.Go(func(ctx context.Context) {
		defer d.fetching.Store(false)
		for _, slot := range fetch.Slots {
			err := d.local.space.CheckAmple(0)
			if err == nil {
				err = disk.Checkpoints.Fetch(ctx, newRemoteSource(d.network.conn(fetch.From)), slot)
			}
			if err != nil && ctx.Err() == nil {
				d.cfg.Logger.Warn("cannot copy a checkpoint", "from", fetch.From, "err", err)
				d.cfg.Env.Sleep(ctx, time.Second)
				return
			}
		}
	})
}
