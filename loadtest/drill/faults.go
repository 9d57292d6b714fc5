package drill

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/internal/child"
	"github.com/rungdb/rung/loadtest/load"
)

// fault is one drill. It begins and ends with three ready nodes under load.
type fault struct {
	name string
	run  func(ctx context.Context, d *drill) error
	// partitions needs network namespaces.
	partitions bool
	// outage says that no node is left to answer reads.
	outage bool
	// target is the longest that writes should pause.
	target time.Duration
}

var faults = []fault{
	{name: "kill-one", run: killOne, target: 2 * time.Second},
	{name: "kill-all", run: killAll, outage: true, target: 3 * time.Second},
	{name: "pause", run: pauseOwner, target: 3 * time.Second},
	{name: "partition", run: partition, partitions: true, target: 3 * time.Second},
	{name: "gossip-cut", run: cutGossip, partitions: true, target: 3 * time.Second},
	{name: "join-leave", run: joinAndLeave, target: 2 * time.Second},
	{name: "rolling-restart", run: rollingRestart, target: 2 * time.Second},
	{name: "wipe", run: wipeDisk, target: 2 * time.Second},
	{name: "bit-flip", target: 2 * time.Second, run: damageReplica(func(data []byte) []byte {
		data[len(data)/2] ^= 1
		return data
	})},
	{
		name:   "truncate",
		target: 2 * time.Second,
		run:    damageReplica(func(data []byte) []byte { return data[:len(data)/2] }),
	},
}

// down takes a node out of the load's reach, as a load balancer would, and then does something to it.
func (d *drill) down(i int, do func(*child.Node)) {
	d.load.serving[i].Store(false)
	do(d.cluster.Nodes[i])
}

func (d *drill) up(ctx context.Context, hosts ...int) error {
	err := d.cluster.Start(ctx, hosts...)
	for _, i := range hosts {
		d.load.serving[i].Store(true)
	}
	return err
}

// goOn waits until writes have been taken on every shard again, and then for the drill's hold.
func (d *drill) goOn(ctx context.Context) error {
	goal := d.load.batches.Load() + 10
	if err := load.Await(ctx, "writes resume", func() bool { return d.load.batches.Load() >= goal }); err != nil {
		return err
	}
	return load.Sleep(ctx, d.hold)
}

// owners asks one node who owns each shard.
func (d *drill) owners(ctx context.Context, asked int) (owners []string) {
	region, _ := d.load.direct[asked].Cluster(ctx) // no answer shows as no owners
	for _, s := range region.Shards {
		owners = append(owners, s.Owner)
	}
	return owners
}

// balanced waits until the given nodes, and no others, own the shards evenly.
func (d *drill) balanced(ctx context.Context, hosts ...int) (owners []string, _ error) {
	err := load.Await(ctx, fmt.Sprint("the shards are balanced over ", len(hosts), " nodes"), func() bool {
		owners = d.owners(ctx, hosts[0])
		counts := make([]int, len(hosts))
		owned := 0
		for n, i := range hosts {
			counts[n] = len(
				slices.DeleteFunc(
					slices.Clone(owners), func(name string) bool { return name != d.cluster.NodeName(i) }),
			)
			owned += counts[n]
		}
		return owned > 0 && owned == len(owners) && slices.Max(counts)-slices.Min(counts) <= 1
	})
	return owners, err
}

// without waits until the other two nodes have all shards and take writes.
func (d *drill) without(ctx context.Context, gone int) error {
	if _, err := d.balanced(ctx, (gone+1)%3, (gone+2)%3); err != nil {
		return err
	}
	return d.goOn(ctx)
}

// killOne takes the nodes in turn, as the one that leads the journal is the worst to lose.
func killOne(ctx context.Context, d *drill) error {
	for i := range child.JournalNodes {
		d.down(i, (*child.Node).Kill)
		if err := d.without(ctx, i); err != nil {
			return err
		}
		if err := d.up(ctx, i); err != nil {
			return err
		}
	}
	return nil
}

func killAll(ctx context.Context, d *drill) error {
	d.cluster.Kill()
	return d.up(ctx, 0, 1, 2)
}

// pauseOwner, like the partitions, takes the first node, which owns the catalog as well as its shards.
func pauseOwner(ctx context.Context, d *drill) error {
	d.down(0, func(n *child.Node) { n.Signal(syscall.SIGSTOP) })
	err := d.without(ctx, 0)
	d.cluster.Nodes[0].Signal(syscall.SIGCONT)
	d.load.serving[0].Store(true) // at once, while it still believes that it is an owner
	return err
}

