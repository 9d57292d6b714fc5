// Package drill breaks clusters and regions under load, and checks that no write is lost or doubled, and that a
// node stays within its memory limit.
package drill

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/internal/child"
	"github.com/rungdb/rung/loadtest/load"
)

// drillLimit ends a drill whose cluster does not recover.
const drillLimit = 4 * time.Minute

// Command holds the flags of rung-load drill.
type Command struct {
	Faults []string `arg:"" optional:"" help:"The faults to cause. Default: all."`
	Short  bool     `help:"Stay in each state for 1 s instead of 10."`
	Logs   string   `placeholder:"DIR" type:"existingdir" help:"Keep the nodes' logs there."`
}

// drill is a cluster of three journal nodes, with a host for a fourth node.
type drill struct {
	cluster *child.Cluster
	key     string
	hold    time.Duration
	load    *witness
	note    string
}

func (cmd *Command) hold() time.Duration {
	if cmd.Short {
		return time.Second
	}
	return 10 * time.Second
}

// choose picks the drills of one kind that are named, or all if none is.
func choose[F any](names []string, all []F, nameOf func(F) string) (chosen []F) {
	for _, name := range names {
		if i := slices.IndexFunc(all, func(f F) bool { return nameOf(f) == name }); i >= 0 {
			chosen = append(chosen, all[i])
		}
	}
	if len(names) == 0 {
		return all
	}
	return chosen
}

// Run carries the command out.
func (cmd *Command) Run(ctx context.Context, c *load.Settings) (err error) {
	inCluster := choose(cmd.Faults, faults, func(f fault) string { return f.name })
	ofRegions := choose(cmd.Faults, regionFaults, func(f regionFault) string { return f.name })
	ofKafka := choose(cmd.Faults, []string{backlogDrill}, strings.Clone)
	all := len(inCluster) + len(ofRegions) + len(ofKafka)
	if all < len(cmd.Faults) {
		return fmt.Errorf("not all of %q are drills; --help lists them", cmd.Faults)
	}
	var passed, skipped, more int
	if len(inCluster) > 0 {
		passed, skipped, err = cmd.drillCluster(ctx, c, inCluster)
	}
	if len(ofRegions) > 0 && err == nil {
		more, err = cmd.drillRegions(ctx, c, ofRegions)
		passed += more
	}
	for i := 0; i < len(ofKafka) && err == nil; i++ {
		if err = cmd.drillBacklog(ctx, c); err == nil {
			passed++
		}
	}
	fmt.Printf("drills: %d passed, %d failed, %d skipped\n", passed, all-passed-skipped, skipped)
	return err
}

func (cmd *Command) drillCluster(ctx context.Context, c *load.Settings, chosen []fault) (passed, skipped int, _ error) {
	hosts, err := child.LoopbackHosts(child.JournalNodes + 1)
	var noPartitions error
	if slices.ContainsFunc(chosen, func(f fault) bool { return f.partitions }) {
		noPartitions = enterNamespace(ctx)
		if noPartitions == nil {
			var stop func()
			hosts, stop, err = namespaceHosts(ctx, child.JournalNodes+1)
			defer stop()
		} else if len(cmd.Faults) > 0 {
			return 0, 0, fmt.Errorf("cannot partition: %w", noPartitions)
		}
	}
	if err != nil {
		return 0, 0, err
	}
	d, err := newDrill(c, hosts, cmd.hold())
	if err != nil {
		return 0, 0, err
	}
	defer os.RemoveAll(d.cluster.Dir)
	defer d.cluster.Kill()
	starting, cancel := context.WithTimeout(ctx, drillLimit)
	defer cancel()
	if err := d.cluster.Start(starting, 0, 1, 2); err != nil {
		return 0, 0, err
	}

	report := load.NewTable("drill", "writes", "lost", "doubled", "longest pause in writes", "target", "wrong ranks",
		"reads", "stale", "unanswered", "history", "")
	for n, f := range chosen {
		if f.partitions && noPartitions != nil {
			fmt.Printf("%s: SKIPPED: %v\n", f.name, noPartitions)
			skipped++
			continue
		}
		load.Status("%s", f.name)
		if err = d.run(ctx, f, fmt.Sprint(f.name, "-", n), c.Seed, report); err != nil {
			err = fmt.Errorf("%s: %w", f.name, err)
			break // the cluster is in no state for the next
		}
		passed++
	}
	return passed, skipped, errors.Join(err, report.Print(), cmd.keepLogs(d.cluster, ""))
}

