package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rungdb/rung/client"
)

func TestKeysAndReadersHaveRates(t *testing.T) {
	t.Parallel()
	keys := writeFile(t, "keys", "admin k1 ops\nread k2 \"web site\"\n")
	n := startNode(t, "--shards", "1", "--keys-file", keys, "--key-rate", "2", "--key-rates", "ops=0",
		"--user-read-rate", "2")
	limited := func(headers ...string) (a answer) {
		for i := 0; i < 300 && a.status != 429; i++ {
			a = n.call("GET", "/v1/boards", "", headers...)
		}
		return a
	}
	limited("Authorization: Bearer k2").expect(t, 429, `key \"web site\" is over its limit of 2 requests a second`)
	limited("Authorization: Bearer k1", "Rung-User: ana").expect(t, 429, "the user is over the limit of 2 reads")
	n.call("GET", "/v1/boards", "", "Authorization: Bearer k1", "Rung-User: bo").expect(t, 200, "")
	limited("Authorization: Bearer k1").expect(t, 200, "")
	expectFailure(t, `no key in`, n.command("--key-rates", "nobody=1")...)
}

func TestAnomaliesNameTheBotAndChangeNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "2")
	ctx := boundedContext(t)
	write := func(events int, event func(i int) client.Event) {
		list := make([]client.Event, events)
		for i := range list {
			list[i] = event(i)
			list[i].Board = "b"
			list[i].Add = "1"
		}
		_, err := n.client.Write(ctx, list)
		must(t, err)
	}
	write(20, func(i int) client.Event { return client.Event{Member: fmt.Sprint("m", i)} })
	time.Sleep(8 * time.Second) // The detector compares the last third of a new board's life with the rest.
	write(600, func(i int) client.Event {
		return []client.Event{
			{Member: "farmed", User: "a-secret-user"},
			{Member: "viral", User: fmt.Sprint(i)},
			{Member: fmt.Sprint("m", i%100), User: fmt.Sprint(i)},
		}[i%3]
	})
	found, err := n.client.Anomalies(ctx, "b", "")
	must(t, err)
	const want = "[{farmed high [surge few_users] 200 0 200 1 1} {viral low [surge] 200 0 200 200 0.015}]"
	if got := fmt.Sprint(found); got != want {
		t.Error(got)
	}
	must(t, loadSpec(t, n).check("GET", "/v1/boards/b/anomalies", n.call("GET", "/v1/boards/b/anomalies", "")))
	n.awaitAnswer("~/b/members/farmed", `"score":200`)
	expectOnDisk(t, n.dir, "farmed")
	if len(filesWith(t, n.dir, "a-secret-user")) > 0 {
		t.Error("a user is stored as sent")
	}
}

func TestAnAccumulatorSendsEachSumOnce(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "2")
	ctx := boundedContext(t)
	var losing atomic.Bool
	sums := connect(t,
		client.Config{URL: n.proxy(func(*http.Request) bool { return losing.Load() }), RetryFor: -1}).NewAccumulator()
	var adders sync.WaitGroup
	for range 10 {
		adders.Go(func() {
			for range 100 {
				must(t, sums.Add("b", "hot", client.Float(0.1+0.2)))
			}
		})
	}
	adders.Wait()
	losing.Store(true)
	if sums.Flush(ctx) == nil || sums.Add("b", "", "1") == nil {
		t.Error("a lost answer, or an empty member, is no error")
	}
	losing.Store(false)
	must(t, sums.Add("b", "hot", "10"))
	must(t, sums.Flush(ctx))
	n.expectScores("b", "hot=310")
	if n.metric(`rung_events_total{outcome="applied"}`) != 2 {
		t.Error("the increments were not sent as two events")
	}
}

