package e2e

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/client"
)

// allReads returns the answers to every kind of read of board b.
func allReads(n *node) (answers []string) {
	for _, path := range []string{
		"/top?limit=1000", "/top?offset=7&limit=5", "/top?offset=2500&limit=30", "/top?offset=4990", "/top?offset=9999",
		"/members/m17", "/members/m3", "/members/m17/around?limit=7",
		"/count?min=10&max=20.5", "/count?", "/export?format=jsonl",
	} {
		separator := "?"
		if strings.Contains(path, "?") {
			separator = "&"
		}
		for _, options := range []string{"ranks=ordinal", "ranks=competition&consistency=strong"} {
			answers = append(answers, n.freshAnswer("GET", "/v1/boards/b"+path+separator+options, ""))
		}
	}
	_, cursor := summarize(n.call("GET", "/v1/boards/b/top?offset=1200", "").body)
	return append(answers,
		n.freshAnswer("GET", "/v1/boards/b/top?ranks=competition&cursor="+cursor, ""),
		n.freshAnswer("POST", "/v1/boards/b/lookup", `{"members":["m1","m3","m4000","nobody","m77"]}`),
		n.freshAnswer("GET", "/api/rank/v1/list?rankKey=b&page=40&bizId=m9&needTotal=true", ""),
		n.freshAnswer("GET", "/v1/hidden", ""),
		n.freshAnswer("GET", "/v1/boards", ""),
		n.freshAnswer("GET", "/v1/boards/gone", ""),
	)
}

func expectAllReads(n *node, want []string) {
	n.t.Helper()
	for i, got := range allReads(n) {
		if got != want[i] {
			n.t.Errorf("read %d at %s is\n%.600s\nwant\n%.600s", i, n.URL, got, want[i])
		}
	}
}

func TestFromOneNodeToFiveThatEachHoldSomeShards(t *testing.T) {
	t.Parallel()
	one := startNode(t, "--shards", "10", "--checkpoint-bytes", "200KiB")
	events := make([]client.Event, 5000)
	for i := range events {
		events[i] = client.Event{
			Board:  "b",
			Member: fmt.Sprint("m", i),
			Add:    client.Int(int64(i * 7 % 60)),
			Meta:   []byte(`{"name":"x"}`),
		}
	}
	_, err := one.client.Write(t.Context(), events)
	must(t, err)
	eventually(t, "checkpoints", func() bool { return one.metric("rung_checkpoint_seconds_count") >= 10 })
	one.call("PUT", "/v1/hidden/m3", "")
	one.call("PUT", "/v1/boards/gone", "")
	one.call("DELETE", "/v1/boards/gone", "")
	want := allReads(one)
	expectSuccesses(t, want, 3) // The hidden member is read twice, and the deleted board once.
	file := filepath.Join(t.TempDir(), "backup")
	one.rung("backup", file)

	r := startRegion(t, 5, 5, "--shards", "10", "--standbys", "1")
	rung := []string{program("rung"), "--url", r.URL(4)}
	data, err := os.ReadFile(file)
	must(t, err)
	expectFailure(t, "cut short", append(rung, "restore", writeFile(t, "cut", string(data[:len(data)/2])))...)
	data[len(data)/2] ^= 1
	expectFailure(t, "the backup is damaged", append(rung, "restore", writeFile(t, "flipped", string(data)))...)
	eventually(t, "each node owns two shards and no more copies are held than asked for", func() bool {
		status, _ := r.node(0).client.Cluster(t.Context())
		owned := map[string]int{}
		for _, s := range status.Shards {
			if len(s.Standbys) == 1 && s.MovingTo == "" {
				owned[s.Owner]++
			}
		}
		return fmt.Sprint(owned) == "map[n1:2 n2:2 n3:2 n4:2 n5:2]"
	})
	r.node(4).rung("restore", file)
	expectFailure(t, "restore into an empty one", append(rung, "restore", file)...)
	for i := range r.Nodes {
		expectAllReads(r.node(i), want)
	}
	if _, err := os.Stat(r.DataDir(4)); err == nil {
		t.Error("a node that is not in --join made a data directory")
	}
	out := r.node(3).rung("verify")
	if strings.Count(out, "2 of 2 copies agree") != 10 || strings.Count(out, "files are sound") != 3 {
		t.Errorf("rung verify said:\n%s", out)
	}

	// The backup held the event ids too. The standbys answer for a node that is lost.
	results, err := r.node(3).client.Write(t.Context(), events[:50])
	must(t, err)
	if slices.ContainsFunc(results, func(r client.Result) bool { return r.Outcome != client.Duplicate }) {
		t.Errorf("events sent again after the restore gave %v", results)
	}
	r.Nodes[4].Kill()
	r.node(3).call("GET", "/v1/boards/b/count", "").expect(t, 200, `"count":4999`)
	expectAllReads(r.node(0), want)

	// A backup of the restored region goes back into a single node.
	r.node(1).rung("backup", file)
	expectFailure(t, "create it with --shards 10", program("rung"), "--url", startNode(t).URL, "restore", file)
	again := startNode(t, "--shards", "10")
	again.rung("restore", file)
	again.crash()
	expectAllReads(again, want)
}

