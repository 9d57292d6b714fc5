package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/internal/child"
)

// writeLoad adds 1 to members from several writers, and counts what was acknowledged.
type writeLoad struct {
	writers sync.WaitGroup
	stopped atomic.Bool
	batches atomic.Int64

	mu                sync.Mutex
	acked, unanswered map[string]int
}

func startLoad(t *testing.T, c *client.Client) *writeLoad {
	l := &writeLoad{acked: map[string]int{}, unanswered: map[string]int{}}
	for w := range 6 {
		l.writers.Go(func() {
			for seq := uint64(1); !l.stopped.Load(); {
				events := make([]client.Event, 1+w*w*4)
				for i := range events {
					events[i] = client.Event{Board: "b", Member: fmt.Sprint("m", seq*7%500), Add: "1"}
					seq++
					if w%2 == 0 {
						events[i].Source = fmt.Sprint("writer-", w)
						events[i].Seq = seq
					}
				}
				results, err := c.Write(context.WithoutCancel(t.Context()), events)
				l.count(results)
				if err != nil {
					return
				}
			}
		})
	}
	t.Cleanup(l.stop)
	return l
}

func (l *writeLoad) count(results []client.Result) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range results {
		if r.Err() == nil {
			l.acked[r.Member]++
		} else {
			l.unanswered[r.Member]++
		}
	}
	l.batches.Add(1)
}

func (l *writeLoad) await(t *testing.T, batches int64) {
	goal := l.batches.Load() + batches
	eventually(t, "the load goes on", func() bool { return l.batches.Load() >= goal })
}

func (l *writeLoad) stop() {
	l.stopped.Store(true)
	l.writers.Wait()
}

// check verifies that every acknowledged write counts once. Unanswered writes may count only if that is allowed.
func (l *writeLoad) check(n *node, unansweredMayCount bool) {
	n.t.Helper()
	missing := maps.Clone(l.acked)
	for _, entry := range n.scores("b") {
		member, text, _ := strings.Cut(entry, "=")
		score, _ := strconv.Atoi(text)
		extra := score - l.acked[member]
		if extra < 0 || extra > 0 && (!unansweredMayCount || extra > l.unanswered[member]) {
			n.t.Errorf("%s has %d, with %d writes acknowledged and %d unanswered", member, score, l.acked[member],
				l.unanswered[member])
		}
		delete(missing, member)
	}
	if len(missing) > 0 {
		n.t.Errorf("%d members are missing", len(missing))
	}
}

// constantCheckpoints are flags with which a node writes checkpoints and trims its journal all the time.
var constantCheckpoints = []string{"--shards", "4", "--checkpoint-bytes", "8KiB", "--journal-max-bytes", "1KiB"}

func TestKillUnderLoadWithAClientThatRetries(t *testing.T) {
	t.Parallel()
	n := startNode(t, constantCheckpoints...)
	l := startLoad(t, n.client)
	for range 4 {
		eventually(t, "checkpoints", func() bool { return n.metric("rung_checkpoint_seconds_count") >= 5 })
		l.await(t, 20)
		n.crash()
	}
	l.await(t, 20)
	l.stop()
	if len(l.unanswered) > 0 {
		t.Errorf("writes to %d members failed", len(l.unanswered))
	}
	l.check(n, false)
	if !n.metricIs("rung_damaged_checkpoints", 0) {
		t.Errorf("a kill left %v checkpoints looking damaged", n.metric("rung_damaged_checkpoints"))
	}
}

func TestKillUnderLoadWithoutRetries(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	l := startLoad(t, n.clientWithoutRetries())
	l.await(t, 100)
	n.Kill()
	l.stop()
	n.start()
	l.check(n, true)
}