func (cmd *Command) keepLogs(c *child.Cluster, prefix string) (err error) {
	for i, node := range c.Nodes {
		if node != nil && cmd.Logs != "" {
			err = errors.Join(
				err, os.WriteFile(filepath.Join(cmd.Logs, prefix+c.NodeName(i)+".log"), []byte(node.Log()), 0o600))
		}
	}
	return err
}

func newDrill(c *load.Settings, hosts []child.Host, hold time.Duration) (d *drill, err error) {
	d = &drill{key: rand.Text(), hold: hold}
	if d.cluster, err = c.NewCluster(hosts); err != nil {
		return nil, err
	}
	keys := filepath.Join(d.cluster.Dir, "keys")
	// Small limits, so that checkpoints and trimming go on throughout.
	d.cluster.Args = []string{"--keys-file", keys, "--checkpoint-bytes", "4MiB", "--journal-max-bytes", "8MiB"}
	return d, os.WriteFile(keys, []byte("admin "+d.key+" drill\n"), 0o600)
}

// run brings one fault about under load, and checks all that the load was told.
func (d *drill) run(ctx context.Context, f fault, board string, seed uint64, report *load.Table) (err error) {
	ctx, cancel := context.WithTimeout(ctx, drillLimit)
	defer cancel()
	var urls []string
	for i := range d.cluster.Hosts {
		urls = append(urls, d.cluster.URL(i))
	}
	if d.load, err = newWitness(board, urls, d.key); err != nil {
		return err
	}
	w := d.load
	if _, _, err := w.retrying[0].Define(ctx, client.Board{Name: board}); err != nil {
		return err
	}
	for i := range child.JournalNodes {
		w.serving[i].Store(true)
	}
	d.note = ""
	w.start(ctx, seed)
	if err = d.provoke(ctx, f); err != nil {
		cancel()
	}
	w.stop()
	if err != nil {
		return err
	}

	var lost, doubled int64
	var wrongRanks int
	for host := range child.JournalNodes {
		l, x, err := w.compare(ctx, host)
		if err != nil {
			return err
		}
		wrong, err := w.checkRanks(ctx, host)
		if err != nil {
			return err
		}
		wrongRanks += wrong
		lost = max(lost, l)
		doubled = max(doubled, x)
	}
	history := porcupine.CheckOperationsTimeout(counters, w.history, time.Minute)
	report.Add(
		f.name,
		load.Count(float64(w.writes)),
		fmt.Sprint(lost),
		fmt.Sprint(doubled),
		fmt.Sprintf("%.1f s", w.longestGap.Seconds()),
		describeTarget(w.longestGap, f.target),
		fmt.Sprint(wrongRanks),
		load.Count(float64(w.reads)),
		fmt.Sprint(w.stale),
		fmt.Sprint(w.unserved),
		strings.ToLower(string(history)),
		d.note,
	)
	switch {
	case w.failure != nil:
		return fmt.Errorf("a request failed in spite of retries: %w", w.failure)
	case lost+doubled > 0 || history != porcupine.Ok:
		return errors.New("writes were lost or doubled, or a member's history is not linearizable")
	case wrongRanks > 0:
		return errors.New("ranks do not follow from the acknowledged writes")
	case w.unserved > 0 && !f.outage:
		return fmt.Errorf("reads went unanswered: %w", w.firstUnserved)
	}
	patient, err := client.New(client.Config{URL: urls[0], Key: d.key})
	if err != nil {
		return err
	}
	return verify(ctx, patient)
}

// describeTarget only reports a miss, as a pause depends on the machine.
func describeTarget(pause, target time.Duration) string {
	if pause > target {
		return fmt.Sprint(target, ", MISSED")
	}
	return fmt.Sprint(target, ", met")
}

func (d *drill) provoke(ctx context.Context, f fault) error {
	if err := d.goOn(ctx); err != nil {
		return err
	}
	if err := f.run(ctx, d); err != nil {
		return err
	}
	for i := range child.JournalNodes {
		if err := d.cluster.Nodes[i].AwaitReady(ctx); err != nil {
			return err
		}
	}
	if _, err := d.balanced(ctx, 0, 1, 2); err != nil {
		return err
	}
	return d.goOn(ctx)
}

// Help is what kong adds to the command's help.
func (*Command) Help() string {
	return "The faults are kill-one, kill-all, pause, partition, gossip-cut, join-leave, rolling-restart, wipe, " +
		"bit-flip, truncate, region-delay, region-cut, region-failover and kafka-backlog."
}