func TestClusterPromises(t *testing.T) {
	t.Parallel()
	r := startRegion(t, 4, 3, "--shards", "4")
	nodes := []*node{r.node(0), r.node(1), r.node(2)}

	t.Run("a write shows in a member read anywhere, and in any read where it was sent", func(t *testing.T) {
		var writers errgroup.Group
		ctx := boundedContext(t)
		for i, writer := range nodes {
			other := nodes[(i+1)%len(nodes)]
			writers.Go(func() error { return checkReadsAfterWrites(ctx, fmt.Sprint("m", i), writer, other) })
		}
		must(t, writers.Wait())
	})

	t.Run("a write lands on the board that was made again elsewhere", func(t *testing.T) {
		for round := range 6 {
			admin := nodes[round%3]
			writer := nodes[(round+1)%3]
			admin.call("DELETE", "/v1/boards/again", "")
			_, _, err := admin.client.Define(t.Context(), client.Board{Name: "again"})
			must(t, err)
			_, err = writer.client.Submit(t.Context(), &client.Event{Board: "again", Member: "ana", Add: "1"})
			must(t, err)
			got := admin.freshAnswer("GET", "/v1/boards/again/members/ana", "")
			if !strings.Contains(got, `"score":1,`) {
				t.Errorf("ana is %s", got)
			}
		}
	})

	t.Run("a node that does not belong is refused, and its data left alone", func(t *testing.T) { checkRefusals(t, r) })

	t.Run("verify finds a flipped bit in one node's files", func(t *testing.T) {
		nodes[0].call("POST", "/v1/checkpoint", "")
		eventually(t, "the node has its checkpoints",
			func() bool { return nodes[2].metric("rung_checkpoint_seconds_count") >= 5 })
		flipBitInLast(t, r.DataDir(2), "checkpoints/shard-*", "ana")
		if out, err := nodes[0].tryRung("verify"); err == nil ||
			!regexp.MustCompile(`n3: the checkpoint shard-\d.\d+ is damaged`).MatchString(out) {
			t.Errorf("rung verify ended with %v and said:\n%s", err, out)
		}
		eventually(t, "the node has replaced it", func() bool {
			_, err := nodes[0].tryRung("verify")
			return err == nil
		})
	})

	t.Run("without a majority reads are stale, and strong reads and writes are refused", func(t *testing.T) {
		nodes[0].Kill()
		nodes[2].Signal(syscall.SIGSTOP)
		left := nodes[1]
		eventually(t, "a stale top",
			func() bool { return strings.Contains(left.call("GET", "/v1/boards/b/top", "").body, `"stale":true`) })
		left.call("GET", "/v1/boards/b/members/m0", "").expect(t, 200, `"stale":true`)
		left.call("GET", "/v1/boards/b/members/nobody", "").expect(t, 404, `"stale":true`)
		left.call("GET", "/v1/boards/b/top?consistency=strong", "").expect(t, 503, "unavailable")
		left.call("POST", "/v1/boards/b/scores", oneScore).expect(t, 503, "")
		eventually(t, "not ready", func() bool { return left.call("GET", "/readyz", "").status == 503 })
	})
}

// checkReadsAfterWrites raises a member's score through one node. At once it reads the top there, and the member at
// another node. An answer that is flagged stale promises nothing, so it goes on until enough answers were fresh, and
// fails if ctx ends first.
func checkReadsAfterWrites(ctx context.Context, member string, writer, other *node) error {
	const wantFresh = 15
	var freshStandings, freshTops int
	for round := int64(1); freshStandings < wantFresh || freshTops < wantFresh; round++ {
		score := client.Int(round)
		_, writeErr := writer.client.Submit(ctx, &client.Event{Board: "b", Member: member, Set: score})
		standing, standingErr := other.client.Member(ctx, "b", member, client.Query{})
		top, topErr := writer.client.Top(ctx, "b", client.Query{})
		if err := errors.Join(writeErr, standingErr, topErr); err != nil {
			return fmt.Errorf("in round %d, after %d fresh member reads and %d fresh tops: %w",
				round, freshStandings, freshTops, err)
		}
		if !standing.Stale {
			freshStandings++
			if standing.Score != score {
				return fmt.Errorf("after %s got %s, another node answered %v", member, score, standing)
			}
		}
		if !top.Stale {
			freshTops++
			isWritten := func(e client.Entry) bool { return e.Member == member && e.Score == score }
			if !slices.ContainsFunc(top.Entries, isWritten) {
				return fmt.Errorf("after %s got %s, the same node answered %v", member, score, top)
			}
		}
	}
	return nil
}

// checkRefusals tries to start a fourth node in each of the ways in which it does not belong to the region.
func checkRefusals(t *testing.T, r region) {
	fourth := func(args ...string) []string { return append(r.Command(3), args...) }
	expectFailure(t, "has another secret",
		fourth("--secret-file", writeFile(t, "secret", "another secret of enough length"))...)
	expectFailure(t, "needs at least 16", fourth("--secret-file", writeFile(t, "secret", "short\n"))...)
	expectFailure(t, "has 4 shards, and this one 8", fourth("--shards", "8")...)
	expectFailure(t, `is already named "n2"`, fourth("--name", "n2")...)
	expectFailure(t, `is in region "local"`, fourth("--region", "eu")...)
	expectFailure(t, "address already in use",
		fourth("--cluster-listen", "127.0.0.1:"+strconv.Itoa(r.Hosts[0].Port+1))...)
	expectFailure(t, "a cluster needs all of", program("rungd"), "--join", "a:1,b:1,c:1")

	one := startNode(t, "--shards", "4")
	one.call("POST", "/v1/boards/b/scores", oneScore)
	must(t, one.Stop())
	before := describeTree(t, one.dir)
	expectFailure(t, "--join does not name this node", fourth("--data", one.dir)...)
	if describeTree(t, one.dir) != before {
		t.Error("the refused node changed the directory")
	}
	expectFailure(t, "belongs to a journal node", fourth("--data", r.DataDir(0))...)
}

func describeTree(t *testing.T, dir string) (text string) {
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			text += fmt.Sprintln(path, info.Size(), info.ModTime())
		}
		return err
	}))
	return text
}