func TestSIGTERMAnswersEveryWriteThatItTakes(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	l := startLoad(t, n.clientWithoutRetries())
	l.await(t, 50)
	// One request is half sent when the signal comes.
	body := `{"board":"late","member":"ana","add":1}` + strings.Repeat(" ", 20_000)
	conn := n.dial()
	sendText(t, conn, strings.Replace(postHead(len(body)), "/boards/b", "", 1)+body[:10_000])
	l.await(t, 5)
	n.Signal(syscall.SIGTERM)
	eventually(t, "it stops listening", func() bool { return n.client.Ping(t.Context()) != nil })
	sendText(t, conn, body[10_000:])
	readAnswer(t, conn).expect(t, 200, "applied")
	must(t, n.Wait(waitLimit))
	l.stop()
	n.start()
	l.check(n, false)
	n.expectScores("late", "ana=1")
}

func TestOverloadIsRefusedAndARetryingClientGetsThrough(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--max-waiting", "50")
	l := startLoad(t, n.client)
	eventually(t, "a 429", func() bool { return strings.Contains(n.call("GET", "/metrics", "").body, `status="429"`) })
	l.await(t, 20)
	l.stop()
	if len(l.unanswered) > 0 {
		t.Errorf("writes to %d members failed", len(l.unanswered))
	}
	l.check(n, false)
}

func TestDefaultQueuesAdmit64RequestsOf1000Events(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	var senders sync.WaitGroup
	for range 64 {
		senders.Go(func() { n.call("POST", "/v1/boards/b/scores", eventArray(1000)).expect(t, 200, "results") })
	}
	senders.Wait()
	n.expectScores("b", "ana=64000")
}

func TestRefusalsAtStart(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "4")
	n.call("POST", "/v1/boards/b/scores", oneScore)
	rungd := program("rungd")
	unused := filepath.Join(t.TempDir(), "data")
	expectFailure(t, "is in use by another rungd", rungd, "--data", n.dir, "--listen", "127.0.0.1:0")
	expectFailure(t, "address already in use", rungd, "--data", unused, "--listen", n.listen)
	expectFailure(t, "give --keys-file", rungd, "--data", unused, "--listen", ":0")
	expectFailure(t, "--shards must be 1 to 1024", rungd, "--data", unused, "--shards", "0")
	expectFailure(t, "line 2: the role must be", rungd, "--data", unused,
		"--keys-file", writeFile(t, "keys", "read a b\nsecret admin ops"))
	expectFailure(t, "it has no keys", rungd, "--data", unused, "--keys-file", writeFile(t, "keys", ""))
	if _, err := os.Stat(unused); err == nil {
		t.Error("a refused start made a data directory")
	}
	must(t, n.Stop())
	expectFailure(t, "created with 4 shards", "env", "RUNG_SHARDS=8", "RUNG_DATA="+n.dir, "RUNG_LISTEN=127.0.0.1:0",
		rungd)
	n.args = nil
	n.start()
	n.expectScores("b", "ana=1")
}

// flipBitInLast damages the last occurrence of some text in each of the journal's files that match a pattern.
func flipBitInLast(t *testing.T, dir, pattern, text string) {
	paths, _ := filepath.Glob(filepath.Join(dir, "journal", pattern))
	found := false
	for _, path := range paths {
		data, err := os.ReadFile(path)
		must(t, err)
		if at := bytes.LastIndex(data, []byte(text)); at >= 0 {
			data[at] ^= 1
			must(t, os.WriteFile(path, data, 0o600))
			found = true
		}
	}
	if !found {
		t.Fatalf("no file %s holds %q", pattern, text)
	}
}

func TestADamagedJournalIsNotServedUntilItIsSalvaged(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "1")
	for _, member := range []string{"first", "second", "third"} {
		n.call("POST", "/v1/boards/b/scores", `{"member":"`+member+`","set":1}`)
	}
	n.Kill()
	flipBitInLast(t, n.dir, "log/*", "second")
	for range 2 {
		expectFailure(t, "the journal is damaged", n.command()...)
	}
	expectFailure(t, "rungd --salvage", n.command()...)
	_, err := run(t, n.command("--salvage")...)
	must(t, err)
	n.start()
	n.call("POST", "/v1/boards/b/scores", oneScore)
	n.crash()
	n.expectScores("b", "ana=1 first=1")
}

