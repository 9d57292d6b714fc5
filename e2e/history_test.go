package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rungdb/rung/client"
)

const seasonal = `{"reset":{"every":"manual","grace":"0s"}}`

// playSeason fills and closes period 1 of board s, and returns it once it is final.
func (n *node) playSeason() client.Period {
	n.t.Helper()
	n.call("PUT", "/v1/boards/s", seasonal).is(n.t, 201, "")
	events := []client.Event{{Board: "s", Member: "forget-me", Set: "20", Meta: []byte(`{"name":"Real Name"}`)}, {Board: "s", Member: "M1'\\?", Set: "-0.5"}}
	for i := range 300 {
		events = append(events, client.Event{Board: "s", Member: fmt.Sprint("m", i), Set: client.Int(int64(i % 40))})
	}
	_, err := n.client.Write(patiently(n.t), events)
	must(n.t, err)
	_, err = n.client.ClosePeriod(patiently(n.t), "s", "1")
	must(n.t, err)
	return n.firstPeriod(func(p client.Period) bool { return p.State == "final" })
}

func (n *node) firstPeriod(is func(client.Period) bool) (p client.Period) {
	n.t.Helper()
	eventually(n.t, "the period comes that far", func() bool {
		periods, _, err := n.client.Periods(patiently(n.t), "s", client.Query{})
		must(n.t, err)
		p = periods[0]
		return is(p)
	})
	return p
}

func (n *node) seasonReads() (answers []string) {
	for _, path := range []string{
		"top?limit=1000&", "top?offset=140&limit=9&", "members/m17?", "members/M1'%5C%3F?", "members/m1'%5C%3F?", "members/m20/around?", "count?min=3&max=20&", "export?format=jsonl&",
	} {
		answers = append(answers, n.fresh("GET", "/v1/boards/s/"+path+"period=1", ""), n.fresh("GET", "/v1/boards/s/"+path+"period=1&ranks=competition", ""))
	}
	return append(answers, n.fresh("POST", "/v1/boards/s/lookup?period=1", `{"members":["m3","m39","nobody"]}`), n.fresh("GET", "/v1/boards/s/members/m17/history", ""))
}

func (n *node) readsAs(want []string) {
	n.t.Helper()
	for i, got := range n.seasonReads() {
		if got != want[i] {
			n.t.Fatalf("read %d is\n%.400s\nand was\n%.400s", i, got, want[i])
		}
	}
}