// partition leaves the cut-off node in the load's reach, so that it is asked throughout.
func partition(ctx context.Context, d *drill) error {
	h := d.cluster.Hosts[0]
	if err := cut(ctx, h, h.Port+1, h.Port+3); err != nil {
		return err
	}
	return errors.Join(d.without(ctx, 0), heal(ctx, h), d.cluster.Nodes[0].AwaitReady(ctx))
}

// cutGossip cuts gossip alone, and then the calls between nodes too. The journal stays reachable,
// so that two nodes may both try to write a shard.
func cutGossip(ctx context.Context, d *drill) error {
	h := d.cluster.Hosts[0]
	for lastPort := h.Port + 1; lastPort <= h.Port+2; lastPort++ {
		if err := cut(ctx, h, h.Port+1, lastPort); err != nil {
			return err
		}
		if err := errors.Join(d.without(ctx, 0), load.Sleep(ctx, 3*d.hold), heal(ctx, h)); err != nil {
			return err
		}
		if _, err := d.balanced(ctx, 0, 1, 2); err != nil {
			return err
		}
	}
	return nil
}

func joinAndLeave(ctx context.Context, d *drill) error {
	before := d.owners(ctx, 0)
	if err := d.up(ctx, 3); err != nil {
		return err
	}
	after, err := d.balanced(ctx, 0, 1, 2, 3)
	if err != nil {
		return err
	}
	moved := 0
	for shard := range before {
		if before[shard] != after[shard] {
			moved++
		}
	}
	d.note = fmt.Sprintf("the fourth node moved %d of %d shards", moved, len(before))
	if err := d.goOn(ctx); err != nil {
		return err
	}
	return d.stop(3)
}

func (d *drill) stop(i int) (err error) {
	d.down(i, func(n *child.Node) { err = n.Stop() })
	return err
}

func rollingRestart(ctx context.Context, d *drill) error {
	for i := range child.JournalNodes {
		if err := d.stop(i); err != nil {
			return err
		}
		if err := d.up(ctx, i); err != nil {
			return err
		}
	}
	return nil
}

// awaitRepair starts a node that has lost its copy of the journal. Afterwards another node is stopped, so that the
// journal's majority depends on the new copy.
func (d *drill) awaitRepair(ctx context.Context, i int, reported string) error {
	if err := d.up(ctx, i); err != nil {
		return err
	}
	node := d.cluster.Nodes[i]
	err := load.Await(ctx, "the node reports its repair", func() bool { return strings.Contains(node.Log(), reported) })
	if err := errors.Join(err, node.AwaitReady(ctx)); err != nil {
		return err
	}
	other := (i + 1) % child.JournalNodes
	if err := errors.Join(d.stop(other), d.goOn(ctx)); err != nil {
		return err
	}
	return d.up(ctx, other)
}

func wipeDisk(ctx context.Context, d *drill) error {
	d.down(0, (*child.Node).Kill)
	if err := os.RemoveAll(d.cluster.DataDir(0)); err != nil {
		return err
	}
	return d.awaitRepair(ctx, 0, "has taken the journal from the other nodes")
}

// damageReplica spoils the largest file of a stopped node's log. The node must find that, and repair itself.
func damageReplica(spoil func([]byte) []byte) func(context.Context, *drill) error {
	return func(ctx context.Context, d *drill) error {
		const victim = 1
		if err := errors.Join(d.goOn(ctx), d.stop(victim)); err != nil {
			return err
		}
		paths, _ := filepath.Glob(filepath.Join(d.cluster.DataDir(victim), "journal", "log", "0*"))
		var largest string
		var data []byte
		for _, path := range paths {
			if content, err := os.ReadFile(path); err == nil && len(content) > len(data) {
				largest, data = path, content
			}
		}
		if largest == "" {
			return errors.New("the log has no file to damage")
		}
		if err := os.WriteFile(largest, spoil(data), 0o600); err != nil {
			return err
		}
		d.note = "the node repaired itself"
		return d.awaitRepair(ctx, victim, "the journal has been repaired")
	}
}

// verify is rung verify.
func verify(ctx context.Context, c *client.Client) error {
	scans, err := c.VerifyFiles(ctx)
	for _, scan := range scans {
		for _, damage := range scan.Damage {
			err = errors.Join(err, fmt.Errorf("%s: %s", scan.Node, damage))
		}
	}
	region, statusErr := c.Cluster(ctx)
	for shard := client.Catalog; shard < len(region.Shards) && err == nil; shard++ {
		var v client.Verdict
		v, err = c.Verify(ctx, shard)
		for _, held := range v.Copies {
			if held.Rebuilt {
				err = errors.Join(err,
					fmt.Errorf("%s on %s has %v, and the journal %v", v.Name, held.Node, held.Found, held.Journal))
			}
		}
	}
	return errors.Join(err, statusErr)
}