func TestADamagedCheckpointIsReportedAndNothingIsLost(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "1", "--checkpoint-bytes", "1")
	n.call("POST", "/v1/boards/b/scores", `{"member":"somebody","set":1}`)
	eventually(t, "both checkpoints", func() bool { return n.metric("rung_checkpoint_seconds_count") >= 2 })
	n.Kill()
	flipBitInLast(t, n.dir, "checkpoints/shard-0.*", "somebody")
	n.start()
	n.expectScores("b", "somebody=1")
	if !strings.Contains(n.Log(), "a checkpoint is damaged") || n.metric("rung_damaged_checkpoints") == 0 {
		t.Error("the damage is not reported")
	}
}

func TestANodeKeepsRunningWithGOGCSet(t *testing.T) {
	t.Parallel()
	n := newNode(t, "--shards", "1")
	n.wrapper = []string{"env", "GOGC=200"}
	n.start()
	n.call("POST", "/v1/boards/b/scores", oneScore).expect(t, 200, "applied")
}

func TestAFullDiskRefusesWritesAndServesReads(t *testing.T) {
	t.Parallel()
	requireCommand(t, "the right to mount a tmpfs in a namespace", "unshare", "-rm", "mount", "-t", "tmpfs", "tmpfs",
		t.TempDir())
	// The disk lives in a namespace that a sleeping process holds, so that it outlasts the node.
	n := newNode(t, "--shards", "2")
	holder, err := child.Start("unshare", "-rm", "sh", "-c",
		`mount -t tmpfs -o size=16m tmpfs "$0" && echo mounted && exec sleep 600`, n.dir)
	must(t, err)
	defer holder.Kill()
	must(t, holder.Await(boundedContext(t), func() bool { return strings.Contains(holder.Log(), "mounted") }))
	n.wrapper = []string{"nsenter", "--preserve-credentials", "-U", "-m", "-t", strconv.Itoa(holder.PID())}
	n.start()
	n.call("POST", "/v1/boards/b/scores", oneScore).expect(t, 200, "applied")

	filler := filepath.Join("/proc", strconv.Itoa(holder.PID()), "root", n.dir, "filler")
	if err := os.WriteFile(filler, make([]byte, 32<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk gave %v", err)
	}
	for range 2 {
		n.call("POST", "/v1/boards/b/scores", oneScore).expect(t, 503, "disk_full")
		n.call("POST", "/v1/boards/b/scores", eventArray(2)).expect(t, 503, "disk_full")
		n.call("POST", "/v1/boards/new/scores", oneScore).expect(t, 503, "disk_full")
		n.call("GET", "/readyz", "").expect(t, 503, "disk_full")
		n.call("GET", "/v1/boards/b/top", "").expect(t, 200, `"score":1}`)
		n.Kill()
		n.launch()
		n.expectScores("b", "ana=1")
	}
	must(t, os.Remove(filler))
	n.call("POST", "/v1/boards/b/scores", oneScore).expect(t, 200, `"score":2`)
	n.crash()
	n.expectScores("b", "ana=2")
}

// A quota gives no warning, so here the write itself fails.
func TestAFailedWriteIsSettledOnceThereIsRoomAgain(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "1")
	n.call("POST", "/v1/boards/b/scores", oneScore)
	pid := strconv.Itoa(n.PID())
	requireCommand(t, "prlimit", "prlimit", "--pid", pid, "--fsize=8192:")

	events := make([]string, 500)
	for i := range events {
		events[i] = fmt.Sprintf(`{"member":"ana","add":1,"id":%d}`, i)
	}
	batch := "[" + strings.Join(events, ",") + "]"
	n.call("POST", "/v1/boards/b/scores", batch).expect(t, 503, `"outcome":"unknown"`)
	n.call("GET", "/v1/boards/b/top", "").expect(t, 200, `"score":1}`)

	requireCommand(t, "prlimit", "prlimit", "--pid", pid, "--fsize=unlimited:")
	eventually(t, "the batch is taken",
		func() bool { return n.call("POST", "/v1/boards/b/scores", batch).status == 200 })
	n.expectScores("b", "ana=501")
	n.crash()
	n.expectScores("b", "ana=501")
}