// checksum is worked out as the manual says.
func (n *node) checksum() string {
	sum := sha256.New()
	for line := range strings.Lines(strings.TrimPrefix(n.fresh("GET", "/v1/boards/s/export?period=1&format=jsonl", ""), "200 ")) {
		var e struct {
			client.Entry
			Token string
		}
		must(n.t, json.Unmarshal([]byte(line), &e))
		fmt.Fprintf(sum, "%d,%s,%s\n", e.Rank, e.Score, e.Token)
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

func TestFinalPeriodsMoveToTheDatabase(t *testing.T) {
	t.Parallel()
	for kind, start := range map[string]func(*testing.T) *database{"sqlite": nil, "mysql": startMariaDB, "clickhouse": startClickHouse} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			n := newNode(t, "--shards", "2", "--journal-max-age", "1s")
			db := sqlDatabase(t, "sqlite", filepath.Join(n.dir, "history.db")+"?_pragma=busy_timeout(9000)")
			if start != nil {
				db = start(t)
				n.args = append(n.args, "--history-db", db.url)
			}
			n.start()
			final := n.playSeason()
			inMemory := n.seasonReads()
			n.firstPeriod(func(p client.Period) bool { return p.Stored }) // until then the node would undo what is planted
			db.comesTo("SELECT total FROM rung_periods", "302")
			plant := func(score string) {
				_, err := db.ask(db.update("rung_standings") + "score = " + score + " WHERE place = 302")
				must(t, err)
				db.comesTo("SELECT score FROM rung_standings WHERE place = 302", score)
			}
			plant("1")
			refuses(t, "row of rank 302 is wrong or missing; they have been stored again", program("rung"), "--url", n.URL, "verify")
			if n.metric("rung_reconcile_faults") != 1 || !strings.Contains(n.call("GET", "/v1/reconciliation", "").body, "row of rank 302") {
				t.Error("the fault is not in the metric and the stored report")
			}
			plant("2") // memory must not be freed on the word of that

			n.args = append(n.args, "--keep-final", "1s")
			n.crash()
			n.firstPeriod(func(p client.Period) bool { return p.Archived })
			if n.readsAs(inMemory); n.metric("rung_shard_entries") != 0 {
				t.Error("the period is still in memory")
			}
			backup := filepath.Join(t.TempDir(), "backup")
			n.rung("backup", backup)

			receipt := n.erase("forget-me")
			erased := n.seasonReads()
			if all := strings.Join(erased, ""); strings.Contains(all, "forget-me") || strings.Contains(all, "Real Name") || n.checksum() != final.Checksum {
				t.Error("the erased member shows, or the checksum no longer holds")
			}
			n.comesTo("/v1/erasures/"+receipt.ID, `"complete":true`)
			db.comesTo("SELECT count(*) FROM rung_standings WHERE member = 'forget-me' OR member = ''", "1")
			if paths := append(filesWith(t, n.dir, "forget-me"), filesWith(t, n.dir, "Real Name")...); len(paths) > 0 {
				t.Errorf("the receipt is complete, and there are traces in %v", paths)
			}
			n.rung("verify")

			restored := startNode(t, n.args...)
			if out := restored.rung("restore", backup); start == nil {
				if restored.readsAs(inMemory); !strings.Contains(out, "cannot be applied again") {
					t.Error(out)
				}
			} else {
				restored.readsAs(erased)
				restored.call("POST", "/v1/boards/s/scores", `{"member":"forget-me","add":1}`).is(t, 410, "erased")
				db.comesTo("SELECT count(*) FROM rung_events WHERE op = 'set'", "301")
			}
			restored.Kill()
			plant("-7") // still the last, so that only the checksum tells
			refuses(t, "the database has 302 entries with checksum", program("rung"), "--url", n.URL, "verify")
			n.call("DELETE", "/v1/boards/s", "")
			db.comesTo("SELECT count(*) FROM rung_standings", "0")
		})
	}
}

func TestEventsOutliveTheJournalAndADatabaseThatIsDown(t *testing.T) {
	t.Parallel()
	for kind, start := range map[string]func(*testing.T) *database{"mysql": startMariaDB, "clickhouse": startClickHouse} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			db := start(t)
			n := startNode(t, "--shards", "1", "--journal-max-age", "1s", "--checkpoint-bytes", "1", "--history-db", db.url)
			write := func(member, event string) {
				n.call("POST", "/v1/boards/b/scores", `{"member":"`+member+`",`+event+`}`).is(t, 200, "")
			}
			write("ana", `"best":80`)
			write("ana", `"best":99999,"id":"bug"`)
			db.comesTo("SELECT count(*) FROM rung_events WHERE member = 'ana'", "2")
			must(t, db.process.Stop())
			write("ana", `"best":90`)
			n.crash()
			n.call("GET", "/v1/members/ana/events", "").is(t, 200, `"incomplete":"events older than the journal are left out`)
			db.start()
			db.comesTo("SELECT count(*) FROM rung_events WHERE member = 'ana'", "3")
			trimmed := func(member, id string) {
				eventually(t, "the event is trimmed", func() bool {
					write("bo", `"add":1`)
					return !strings.Contains(n.call("GET", "/v1/members/"+member+"/events", "").body, id)
				})
			}
			db.process.Kill()
			trimmed("ana", `"bug"`)
			n.call("POST", "/v1/boards/b/void", `{"member":"ana","id":"bug"}`).is(t, 503, "the history database failed")
			db.start()
			n.comesTo("/v1/members/ana/events?limit=2", "best80:applied:>80 best99999:applied:80>99999 next")
			n.call("POST", "/v1/boards/b/void", `{"member":"ana","id":"bug"}`).is(t, 200, `"score":90`)
			if out := n.rung("events", "ana"); strings.Count(out, "\n") != 5 {
				t.Error(out)
			}

			// A database that fails between taking events and noting so has lost none.
			db.comesTo("SELECT count(*) FROM rung_events WHERE member = 'ana'", "4")
			n.Kill()
			const progress = "SELECT max(copied) FROM rung_progress WHERE shard = 0"
			eventually(t, "the note is undone", func() bool {
				_, err := db.ask(db.update("rung_progress") + "copied = 0 WHERE shard = 0")
				must(t, err)
				copied, _ := db.ask(progress)
				return copied == "0"
			})
			n.start()
			if body := n.call("GET", "/v1/members/ana/events", "").body; strings.Contains(body, "incomplete") {
				t.Error(body)
			}
			eventually(t, "it is noted again, as the events will expire", func() bool {
				copied, err := db.ask(progress)
				return err == nil && copied != "0"
			})

			// Past the size limit the journal waits no longer.
			db.process.Kill()
			n.args = append(n.args, "--journal-max-bytes", "1")
			n.crash()
			write("cy", `"add":1,"id":"lost"`)
			trimmed("cy", `"lost"`)
			db.start()
			eventually(t, "the gap is counted", func() bool { return n.metric("rung_history_gaps_total") > 0 })
			n.comesTo("/v1/members/cy/events", "trimmed from the journal before")
			n.call("POST", "/v1/boards/b/void", `{"member":"cy","id":"lost"}`).is(t, 404, "no longer held")

			n.args = append(n.args, "--history-max-age", "1s")
			n.crash()
			db.comesTo("SELECT count(*) FROM rung_events WHERE member = 'ana'", "0")
		})
	}
}

