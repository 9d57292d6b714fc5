package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/internal/child"
)

func writeMembers(n *node, board string, count int) {
	n.t.Helper()
	events := make([]client.Event, count)
	for i := range events {
		events[i] = client.Event{Board: board, Member: fmt.Sprint("m", i), Add: client.Int(int64(i % 50))}
	}
	_, err := n.client.Write(boundedContext(n.t), events)
	must(n.t, err)
}

// archivePeriod gives a seasonal board a final period, and waits until that has left memory.
func archivePeriod(n *node) {
	n.t.Helper()
	n.call("PUT", "/v1/boards/s", `{"reset":{"every":"manual","grace":"0s"}}`)
	before := n.metric("rung_shard_entries")
	writeMembers(n, "s", 3000)
	n.call("POST", "/v1/boards/s/periods/1/close", "")
	eventually(n.t, "the period leaves memory", func() bool { return n.metric("rung_shard_entries") == before })
}

// keptAnswers are reads of live scores, of the audit trail and of an archived period.
func keptAnswers(n *node) string {
	var answers string
	paths := []string{"/v1/boards/b/top", "/v1/members/m7/events", "/v1/boards/s/top?period=1&offset=2990"}
	for _, path := range paths {
		answer := n.call("GET", path, "")
		answer.expect(n.t, 200, `"member":"m`)
		answers += varyingFields.ReplaceAllString(answer.body, "")
	}
	return answers
}

func TestOneNodeBecomesThreeAndOutlivesItsDisk(t *testing.T) {
	t.Parallel()
	flags := []string{"--shards", "2", "--keep-final", "1s"}
	one := startNode(t, flags...)
	writeMembers(one, "b", 100)
	archivePeriod(one)
	want := keptAnswers(one)
	must(t, one.Stop())

	r := startRegion(t, 3, 0, flags...)
	must(t, os.Rename(one.dir, r.DataDir(1)))
	must(t, r.StartFirst(boundedContext(t), 3))
	r.Nodes[1].Kill()
	must(t, os.RemoveAll(r.DataDir(1)))
	must(t, r.Start(boundedContext(t), 1))
	r.Nodes[0].Kill()
	for _, n := range []*node{r.node(1), r.node(2)} {
		writeMembers(n, "other", 5)
		if got := keptAnswers(n); got != want {
			t.Errorf("the cluster answers\n%s\nand the node answered\n%s", got, want)
		}
	}
}

func TestADamagedNodeRepairsItselfOnlyFromASoundMajority(t *testing.T) {
	t.Parallel()
	r := startRegion(t, 3, 3, "--shards", "2", "--keep-final", "1s")
	archivePeriod(r.node(0))
	writeMembers(r.node(0), "b", 100)
	want := keptAnswers(r.node(2))
	r.Kill()
	flipBitInLast(t, r.DataDir(2), "log/*.log", "m99")
	must(t, os.Truncate(filepath.Join(r.DataDir(2), "history.db"), 5000))
	must(t, os.RemoveAll(filepath.Join(r.DataDir(2), "history.db-wal")))
	log := filesWith(t, filepath.Join(r.DataDir(2), "journal", "log"), "m98")[0]
	before := describeTree(t, log)

	for _, i := range []int{0, 2} {
		started, err := child.StartNode(boundedContext(t), r.Command(i)...)
		must(t, err)
		r.Nodes[i] = started
	}
	r.node(2).awaitLog("not repaired while the majority is in doubt", 1)
	if describeTree(t, log) != before {
		t.Error("the damaged log was changed while only one other node was up")
	}
	must(t, r.Start(boundedContext(t), 1))
	r.node(2).awaitLog("the journal has been repaired", 1)
	r.node(2).awaitLog("the file of final standings has been repaired", 1)
	must(t, r.Nodes[2].AwaitReady(boundedContext(t)))
	r.Nodes[0].Kill()
	writeMembers(r.node(2), "other", 5)
	if got := keptAnswers(r.node(2)); got != want {
		t.Errorf("the repaired node answers\n%s\nand answered\n%s", got, want)
	}
}

func TestFiveJournalNodesSurviveTwoLosses(t *testing.T) {
	t.Parallel()
	r := startRegion(t, 5, 0, "--shards", "4")
	r.Seats = 5
	must(t, r.StartFirst(boundedContext(t), 5))
	n := r.node(4)
	writeMembers(n, "b", 2)
	r.Nodes[0].Kill()
	r.Nodes[1].Kill()
	writeMembers(n, "b", 2)
	n.expectScores("b", "m1=2 m0=0")
}

func TestAClusterWithFullDisksRefusesWritesAndServesReads(t *testing.T) {
	t.Parallel()
	requireCommand(
		t, "the right to mount a tmpfs in a namespace", "unshare", "-rm", "mount", "-t", "tmpfs", "tmpfs", t.TempDir())
	r := startRegion(t, 3, 0, "--shards", "2")
	for i := range 3 {
		must(t, os.Mkdir(r.DataDir(i), 0o700))
	}
	r.Wrapper = []string{"unshare", "-rm", "sh", "-c",
		`for dir in "$0"/n?; do mount -t tmpfs -o size=32m tmpfs "$dir"; done; exec "$@"`, r.Dir}
	must(t, r.StartFirst(boundedContext(t), 3))
	filler := func(i int) string { return fmt.Sprint("/proc/", r.Nodes[i].PID(), "/root", r.DataDir(i), "/filler") }
	fill := func(i int) {
		expectFailure(t, "No space left", "dd", "if=/dev/zero", "of="+filler(i), "bs=1M", "count=64")
		r.node(i).awaitAnswer("/readyz", "disk_full")
	}
	writeMembers(r.node(0), "b", 2)
	fill(0)
	writeMembers(r.node(1), "b", 2)
	r.node(0).awaitAnswer("/v1/boards/b/members/m1?consistency=strong", `"score":2`)
	fill(1)
	fill(2)
	for i := range 3 {
		r.node(i).call("POST", "/v1/boards/b/scores", oneScore).expect(t, 503, "disk_full")
		r.node(i).awaitAnswer("/v1/boards/b/members/m1", `"score":2`)
	}
	for i := range 3 {
		must(t, os.Remove(filler(i)))
	}
	writeMembers(r.node(0), "b", 2)
	r.node(2).awaitAnswer("/v1/boards/b/members/m1?consistency=strong", `"score":3`)
}

func TestAThousandErasuresCostLittleDiskAndNobodyElsesEvents(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--journal-max-bytes", "64MiB")
	writeMembers(n, "b", 1001)
	diskBytes := func() (bytes int64) {
		must(t, filepath.Walk(n.dir, func(_ string, info fs.FileInfo, err error) error {
			if err == nil {
				bytes += info.Size()
			}
			return nil
		}))
		return bytes
	}
	before := diskBytes()
	var last client.Receipt
	for i := range 1000 {
		last = n.erase(fmt.Sprint("m", i))
	}
	n.awaitAnswer("/v1/erasures/"+last.ID, `"database":true`)
	grown := diskBytes() - before
	t.Logf("1,000 erasures took %d KiB", grown>>10)
	if grown >= 10<<20 {
		t.Error("that is 10 MiB or more")
	}
	n.call("GET", "/v1/members/m1000/events", "").expect(t, 200, `"outcome":"applied"`)
}
