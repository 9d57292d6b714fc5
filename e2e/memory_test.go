package e2e

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/client"
)

var kilobyteOfMeta = fmt.Appendf(nil, `{"a":"%01000d"}`, 0)

// membersWithMeta returns events that bring a kilobyte each.
func membersWithMeta(board string, first, count int) []client.Event {
	events := make([]client.Event, count)
	for i := range events {
		events[i] = client.Event{Board: board, Member: fmt.Sprint(first + i), Set: "0", Meta: kilobyteOfMeta}
	}
	return events
}

// fillMemory writes to a board until the node refuses a new member without meta, and returns that answer.
func fillMemory(n *node, board string) answer {
	n.t.Helper()
	withoutRetries := n.clientWithoutRetries()
	for sent := 0; sent < 200_000; sent += 1000 {
		// Refusals are expected here, and the request below looks at one.
		_, _ = withoutRetries.Write(boundedContext(n.t), membersWithMeta(board, sent, 1000))
		for i := range 10 {
			a := n.call("POST", "/v1/boards/"+board+"/scores", fmt.Sprintf(`{"member":"%0200d","add":1}`, sent+i))
			if a.status == 429 && strings.Contains(a.body, "memory_full") {
				return a
			}
		}
	}
	n.t.Fatal("200 MB of members are taken")
	return answer{}
}

func TestAtTheMemoryLimitOnlyGrowthIsRefused(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "2", "--memory-limit", "32MiB")
	n.call("POST", "/v1/boards/b/scores", `{"member":"old","add":1}`)
	fillMemory(n, "large")
	n.args = append(n.args, "--memory-limit", "24MiB")
	n.crash()
	eventually(t, "the node says that it is full",
		func() bool { return strings.Contains(n.Log(), "refuses new members") })

	mixed := n.call("POST", "/v1/boards/b/scores", `[{"member":"new","add":1},{"member":"old","add":1}]`)
	mixed.expect(t, 207, `"code":"memory_full"`)
	n.call("GET", "/v1/boards/b/members/old", "").expect(t, 200, `"score":2`)
	n.call("POST", "/v1/boards/b/scores", `{"member":"old","add":1,"meta":{"a":1}}`).expect(t, 429, "memory_full")
	n.call("POST", "/v1/scores", `[{"board":"c","member":"a","add":1},{"board":"d","member":"a","add":1}]`).
		expect(t, 429, "memory_full")
	n.call("GET", "/v1/boards/c", "").expect(t, 404, "board_not_found")
	n.call("PUT", "/v1/boards/c", "{}").expect(t, 429, "memory_full")
	n.call("PUT", "/v1/boards/b", `{"guard":{"max":10}}`).expect(t, 200, `"max":10`)

	n.call("DELETE", "/v1/boards/large", "")
	eventually(t, "there is room again", func() bool {
		return n.call("POST", "/v1/boards/b/scores", `{"member":"new","add":1}`).status == 200
	})
}

func TestARequestRefusedForItsIDsCreatesNoBoard(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "1", "--id-memory", "40")
	if age := n.metric("rung_oldest_id_age_seconds"); age != 86400 {
		t.Errorf("with room for ids they are said to last %v s", age)
	}
	n.call("POST", "/v1/boards/b/scores", `{"member":"ana","add":1,"id":"1"}`).expect(t, 200, "applied")
	n.call("POST", "/v1/boards/c/scores", `{"member":"ana","add":1,"id":"2"}`).expect(t, 429, "ids_full")
	n.call("GET", "/v1/boards/c", "").expect(t, 404, "board_not_found")
	if age := n.metric("rung_oldest_id_age_seconds"); age > 600 {
		t.Errorf("with no room for ids the oldest is said to be %v s old", age)
	}
}

func TestAFullRegionTakesItsPeersHidesAndErasures(t *testing.T) {
	t.Parallel()
	eu, us, _ := newThreeRegions(t, "--memory-limit", "32MiB")
	eu.region.SetPeers("us")
	us.region.SetPeers("eu")
	restartRegions(eu, us)
	eu.call("PUT", "/v1/boards/large", "{}")
	eu.call("PUT", "/v1/boards/own", "{}")
	eu.writeScores("own", `[{"member":"ana","add":3},{"member":"cheat","add":9},{"member":"gone","add":5}]`)
	fillMemory(eu.node, "large")

	us.call("PUT", "/v1/hidden/cheat", "").expect(t, 200, "cheat")
	us.erase("gone")
	eu.awaitAnswer("~/own/top", `"total":1`)
}

func TestAnOwnerStopsAtItsStandbysLimit(t *testing.T) {
	t.Parallel()
	r := startRegion(t, 4, 3, "--shards", "1")
	r.Args = append(r.Args, "--memory-limit", "32MiB")
	must(t, r.Start(boundedContext(t), 3))
	fillMemory(r.node(0), "large").expect(t, 429, "node n4 is at its memory limit")
}

func TestAStalledExportIsEndedRatherThanWritesRefused(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "2", "--memory-limit", "48MiB")
	write := func(version int) {
		for first := 0; first < 14_000; first += 1000 {
			events := membersWithMeta("b", first, 1000)
			for i := range events {
				events[i].Meta = fmt.Appendf(nil, `{"a":"%01000d"}`, version)
			}
			_, err := n.client.Write(boundedContext(t), events)
			must(t, err)
		}
	}
	write(1)
	export, err := n.client.Export(t.Context(), "b", "jsonl", client.Query{})
	must(t, err)
	defer export.Close()
	write(2)
	n.call("GET", "/v1/boards/b/members/13999", "").expect(t, 200, `0002"}`)
	if data, err := io.ReadAll(export); err == nil {
		t.Errorf("the export ended as if it were whole, after %d lines", strings.Count(string(data), "\n"))
	}
}

func TestSlowExportsDoNotHoldAPeriodOpen(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	// More than the sockets' buffers hold, so that an unread export stays open.
	_, err := n.client.Write(t.Context(), membersWithMeta("b", 0, 12_000))
	must(t, err)
	for range actors.MaxExports {
		export, err := n.client.Export(t.Context(), "b", "jsonl", client.Query{})
		must(t, err)
		defer export.Close()
	}
	n.call("PUT", "/v1/boards/s", `{"reset":{"every":"manual","grace":"0s"}}`).expect(t, 201, "manual")
	n.writeScores("s", `{"member":"ana","add":1}`)
	n.call("POST", "/v1/boards/s/periods/1/close", "").expect(t, 200, `"id":"1"`)
	n.awaitAnswer("~/s/periods", `"checksum"`)
	n.call("GET", "/v1/boards/b/export", "").expect(t, 429, "exports are under way")
}