func TestAPeriodThatEndedWhileTheNodeWasDownIsAnnouncedUntilTaken(t *testing.T) {
	t.Parallel()
	const secret = "sixteen bytes or more"
	var mu sync.Mutex
	var ids, bodies []string
	takeFrom := math.MaxInt // none is taken before the crash, which could have it sent once more
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mac := hmac.New(sha256.New, []byte(secret))
		fmt.Fprintf(mac, "%s.%s.%s", r.Header.Get("Webhook-Id"), r.Header.Get("Webhook-Timestamp"), body)
		if r.Header.Get("Webhook-Signature") != "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)) {
			t.Error("the signature is wrong")
		}
		mu.Lock()
		defer mu.Unlock()
		if ids, bodies = append(ids, r.Header.Get("Webhook-Id")), append(bodies, string(body)); len(ids) < takeFrom {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	defer receiver.Close()
	heard := func(n int) {
		eventually(t, "the webhook is called", func() bool {
			mu.Lock()
			defer mu.Unlock()
			return len(ids) >= n
		})
	}
	n := startNode(t, "--shards", "2", "--verify-every", "1s", "--webhook-url", receiver.URL, "--webhook-secret-file", writeFile(t, "secret", base64.StdEncoding.EncodeToString([]byte(secret))+"\n"))
	n.call("PUT", "/v1/boards/s", `{"reset":{"every":"manual","grace":"2s"}}`)
	n.call("POST", "/v1/boards/s/scores", `{"member":"ana","add":1}`)
	closed, err := n.client.ClosePeriod(patiently(t), "s", "1")
	must(t, err)
	n.Kill()
	eventually(t, "the grace is over", func() bool { return time.Since(closed.End) > 2*time.Second })
	n.start()
	heard(1)
	n.crash()
	mu.Lock()
	takeFrom = len(ids) + 3
	mu.Unlock()
	heard(takeFrom)
	n.call("POST", "/v1/boards/s/periods/2/close", "")
	heard(takeFrom + 1)
	mu.Lock()
	defer mu.Unlock()
	want := fmt.Sprintf(`"state":"final","total":1,"checksum":"%s"`, n.checksum())
	if len(slices.Compact(slices.Clone(ids))) != 2 || bodies[0] != bodies[takeFrom-1] || !strings.Contains(bodies[0], want) || !strings.Contains(bodies[takeFrom], `"id":"2"`) {
		t.Errorf("the webhook got %q with %q", ids, bodies)
	}
	eventually(t, "a scheduled reconciliation", func() bool { return n.metric("rung_reconcile_timestamp_seconds") > 0 })
}

