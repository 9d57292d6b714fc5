package e2e

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rungdb/rung/client"
)

func TestAnArchivedPeriodIsAmendedAndAnnouncedOnce(t *testing.T) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) {
		t.Parallel()
		amendArchivedPeriod(t)
	})
	for kind, start := range map[string]func(*testing.T) *database{
		"mysql": startMariaDB, "clickhouse": startClickHouse,
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			amendArchivedPeriod(t, "--history-db", start(t).url)
		})
	}
}

func amendArchivedPeriod(t *testing.T, args ...string) {
	var mu sync.Mutex
	var posts, ids []string
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		if id := r.Header.Get("Webhook-Id"); !slices.Contains(ids, id) {
			ids = append(ids, id)
			posts = append(posts, string(body))
		}
	}))
	defer receiver.Close()
	awaitPost := func(number int, kind string) {
		eventually(t, fmt.Sprint("post ", number, " is ", kind), func() bool {
			mu.Lock()
			defer mu.Unlock()
			return len(posts) == number && strings.Contains(posts[number-1], kind)
		})
	}
	n := startNode(t, append(args, "--shards", "2", "--keep-final", "1s", "--webhook-url", receiver.URL,
		"--webhook-secret-file", writeFile(t, "secret", strings.Repeat("c2VjcmV0", 6)))...)
	n.call("PUT", "/v1/boards/s", "{"+tournament+"}").expect(t, 201, "")
	n.writeScores("s", `[{"member":"cheat","add":9},{"member":"ana","add":3},{"member":"bo","add":1}]`)
	n.call("POST", "/v1/boards/s/periods/1/close", "").expect(t, 200, "")
	awaitPost(1, "period.final")
	first := awaitChecksum(n, client.Query{}, 1)
	n.awaitAnswer("~/s/periods", `"archived":true`)

	n.call("DELETE", "/v1/boards/s", "").expect(t, 204, "")
	n.crash()
	n.call("POST", "/v1/boards/s/undelete", "").expect(t, 200, "")
	n.call("POST", "/v1/boards/s/periods/1/disqualify", `{"member":"cheat"}`).expect(t, 200, first)
	awaitPost(2, "period.amended")
	n.awaitAnswer("~/s/top?period=1", "1:ana=3 2:bo=1 of 2")
	n.call("GET", "/v1/boards/s/members/ana/history", "").expect(t, 200, `"rank":1`)

	n.call("POST", "/v1/boards/s/periods/1/reinstate", `{"member":"cheat"}`).expect(t, 200, "")
	awaitPost(3, "period.amended")
	if again := awaitChecksum(n, client.Query{}, 3); again != first {
		t.Errorf("reinstating gives the checksum %s, not %s", again, first)
	}
	n.rung("verify")
}

func TestARecomputedBoardEqualsAFreshOne(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "4")
	weigh := func(board string, like, status int) {
		rules := fmt.Sprintf(`{"actions":{"LIKE":{"weight":%d,"once":true},"SHARE":{"weight":5}}}`, like)
		n.call("PUT", "/v1/boards/"+board, rules).expect(t, status, "")
	}
	weigh("changed", 2, 201)
	weigh("fresh", 3, 201)
	random := rand.New(rand.NewPCG(1, 2))
	writeToBoth := func() {
		actions := []string{`"LIKE"`, `"LIKE"`, `"LIKE","undo":true`, `"SHARE"`}
		events := make([]string, 1000)
		for i := range events {
			events[i] = fmt.Sprintf(`{"member":"m%d","user":"u%d","action":%s}`,
				random.IntN(40), random.IntN(10), actions[random.IntN(len(actions))])
		}
		for _, board := range []string{"changed", "fresh"} {
			n.writeScores(board, "["+strings.Join(events, ",")+"]")
		}
	}
	writeToBoth()
	n.call("PUT", "/v1/blocked/u1", "").expect(t, 200, "")
	for _, board := range []string{"changed", "fresh"} {
		n.call("POST", "/v1/boards/"+board+"/void", `{"user":"u2"}`).expect(t, 200, `"left":0`)
	}
	writeToBoth()
	weigh("changed", 3, 200)
	begun := n.call("POST", "/v1/boards/changed/recompute", "")
	begun.expect(t, 202, "")
	writeToBoth()
	n.crash()
	n.awaitAnswer(begun.header.Get("Location"), `"state":"done"`)
	writeToBoth()
	changed := slices.Sorted(slices.Values(n.scores("changed")))
	if fresh := slices.Sorted(slices.Values(n.scores("fresh"))); !slices.Equal(changed, fresh) {
		t.Errorf("the recomputed board holds\n%v\nand the fresh one\n%v", changed, fresh)
	}
}

func TestADeletedBoardMakesRoomBeforeAWriteIsRefused(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "2", "--memory-limit", "32MiB")
	n.call("POST", "/v1/boards/first/scores", oneScore).expect(t, 200, "")
	n.call("DELETE", "/v1/boards/first", "").expect(t, 204, "")
	n.call("GET", "/v1/boards?deleted=true", "").expect(t, 200, `"name":"first"`)
	fillMemory(n, "large")
	n.call("POST", "/v1/boards/first/undelete", "").expect(t, 404, "")
	n.awaitLog("freed a deleted board before its time", 1)
}