func TestAGlobalWindowFadesAlsoInARegionThatIsCutOff(t *testing.T) {
	t.Parallel()
	eu, us, _ := newThreeRegions(t)
	eu.region.SetPeers("us")
	us.region.SetPeers("eu")
	restartRegions(eu, us)
	eu.call("PUT", "/v1/boards/w",
		`{"global":"sum","window":{"bucket":"1s","steps":[{"upTo":"4s"},{"upTo":"12s","weight":0.5}]}}`)
	us.writeScores("w", `{"member":"hot","add":10}`)
	eu.writeScores("w", `{"member":"hot","add":2}`)
	awaitAnswerInAll("~/w/top?scope=global", "1:hot=6 of 1", eu, us)
	us.region.Partitioned.Store(true)
	eu.awaitAnswer("~/w/top?scope=global", `"entries":[],"total":0`)
}

// Several features share this test, because a cluster takes long to start.
func TestSeasonsAndTrendsInACluster(t *testing.T) {
	t.Parallel()
	r := startRegion(t, 3, 3, "--shards", "4", "--standbys", "1")
	nodes := []*node{r.node(0), r.node(1), r.node(2)}
	final := playSeason(nodes[1])
	want := seasonReads(nodes[0])
	expectSeasonReads(nodes[1], want)

	trending := client.Board{Name: "t", Scoring: &client.Scoring{
		Window: &client.Window{
			Bucket: "1m",
			Steps:  []client.Step{{UpTo: "1h"}},
		},
		Actions: map[string]client.Action{"LIKE": {Weight: "1", Once: true}},
	}}
	_, _, err := nodes[0].client.Define(boundedContext(t), trending)
	must(t, err)
	must(t, nodes[0].client.DefineCounter(boundedContext(t), "c", client.Counter{Kind: "unique", Exact: true}))
	like := func(n *node) {
		var events []client.Event
		for i := range 40 {
			events = append(events,
				client.Event{Board: "t", Member: fmt.Sprint("term", i%8), Action: "LIKE", User: fmt.Sprint(i)})
		}
		_, err := n.client.Write(boundedContext(t), events)
		must(t, errors.Join(err, n.client.Visit(boundedContext(t), "c", "1", "2", "3", "ana", "bo")))
	}
	like(nodes[1])
	nodes[0].call("PUT", "/v1/hidden/term7", "")
	time.Sleep(time.Second) // A hide is promised to show on every node within a second.
	for _, n := range nodes {
		top := n.freshAnswer("GET", "/v1/boards/t/top", "")
		if !strings.Contains(top, "term6") || strings.Contains(top, "term7") {
			t.Error(top)
		}
	}
	nodes[0].Kill()
	like(nodes[2])
	if got := nodes[1].scores("t"); len(got) != 7 ||
		slices.ContainsFunc(got, func(s string) bool { return !strings.HasSuffix(s, "=5") }) {
		t.Errorf("after a failover the board is %v", got)
	}
	nodes[1].awaitAnswer("/v1/counters/c?user=bo", `"count":5,"name":"c","kind":"unique","exact":true,"visited":true`)
	page, err := nodes[1].client.Events(boundedContext(t), "term3", client.EventQuery{})
	must(t, err)
	if result, err := nodes[2].client.Void(boundedContext(t), "t", "term3", "", page.Events[0].Ref); err != nil ||
		result.Score != "4" {
		t.Errorf("a void gives %v, %v", result, err)
	}
	nodes[1].rung("import", "s", writeFile(t, "new.csv", "member,score\nana,1\n"), "--replace")
	_, err = nodes[2].client.ClosePeriod(boundedContext(t), "s", "2")
	must(t, err)
	nodes[2].awaitAnswer("~/s/members/ana/history", "2:1=1/1")
	expectSeasonReads(nodes[2], want)

	nodes[2].erase("forget-me")
	want = seasonReads(nodes[1])
	expectSeasonReads(nodes[2], want)
	if strings.Contains(strings.Join(want, ""), "forget-me") || seasonChecksum(nodes[1]) != final.Checksum {
		t.Error("the erased member shows, or the checksum no longer holds")
	}
}