func TestGlobalStandingsWaitForEveryRegion(t *testing.T) {
	t.Parallel()
	eu, us, cn := newSites(t, "--journal-max-age", "1s")
	boot(eu, us, cn)
	eu.call("PUT", "/v1/boards/s", `{"global":"sum","reset":{"every":"manual","grace":"0s"}}`)
	for _, s := range []*site{eu, us, cn} {
		s.send("s", `[{"member":"ana","add":1},{"member":"forget-me","add":2}]`)
	}
	allComeTo("~/s/top?scope=global", "1:forget-me=6 2:ana=3 of 2", eu, us, cn)
	cn.region.Cut.Store(true)
	cn.send("s", `[{"member":"ana","add":10},{"member":"cheat","add":50}]`)
	cn.call("PUT", "/v1/hidden/cheat", "")
	eu.call("POST", "/v1/boards/s/periods/1/close", "").is(t, 200, "")
	us.comesTo("~/s/periods", `"state":"final","total":2`)
	us.comesTo("~/s/periods?scope=global", `"state":"closing","waitingFor":["cn"]`)
	us.call("DELETE", "/v1/hidden/cheat", "") // too late for this period in cn
	cn.call("POST", "/v1/boards/s/periods/1/close", "")
	cn.comesTo("~/s/periods", `"state":"final","total":2`)
	cn.region.Cut.Store(false)
	var checksums []string
	for _, s := range []*site{eu, us, cn} {
		s.comesTo("~/s/periods?scope=global", `"state":"final","total":2`)
		periods, _, err := s.client.Periods(patiently(t), "s", client.Query{Global: true})
		must(t, err)
		checksums = append(checksums, periods[0].Checksum)
	}
	if len(slices.Compact(checksums)) != 1 {
		t.Errorf("the regions' checksums are %v", checksums)
	}

	us.send("s", `{"member":"forget-me","add":1,"id":"x"}`)
	cn.send("s", `{"member":"bo","add":4}`)
	receipt := eu.erase("forget-me")
	allComeTo("~/s/top?scope=global&period=1", "1:ana=13 2:=6 of 2", eu, us, cn)
	allComeTo("~/s/top?scope=global", "1:bo=4 of 1", eu, us, cn)
	us.comesTo("/v1/erasures/"+receipt.ID, `"complete":true`)
	for _, s := range []*site{eu, us, cn} {
		if paths := filesWith(t, s.region.Dir, "forget-me"); len(paths) > 0 {
			t.Errorf("the receipt is complete, and there are traces in %v", paths)
		}
	}

	// A void and a replacement reach the other regions, and an administrator goes on without one.
	eu.send("s", `{"member":"old","add":9}`)
	us.comesTo("~/s/top?scope=global", "1:old=9 2:bo=4 of 2")
	eu.rung("import", "s", writeFile(t, "new.csv", "member,score\nbo,1\nforget-me,7\n"), "--replace")
	allComeTo("~/s/top?scope=global", "1:bo=5 of 1", eu, us, cn)
	cn.Kill()
	us.call("POST", "/v1/boards/s/periods/2/close", `{"without":["cn"]}`).is(t, 200, "")
	allComeTo("~/s/periods?scope=global&from=2", `"without":["cn"]`, eu, us)
	allComeTo("~/s/members/bo/history?scope=global", "2:1=5/1", eu, us)
	eu.rung("verify")
}

func TestParquetGoesOutAndComesBackAsAReplacement(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "2")
	n.call("POST", "/v1/boards/from/scores", `[{"member":"ana","set":-9007199254740992.5,"meta":{"a":1}},{"member":"bo","set":1},{"member":"cy","set":1},{"member":"cy","add":1e-9}]`)
	n.call("POST", "/v1/boards/to/scores", `{"member":"old","set":1}`)
	file := writeFile(t, "from.parquet", n.rung("export", "from", "--format", "parquet"))
	n.rung("import", "to", file, "--replace")
	if got, want := n.rung("export", "to", "--format", "jsonl"), n.rung("export", "from", "--format", "jsonl"); got != want {
		t.Errorf("the board is\n%s\nwant\n%s", got, want)
	}
	n.call("PUT", "/v1/boards/to", `{"guard":{"max":5}}`)
	refuses(t, "the board is as it was", program("rung"), "--url", n.URL, "import", "to", writeFile(t, "bad.csv", "member,score\na,4\na,4\n"), "--op", "add", "--replace")
	n.holds("to", "cy=1 bo=1 ana=-9007199254740992.5")
	if boards, _, _ := n.client.Boards(patiently(t), client.Query{}); len(boards) != 2 {
		t.Errorf("the boards are %v", boards)
	}
	events := writeFile(t, "events.parquet", n.rung("events", "--board", "from", "--format", "parquet"))
	n.rung("import", "again", events, "--score", "after")
	n.call("GET", "/v1/boards/again/members/ana", "").is(t, 200, `"score":-9007199254740992.5,"meta":{"a":1},"percentile":33.3`)
}
