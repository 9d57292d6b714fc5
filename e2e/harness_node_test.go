package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/internal/child"
)

// node is a rungd that keeps its address and data over restarts.
type node struct {
	*child.Node
	t      *testing.T
	dir    string
	listen string
	args   []string
	// wrapper, if set, is a command that runs rungd.
	wrapper []string
	client  *client.Client
}

func newNode(t *testing.T, args ...string) *node {
	return &node{t: t, dir: t.TempDir(), listen: fmt.Sprint("127.0.0.1:", freePort(t)), args: args}
}

func startNode(t *testing.T, args ...string) *node {
	n := newNode(t, args...)
	n.start()
	return n
}

func (n *node) command(more ...string) []string {
	return slices.Concat(n.wrapper, []string{program("rungd"), "--listen", n.listen, "--data", n.dir}, n.args, more)
}

// launch starts the process, and returns once it listens. It may not be ready yet.
func (n *node) launch() {
	n.t.Helper()
	started, err := child.StartNode(boundedContext(n.t), n.command()...)
	must(n.t, err)
	n.t.Cleanup(func() {
		started.Kill()
		checkLog(n.t, started.Log())
	})
	n.Node = started
	if n.client == nil {
		n.client = connect(n.t, client.Config{URL: n.URL, RetryFor: waitLimit})
	}
}

// checkLog fails the test if a node reported a data race or a panic. It shows the log if the test has failed.
func checkLog(t *testing.T, log string) {
	if strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
		t.Errorf("rungd went wrong:\n%s", log)
	} else if t.Failed() {
		t.Logf("rungd's log:\n%s", log)
	}
}

// start starts the process, and returns once it is ready.
func (n *node) start() {
	n.t.Helper()
	n.launch()
	must(n.t, n.AwaitReady(boundedContext(n.t)))
}

// crash kills the node with SIGKILL, and starts it again.
func (n *node) crash() {
	n.t.Helper()
	n.Kill()
	n.start()
}

// awaitLog waits until the log has some text a number of times.
func (n *node) awaitLog(text string, times int) {
	n.t.Helper()
	must(n.t, n.Await(boundedContext(n.t), func() bool { return strings.Count(n.Log(), text) >= times }))
}

// rung runs the command line against the node, and fails the test if that does.
func (n *node) rung(args ...string) string {
	n.t.Helper()
	out, err := n.tryRung(args...)
	if err != nil {
		n.t.Fatalf("rung %q: %v\n%s", args, err, out)
	}
	return out
}

func (n *node) tryRung(args ...string) (string, error) {
	return run(n.t, append([]string{program("rung"), "--url", n.URL}, args...)...)
}

func connect(t *testing.T, cfg client.Config) *client.Client {
	c, err := client.New(cfg)
	must(t, err)
	return c
}

func (n *node) clientWithoutRetries() *client.Client {
	return connect(n.t, client.Config{URL: n.URL, RetryFor: -1})
}

// scores exports a board as "member=score" in rank order.
func (n *node) scores(board string) (list []string) {
	n.t.Helper()
	export, err := n.client.Export(boundedContext(n.t), board, "jsonl", client.Query{})
	must(n.t, err)
	defer export.Close()
	for decoder := json.NewDecoder(export); decoder.More(); {
		var e client.Entry
		must(n.t, decoder.Decode(&e))
		list = append(list, e.Member+"="+string(e.Score))
	}
	if len(list) != export.Total {
		n.t.Fatalf("the export has %d of %d entries", len(list), export.Total)
	}
	return list
}

// expectScores checks a whole board, given like "ana=2 bo=1".
func (n *node) expectScores(board, want string) {
	n.t.Helper()
	if got := strings.Join(n.scores(board), " "); got != want {
		n.t.Errorf("board %s holds %.500q, want %.500q", board, got, want)
	}
}

func (n *node) erase(member string) client.Receipt {
	n.t.Helper()
	receipt, err := n.client.Erase(boundedContext(n.t), member)
	must(n.t, err)
	return receipt
}

// findMetric sums the series of a metric. The name may include labels.
func (n *node) findMetric(name string) (sum float64, found bool) {
	for line := range strings.Lines(n.call("GET", "/metrics", "").body) {
		fields := strings.Fields(line)
		if fields[0] == name || strings.HasPrefix(fields[0], name+"{") {
			value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
			must(n.t, err)
			sum += value
			found = true
		}
	}
	return sum, found
}

// metric returns 0 for a metric that has no series yet. Use metricIs to check that one is 0.
func (n *node) metric(name string) float64 {
	sum, _ := n.findMetric(name)
	return sum
}

// metricIs reports whether a metric is exported and has a value.
func (n *node) metricIs(name string, want float64) bool {
	sum, found := n.findMetric(name)
	return found && sum == want
}
