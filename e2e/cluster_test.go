package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/internal/child"
)

// region is a cluster on loopback. Its faults under load are the drills of rung-load.
type region struct {
	*child.Cluster
	t *testing.T
}

func startRegion(t *testing.T, hosts, nodes int, args ...string) region {
	places, err := child.LoopbackHosts(hosts)
	must(t, err)
	return startRegionOn(t, places, nodes, args...)
}

func startRegionOn(t *testing.T, places []child.Host, nodes int, args ...string) region {
	cluster, err := child.NewCluster(program("rungd"), t.TempDir(), places, args...)
	must(t, err)
	t.Cleanup(func() {
		cluster.Kill()
		for _, n := range cluster.Nodes {
			if n != nil {
				checkLog(t, n.Log())
			}
		}
	})
	must(t, cluster.Start(patiently(t), []int{0, 1, 2, 3, 4}[:nodes]...))
	return region{cluster, t}
}

func (r region) node(i int) *node {
	return &node{Node: r.Nodes[i], t: r.t, client: connect(r.t, client.Config{URL: r.URL(i), RetryFor: patience})}
}

var perAnswer = regexp.MustCompile(`"asOf":"[^"]*"`)

// fresh repeats a read that is flagged stale or refused, as it may be on a busy machine.
func (n *node) fresh(method, path, body string) (text string) {
	n.t.Helper()
	eventually(n.t, "a fresh answer to "+path, func() bool {
		a := n.call(method, path, body)
		text = fmt.Sprint(a.status, " ", perAnswer.ReplaceAllString(a.body, ""))
		return a.status != 503 && a.header.Get("Rung-Stale") != "true" && !strings.Contains(text, `"stale":true`)
	})
	return text
}

// everyRead asks all that can be asked about board b.
func (n *node) everyRead() (answers []string) {
	for _, path := range []string{
		"/top?limit=1000", "/top?offset=7&limit=5", "/top?offset=2500&limit=30", "/top?offset=4990", "/top?offset=9999", "/members/m17",
		"/members/m3", "/members/m17/around?limit=7", "/count?min=10&max=20.5", "/count?", "/export?format=jsonl",
	} {
		separator := map[bool]string{true: "&", false: "?"}[strings.Contains(path, "?")]
		for _, options := range []string{"ranks=ordinal", "ranks=competition&consistency=strong"} {
			answers = append(answers, n.fresh("GET", "/v1/boards/b"+path+separator+options, ""))
		}
	}
	_, cursor := digest(n.call("GET", "/v1/boards/b/top?offset=1200", "").body)
	return append(answers,
		n.fresh("GET", "/v1/boards/b/top?ranks=competition&cursor="+cursor, ""),
		n.fresh("POST", "/v1/boards/b/lookup", `{"members":["m1","m3","m4000","nobody","m77"]}`),
		n.fresh("GET", "/api/rank/v1/list?rankKey=b&page=40&bizId=m9&needTotal=true", ""),
		n.fresh("GET", "/v1/hidden", ""), n.fresh("GET", "/v1/boards", ""), n.fresh("GET", "/v1/boards/gone", ""))
}

func (n *node) answersLike(want []string) {
	n.t.Helper()
	for i, got := range n.everyRead() {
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
		events[i] = client.Event{Board: "b", Member: fmt.Sprint("m", i), Add: client.Int(int64(i * 7 % 60)), Meta: []byte(`{"name":"x"}`)}
	}
	_, err := one.client.Write(t.Context(), events)
	must(t, err)
	eventually(t, "checkpoints", func() bool { return one.metric("rung_checkpoint_seconds_count") >= 10 })
	one.call("PUT", "/v1/hidden/m3", "")
	one.call("PUT", "/v1/boards/gone", "")
	one.call("DELETE", "/v1/boards/gone", "")
	want, file := one.everyRead(), filepath.Join(t.TempDir(), "backup")
	one.rung("backup", file)

	r := startRegion(t, 5, 5, "--shards", "10", "--standbys", "1")
	rung := []string{program("rung"), "--url", r.URL(4)}
	data, err := os.ReadFile(file)
	must(t, err)
	refuses(t, "cut short", append(rung, "restore", writeFile(t, "cut", string(data[:len(data)/2])))...)
	data[len(data)/2] ^= 1
	refuses(t, "the backup is damaged", append(rung, "restore", writeFile(t, "flipped", string(data)))...)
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
	refuses(t, "restore into an empty one", append(rung, "restore", file)...)
	for i := range r.Nodes {
		r.node(i).answersLike(want)
	}
	if _, err := os.Stat(r.DataDir(4)); err == nil {
		t.Error("a node that is not in --join made a data directory")
	}
	if out := r.node(3).rung("verify"); strings.Count(out, "2 of 2 copies agree") != 10 || strings.Count(out, "files are sound") != 3 {
		t.Errorf("rung verify said:\n%s", out)
	}

	// Ids came along, and the standbys answer for a node that is lost.
	results, err := r.node(3).client.Write(t.Context(), events[:50])
	if must(t, err); slices.ContainsFunc(results, func(r client.Result) bool { return r.Outcome != client.Duplicate }) {
		t.Errorf("events sent again after the restore gave %v", results)
	}
	r.Nodes[4].Kill()
	r.node(3).call("GET", "/v1/boards/b/count", "").is(t, 200, `"count":4999`)
	r.node(0).answersLike(want)

	// And back, from a backup of the restored region.
	r.node(1).rung("backup", file)
	refuses(t, "create it with --shards 10", program("rung"), "--url", startNode(t).URL, "restore", file)
	again := startNode(t, "--shards", "10")
	again.rung("restore", file)
	again.crash()
	again.answersLike(want)
}

