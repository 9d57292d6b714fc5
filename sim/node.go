package sim

import (
	"context"
	"log/slog"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal/consensus"
	"github.com/rungdb/rung/journal/entry"
	"github.com/rungdb/rung/journal/storage"
	"github.com/rungdb/rung/replica"
)

const journalDir = "/journal"

var quiet = slog.New(slog.DiscardHandler)

// node is one machine. It stands in for the journal's driver, upkeep and repairer.
type node struct {
	world *world
	name  string
	// seat is 0, and files nil, on a node without a disk.
	seat        int
	files       *vfs.MemFS
	room        storage.Room
	clockOffset time.Duration
	pausedUntil int
	// lacksData is set from the loss of a disk until the node votes again.
	lacksData bool
	founded   bool

	process
}

// process is what a node loses when it stops. consensus is nil then.
type process struct {
	consensus *consensus.Node
	disk      *storage.Disk
	info      *wire.NodeInfo
	slots     []*slot
	placer    placer
	// write is under way until the round writeDone.
	write     *storage.Write
	writeDone int
	confirmed uint64
	// repairRead, unless it is 0, is the read that will show a majority without this node.
	repairRead uint64
}

func (n *node) runs() bool { return n.consensus != nil && n.world.tick >= n.pausedUntil }

func (n *node) now() time.Time {
	return epoch.Add(time.Duration(n.world.round)*tickLength/roundsPerTick + n.clockOffset)
}

func (n *node) storageConfig() storage.Config {
	return storage.Config{FS: n.files, Dir: journalDir, Slots: n.world.slots(), MemTableBytes: 256 << 10, Logger: quiet}
}

func (n *node) start() {
	w := n.world
	cfg := consensus.Config{Self: n.name, Seats: w.seats, ElectionTicks: 10, Rand: w.random, Logger: quiet}
	if n.seat > 0 {
		cfg.Room = func() storage.Room { return n.room }
	}
	n.process = process{
		consensus: consensus.New(cfg),
		info:      &wire.NodeInfo{Name: n.name, Seat: uint32(n.seat), Started: int64(w.round)},
		placer:    newPlacer(n),
	}
	for number := range w.slots() {
		n.slots = append(
			n.slots, &slot{node: n, number: number, replica: replica.New(number, w.random), deposedAt: -1000})
	}
	if n.seat == 0 {
		return
	}
	if n.seat == 1 && !n.founded {
		n.founded = true
		heads := entry.NewHeads(w.slots(), w.random)
		builder, err := storage.Found(n.storageConfig(),
			storage.Founding{Node: consensus.NewID(1, w.random), RegionID: 1, Heads: heads})
		must(err)
		must(builder.Finish())
	}
	if !storage.Exists(n.storageConfig()) {
		must(storage.Create(n.storageConfig(), consensus.NewID(n.seat, w.random)))
	}
	n.openDisk()
}

func (n *node) openDisk() {
	disk, err := storage.Open(n.storageConfig())
	if entry.IsDamage(err) {
		n.consensus.Detach(err)
		return
	}
	must(err)
	n.disk = disk
	n.consensus.Attach(disk)
}

// stop kills the process. What it has written stays, synced or not.
func (n *node) stop() {
	for _, s := range n.slots {
		s.abandon()
	}
	n.closeDisk()
	n.process = process{}
}

func (n *node) closeDisk() {
	if n.disk != nil {
		must(n.disk.Close())
	}
	n.disk = nil
	n.write = nil
}

// losePower keeps only what has been synced.
func (n *node) losePower() {
	synced := n.files
	if n.disk != nil {
		synced = n.files.CrashClone(vfs.CrashCloneCfg{})
	}
	n.stop()
	n.files = synced
}

func (n *node) tick() {
	n.consensus.Tick()
	n.repair()
	n.placer.tick()
	for _, s := range n.slots {
		s.tick()
	}
	if n.disk != nil && n.consensus.Status().Voter {
		if n.lacksData && n.isCovered() {
			n.lacksData = false
		}
		n.keepUp()
	}
}

// isCovered reports that every slot can be recovered from this node's disk alone.
func (n *node) isCovered() bool {
	for number := range n.slots {
		if _, _, err := n.slots[number].loadFrom(n.disk); err != nil {
			return false
		}
	}
	return true
}

func (n *node) repair() {
	damage := n.consensus.Damage()
	switch {
	case damage == nil:
	case !n.lacksData:
		fail("%s finds damage where there is none: %w", n.name, damage)
	case n.repairRead == 0:
		n.closeDisk()
		n.repairRead = n.consensus.Read()
	case n.confirmed >= n.repairRead:
		n.repairRead = 0
		n.world.summary.Repairs++
		must(storage.Create(n.storageConfig(), consensus.NewID(n.seat, n.world.random)))
		n.openDisk()
	}
}

// keepUp checkpoints and trims far more often than a real node would.
func (n *node) keepUp() {
	w := n.world
	if !w.chance(0.15) || n.room == storage.Exhausted {
		return
	}
	must(n.disk.CloseSegment())
	for number, head := range n.disk.Log.Applied().Slots {
		holder := pick(w.random, w.nodes)
		if !n.disk.Checkpoints.Due(number, head, 8<<10, epoch) || holder != n && !w.network.connects(n, holder) {
			continue
		}
		if s := holder.slots[number]; s.state != nil {
			at := s.replica.Position()
			header := &stored.CheckpointHeader{
				Lineage: at.Lineage, Sequence: at.Sequence, Time: epoch.UnixNano(), Weight: storage.Weight(head),
			}
			must(n.disk.Checkpoints.Add(number, header, s.state.Save))
		}
	}
	must(n.disk.Trim(storage.Retention{MaxBytes: 4 << 10}))
}

// sources lists the disks that the node can read now, its own first.
func (n *node) sources() (disks []*storage.Disk) {
	for _, other := range append([]*node{n}, n.world.nodes...) {
		if other.disk != nil && (other == n || n.world.network.connects(n, other)) {
			disks = append(disks, other.disk)
		}
	}
	return disks
}

func (n *node) step() {
	w := n.world
	if n.write != nil && w.round >= n.writeDone {
		must(n.disk.Log.Save(n.write))
		n.write = nil
		n.consensus.Saved()
	}
	for _, s := range n.slots {
		s.beginBatch()
	}
	ready := n.consensus.Ready()
	n.confirmed = ready.Confirmed
	if ready.Write != nil {
		n.write = ready.Write
		n.writeDone = w.round + 1 + pick(w.random, []int{0, 0, 0, 0, 0, 1, 2, 10})
	}
	for _, addressed := range ready.Envelopes {
		w.network.send(n.name, addressed.To, addressed.Envelope)
	}
	for i := range ready.Deliveries {
		n.slots[ready.Deliveries[i].Entry.Slot].take(&ready.Deliveries[i])
	}
	if fetch := ready.Fetch; fetch != nil {
		from := w.node(fetch.From)
		if from.disk != nil && w.network.connects(n, from) {
			// One that fails is asked for again.
			_ = n.disk.Checkpoints.Fetch(context.Background(), from.disk, pick(w.random, fetch.Slots))
		}
	}
}