func TestClusterPromises(t *testing.T) {
	t.Parallel()
	r := startRegion(t, 4, 3, "--shards", "4")
	nodes := []*node{r.node(0), r.node(1), r.node(2)}

	t.Run("a write shows in a member read anywhere, and in any read where it was sent", func(t *testing.T) {
		var writers sync.WaitGroup
		for i, writer := range nodes {
			writers.Go(func() {
				member, other := fmt.Sprint("m", i), nodes[(i+1)%3].client
				for score := range int64(15) {
					_, err := writer.client.Submit(t.Context(), &client.Event{Board: "b", Member: member, Set: client.Int(score)})
					there, err2 := other.Member(t.Context(), "b", member, client.Query{})
					top, err3 := writer.client.Top(t.Context(), "b", client.Query{})
					inTop := slices.ContainsFunc(top.Entries, func(e client.Entry) bool { return e.Member == member && e.Score == client.Int(score) })
					if err := errors.Join(err, err2, err3); err != nil || !there.Stale && there.Score != client.Int(score) || !top.Stale && !inTop {
						t.Errorf("after %s got %d: %v, %v, %v", member, score, there, top, err)
					}
				}
			})
		}
		writers.Wait()
	})

	t.Run("a write lands on the board that was made again elsewhere", func(t *testing.T) {
		for round := range 6 {
			admin, writer := nodes[round%3], nodes[(round+1)%3]
			admin.call("DELETE", "/v1/boards/again", "")
			_, _, err := admin.client.Define(t.Context(), client.Board{Name: "again"})
			must(t, err)
			_, err = writer.client.Submit(t.Context(), &client.Event{Board: "again", Member: "ana", Add: "1"})
			must(t, err)
			if got := admin.fresh("GET", "/v1/boards/again/members/ana", ""); !strings.Contains(got, `"score":1,`) {
				t.Errorf("ana is %s", got)
			}
		}
	})

	t.Run("a node that does not belong is refused, and its data left alone", func(t *testing.T) { checkRefusals(t, r) })

	t.Run("verify finds a flipped bit in one replica", func(t *testing.T) {
		flipLast(t, r.DataDir(2), "journal-shard-*", "ana")
		if out, err := nodes[0].tryRung("verify"); err == nil || !regexp.MustCompile(`n3: journal-shard-\d is damaged`).MatchString(out) {
			t.Errorf("rung verify ended with %v and said:\n%s", err, out)
		}
	})

	t.Run("without a majority reads are stale, and strong reads and writes are refused", func(t *testing.T) {
		nodes[0].Kill()
		nodes[2].Signal(syscall.SIGSTOP)
		left := nodes[1]
		eventually(t, "a stale top", func() bool { return strings.Contains(left.call("GET", "/v1/boards/b/top", "").body, `"stale":true`) })
		left.call("GET", "/v1/boards/b/members/m0", "").is(t, 200, `"stale":true`)
		left.call("GET", "/v1/boards/b/members/nobody", "").is(t, 404, `"stale":true`)
		left.call("GET", "/v1/boards/b/top?consistency=strong", "").is(t, 503, "unavailable")
		left.call("POST", "/v1/boards/b/scores", oneScore).is(t, 503, "")
		eventually(t, "not ready", func() bool { return left.call("GET", "/readyz", "").status == 503 })
	})
}

func checkRefusals(t *testing.T, r region) {
	fourth := func(args ...string) []string { return append(r.Command(3), args...) }
	refuses(t, "has another secret", fourth("--secret-file", writeFile(t, "secret", "another secret of enough length"))...)
	refuses(t, "needs at least 16", fourth("--secret-file", writeFile(t, "secret", "short\n"))...)
	refuses(t, "has 4 shards, and this one 8", fourth("--shards", "8")...)
	refuses(t, `is already named "n2"`, fourth("--name", "n2")...)
	refuses(t, `is in region "local"`, fourth("--region", "eu")...)
	refuses(t, "address already in use", fourth("--cluster-listen", "127.0.0.1:"+strconv.Itoa(r.Hosts[0].Port+1))...)
	refuses(t, "a cluster needs all of", program("rungd"), "--join", "a:1,b:1,c:1")

	one := startNode(t, "--shards", "4")
	one.call("POST", "/v1/boards/b/scores", oneScore)
	must(t, one.Stop())
	before := describeTree(t, one.dir)
	refuses(t, "belongs to a one-node region", fourth("--data", one.dir)...)
	if describeTree(t, one.dir) != before {
		t.Error("the refused node changed the directory")
	}
	refuses(t, "belongs to journal node 1 of 3", fourth("--data", r.DataDir(0))...)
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
