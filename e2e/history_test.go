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
func playSeason(n *node) client.Period {
	n.t.Helper()
	n.call("PUT", "/v1/boards/s", seasonal).expect(n.t, 201, "")
	events := []client.Event{
		{Board: "s", Member: "forget-me", Set: "20", Meta: []byte(`{"name":"Real Name"}`)},
		{Board: "s", Member: "M1'\\?", Set: "-0.5"},
	}
	for i := range 300 {
		events = append(events, client.Event{Board: "s", Member: fmt.Sprint("m", i), Set: client.Int(int64(i % 40))})
	}
	_, err := n.client.Write(boundedContext(n.t), events)
	must(n.t, err)
	_, err = n.client.ClosePeriod(boundedContext(n.t), "s", "1")
	must(n.t, err)
	return awaitFirstPeriod(n, func(p client.Period) bool { return p.State == "final" })
}

// awaitFirstPeriod waits until period 1 of board s meets a condition, and returns it.
func awaitFirstPeriod(n *node, condition func(client.Period) bool) client.Period {
	n.t.Helper()
	return awaitPeriod(n, client.Query{}, condition)
}

func awaitPeriod(n *node, scope client.Query, condition func(client.Period) bool) (p client.Period) {
	n.t.Helper()
	eventually(n.t, "the period comes that far", func() bool {
		periods, _, err := n.client.Periods(boundedContext(n.t), "s", scope)
		must(n.t, err)
		p = periods[0]
		return condition(p)
	})
	return p
}

// seasonReads returns the answers to every kind of read of the period that playSeason has closed.
func seasonReads(n *node) (answers []string) {
	for _, path := range []string{
		"top?limit=1000&", "top?offset=140&limit=9&", "members/m17?", "members/M1'%5C%3F?", "members/m1'%5C%3F?",
		"members/m20/around?", "count?min=3&max=20&", "export?format=jsonl&",
	} {
		answers = append(answers,
			n.freshAnswer("GET", "/v1/boards/s/"+path+"period=1", ""),
			n.freshAnswer("GET", "/v1/boards/s/"+path+"period=1&ranks=competition", ""),
		)
	}
	answers = append(answers,
		n.freshAnswer("POST", "/v1/boards/s/lookup?period=1", `{"members":["m3","m39","nobody"]}`),
		n.freshAnswer("GET", "/v1/boards/s/members/m17/history", ""))
	expectSuccesses(n.t, answers, 2) // The member whose id differs in case is read twice, and must not be found.
	return answers
}

func expectSeasonReads(n *node, want []string) {
	n.t.Helper()
	for i, got := range seasonReads(n) {
		if got != want[i] {
			n.t.Fatalf("read %d is\n%.400s\nand was\n%.400s", i, got, want[i])
		}
	}
}

// seasonChecksum works out the checksum of period 1 from an export, in the way that the manual describes.
func seasonChecksum(n *node) string {
	sum := sha256.New()
	export := n.freshAnswer("GET", "/v1/boards/s/export?period=1&format=jsonl", "")
	for line := range strings.Lines(strings.TrimPrefix(export, "200 ")) {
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
	for kind, start := range map[string]func(*testing.T) *database{
		"sqlite": nil, "mysql": startMariaDB, "clickhouse": startClickHouse,
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			n := newNode(t, "--shards", "2", "--journal-max-age", "1s")
			db := sqlDatabase(t, "sqlite", filepath.Join(n.dir, "history.db")+"?_pragma=busy_timeout(9000)")
			if start != nil {
				db = start(t)
				n.args = append(n.args, "--history-db", db.url)
			}
			n.start()
			final := playSeason(n)
			inMemory := seasonReads(n)
			awaitFirstPeriod(n,
				func(p client.Period) bool { return p.Stored }) // Before that, the node would overwrite the wrong row.
			db.awaitValue("SELECT total FROM rung_periods", "302")
			corruptScore := func(score string) {
				_, err := db.query(db.update("rung_standings") + "score = " + score + " WHERE place = 302")
				must(t, err)
				db.awaitValue("SELECT score FROM rung_standings WHERE place = 302", score)
			}
			corruptScore("1")
			expectFailure(t, "row of rank 302 is wrong or missing; they have been stored again", program("rung"),
				"--url", n.URL, "verify")
			if n.metric("rung_reconcile_faults") != 1 ||
				!strings.Contains(n.call("GET", "/v1/reconciliation", "").body, "row of rank 302") {
				t.Error("the fault is not in the metric and the stored report")
			}
			corruptScore("2") // The node must not free its memory while the stored copy is wrong.

			n.args = append(n.args, "--keep-final", "1s")
			n.crash()
			awaitFirstPeriod(n, func(p client.Period) bool { return p.Archived })
			expectSeasonReads(n, inMemory)
			if !n.metricIs("rung_shard_entries", 0) {
				t.Error("the period is still in memory")
			}
			backup := filepath.Join(t.TempDir(), "backup")
			n.rung("backup", backup)

			expectOnDisk(t, n.dir, "forget-me")
			receipt := n.erase("forget-me")
			erased := seasonReads(n)
			all := strings.Join(erased, "")
			if strings.Contains(all, "forget-me") || strings.Contains(all, "Real Name") ||
				seasonChecksum(n) != final.Checksum {
				t.Error("the erased member shows, or the checksum no longer holds")
			}
			n.awaitAnswer("/v1/erasures/"+receipt.ID, `"complete":true`)
			db.awaitValue("SELECT count(*) FROM rung_standings WHERE member = 'forget-me' OR member = ''", "1")
			if paths := append(filesWith(t, n.dir, "forget-me"), filesWith(t, n.dir, "Real Name")...); len(paths) > 0 {
				t.Errorf("the receipt is complete, and there are traces in %v", paths)
			}
			n.rung("verify")

			restored := startNode(t, n.args...)
			out := restored.rung("restore", backup)
			if start == nil {
				expectSeasonReads(restored, inMemory)
				if !strings.Contains(out, "cannot be applied again") {
					t.Error(out)
				}
			} else {
				expectSeasonReads(restored, erased)
				restored.call("POST", "/v1/boards/s/scores", `{"member":"forget-me","add":1}`).expect(t, 410, "erased")
				db.awaitValue("SELECT count(*) FROM rung_events WHERE op = 'set'", "301")
			}
			restored.Kill()
			corruptScore("-7") // The row keeps its rank, so only the checksum shows the damage.
			expectFailure(t, "the database has 302 entries with checksum", program("rung"), "--url", n.URL, "verify")
			n.call("DELETE", "/v1/boards/s?purge=true", "")
			db.awaitValue("SELECT count(*) FROM rung_standings", "0")
		})
	}
}

func TestEventsOutliveTheJournalAndADatabaseThatIsDown(t *testing.T) {
	t.Parallel()
	for kind, start := range map[string]func(*testing.T) *database{
		"mysql": startMariaDB, "clickhouse": startClickHouse,
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			db := start(t)
			n := startNode(t, "--shards", "1", "--journal-max-age", "1s", "--checkpoint-bytes", "1",
				"--history-db", db.url)
			write := func(member, event string) {
				n.call("POST", "/v1/boards/b/scores", `{"member":"`+member+`",`+event+`}`).expect(t, 200, "")
			}
			write("ana", `"best":80`)
			write("ana", `"best":99999,"id":"bug"`)
			db.awaitValue("SELECT count(*) FROM rung_events WHERE member = 'ana'", "2")
			must(t, db.process.Stop())
			write("ana", `"best":90`)
			n.crash()
			n.call("GET", "/v1/members/ana/events", "").
				expect(t, 200, `"incomplete":"events older than the journal are left out`)
			db.start()
			db.awaitValue("SELECT count(*) FROM rung_events WHERE member = 'ana'", "3")
			awaitTrimmed := func(member, id string) {
				eventually(t, "the event is trimmed", func() bool {
					write("bo", `"add":1`)
					return !strings.Contains(n.get("/v1/members/"+member+"/events"), id)
				})
			}
			// The journal keeps an event until the database has confirmed it, which comes after its row can be seen.
			eventually(t, "the journal is empty", func() bool { return n.metric("rung_journal_bytes") == 0 })
			db.process.Kill()
			awaitTrimmed("ana", `"bug"`)
			n.call("POST", "/v1/boards/b/void", `{"member":"ana","id":"bug"}`).
				expect(t, 503, "the history database failed")
			db.start()
			n.awaitAnswer("/v1/members/ana/events?limit=2", "best80:applied:>80 best99999:applied:80>99999 next")
			n.call("POST", "/v1/boards/b/void", `{"member":"ana","id":"bug"}`).expect(t, 200, `"score":90`)
			if out := n.rung("events", "ana"); strings.Count(out, "\n") != 5 {
				t.Error(out)
			}

			// If the database fails between storing events and recording its progress, no event is lost.
			db.awaitValue("SELECT count(*) FROM rung_events WHERE member = 'ana'", "4")
			n.Kill()
			const progress = "SELECT max(copied) FROM rung_progress WHERE shard = 0"
			eventually(t, "the note is undone", func() bool {
				_, err := db.query(db.update("rung_progress") + "copied = 0 WHERE shard = 0")
				must(t, err)
				copied, _ := db.query(progress)
				return copied == "0"
			})
			n.start()
			if body := n.get("/v1/members/ana/events"); strings.Contains(body, "incomplete") {
				t.Error(body)
			}
			eventually(t, "it is noted again, as the events will expire", func() bool {
				copied, err := db.query(progress)
				return err == nil && copied != "0"
			})

			// Past its size limit, the journal is trimmed without waiting for the database.
			db.process.Kill()
			n.args = append(n.args, "--journal-max-bytes", "1")
			n.crash()
			write("cy", `"add":1,"id":"lost"`)
			awaitTrimmed("cy", `"lost"`)
			db.start()
			eventually(t, "the gap is counted", func() bool { return n.metric("rung_history_gaps_total") > 0 })
			n.awaitAnswer("/v1/members/cy/events", "trimmed from the journal before")
			n.call("POST", "/v1/boards/b/void", `{"member":"cy","id":"lost"}`).expect(t, 404, "no longer held")

			n.args = append(n.args, "--history-max-age", "1s")
			n.crash()
			db.awaitValue("SELECT count(*) FROM rung_events WHERE member = 'ana'", "0")
		})
	}
}

func TestAPeriodThatEndedWhileTheNodeWasDownIsAnnouncedUntilTaken(t *testing.T) {
	t.Parallel()
	const secret = "sixteen bytes or more"
	var mu sync.Mutex
	var ids, bodies []string
	acceptFrom := math.MaxInt // No call is accepted before the crash, after which it might be sent again.
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mac := hmac.New(sha256.New, []byte(secret))
		fmt.Fprintf(mac, "%s.%s.%s", r.Header.Get("Webhook-Id"), r.Header.Get("Webhook-Timestamp"), body)
		if r.Header.Get("Webhook-Signature") != "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)) {
			t.Error("the signature is wrong")
		}
		mu.Lock()
		defer mu.Unlock()
		ids = append(ids, r.Header.Get("Webhook-Id"))
		bodies = append(bodies, string(body))
		if len(ids) < acceptFrom {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	defer receiver.Close()
	awaitCalls := func(n int) {
		eventually(t, "the webhook is called", func() bool {
			mu.Lock()
			defer mu.Unlock()
			return len(ids) >= n
		})
	}
	n := startNode(t, "--shards", "2", "--verify-every", "1s", "--webhook-url", receiver.URL,
		"--webhook-secret-file", writeFile(t, "secret", base64.StdEncoding.EncodeToString([]byte(secret))+"\n"))
	n.call("PUT", "/v1/boards/s", `{"reset":{"every":"manual","grace":"2s"}}`)
	n.call("POST", "/v1/boards/s/scores", `{"member":"ana","add":1}`)
	closed, err := n.client.ClosePeriod(boundedContext(t), "s", "1")
	must(t, err)
	n.Kill()
	eventually(t, "the grace is over", func() bool { return time.Since(closed.End) > 2*time.Second })
	n.start()
	awaitCalls(1)
	n.crash()
	mu.Lock()
	acceptFrom = len(ids) + 3
	mu.Unlock()
	awaitCalls(acceptFrom)
	n.call("POST", "/v1/boards/s/periods/2/close", "")
	awaitCalls(acceptFrom + 1)
	mu.Lock()
	defer mu.Unlock()
	want := fmt.Sprintf(`"state":"final","total":1,"checksum":"%s"`, seasonChecksum(n))
	if len(slices.Compact(slices.Clone(ids))) != 2 || bodies[0] != bodies[acceptFrom-1] ||
		!strings.Contains(bodies[0], want) ||
		!strings.Contains(bodies[acceptFrom], `"id":"2"`) {
		t.Errorf("the webhook got %q with %q", ids, bodies)
	}
	eventually(t, "a scheduled reconciliation", func() bool { return n.metric("rung_reconcile_timestamp_seconds") > 0 })
}

func TestGlobalStandingsWaitForEveryRegion(t *testing.T) {
	t.Parallel()
	eu, us, cn := newThreeRegions(t, "--journal-max-age", "1s")
	restartRegions(eu, us, cn)
	eu.call("PUT", "/v1/boards/s", `{"global":"sum","reset":{"every":"manual","grace":"0s"}}`)
	for _, s := range []*peerRegion{eu, us, cn} {
		s.writeScores("s", `[{"member":"ana","add":1},{"member":"forget-me","add":2}]`)
	}
	awaitAnswerInAll("~/s/top?scope=global", "1:forget-me=6 2:ana=3 of 2", eu, us, cn)
	cn.region.Partitioned.Store(true)
	cn.writeScores("s", `[{"member":"ana","add":10},{"member":"cheat","add":50}]`)
	cn.call("PUT", "/v1/hidden/cheat", "")
	eu.call("POST", "/v1/boards/s/periods/1/close", "").expect(t, 200, "")
	us.awaitAnswer("~/s/periods", `"state":"final","total":2`)
	us.awaitAnswer("~/s/periods?scope=global", `"state":"closing","waitingFor":["cn"]`)
	us.call("DELETE", "/v1/hidden/cheat", "") // This reaches cn too late for its period 1.
	cn.call("POST", "/v1/boards/s/periods/1/close", "")
	cn.awaitAnswer("~/s/periods", `"state":"final","total":2`)
	cn.region.Partitioned.Store(false)
	var checksums []string
	for _, s := range []*peerRegion{eu, us, cn} {
		s.awaitAnswer("~/s/periods?scope=global", `"state":"final","total":2`)
		periods, _, err := s.client.Periods(boundedContext(t), "s", client.Query{Global: true})
		must(t, err)
		checksums = append(checksums, periods[0].Checksum)
	}
	if len(slices.Compact(checksums)) != 1 || checksums[0] == "" {
		t.Errorf("the regions' checksums are %v", checksums)
	}

	us.writeScores("s", `{"member":"forget-me","add":1,"id":"x"}`)
	cn.writeScores("s", `{"member":"bo","add":4}`)
	expectOnDisk(t, eu.region.Dir, "forget-me")
	receipt := eu.erase("forget-me")
	awaitAnswerInAll("~/s/top?scope=global&period=1", "1:ana=13 2:=6 of 2", eu, us, cn)
	awaitAnswerInAll("~/s/top?scope=global", "1:bo=4 of 1", eu, us, cn)
	us.awaitAnswer("/v1/erasures/"+receipt.ID, `"complete":true`)
	for _, s := range []*peerRegion{eu, us, cn} {
		if paths := filesWith(t, s.region.Dir, "forget-me"); len(paths) > 0 {
			t.Errorf("the receipt is complete, and there are traces in %v", paths)
		}
	}

	// A void and a replacement reach the other regions, and an administrator closes a period without cn.
	eu.writeScores("s", `{"member":"old","add":9}`)
	us.awaitAnswer("~/s/top?scope=global", "1:old=9 2:bo=4 of 2")
	eu.rung("import", "s", writeFile(t, "new.csv", "member,score\nbo,1\nforget-me,7\n"), "--replace")
	awaitAnswerInAll("~/s/top?scope=global", "1:bo=5 of 1", eu, us, cn)
	cn.Kill()
	us.call("POST", "/v1/boards/s/periods/2/close", `{"without":["cn"]}`).expect(t, 200, "")
	awaitAnswerInAll("~/s/periods?scope=global&from=2", `"without":["cn"]`, eu, us)
	awaitAnswerInAll("~/s/members/bo/history?scope=global", "2:1=5/1", eu, us)
	eu.rung("verify")
}

func TestParquetGoesOutAndComesBackAsAReplacement(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "2")
	n.call("POST", "/v1/boards/from/scores",
		`[{"member":"ana","set":-9007199254740992.5,"meta":{"a":1}},`+
			`{"member":"bo","set":1},{"member":"cy","set":1},{"member":"cy","add":1e-9}]`)
	n.call("POST", "/v1/boards/to/scores", `{"member":"old","set":1}`)
	file := writeFile(t, "from.parquet", n.rung("export", "from", "--format", "parquet"))
	n.rung("import", "to", file, "--replace")
	got := n.rung("export", "to", "--format", "jsonl")
	want := n.rung("export", "from", "--format", "jsonl")
	if got != want {
		t.Errorf("the board is\n%s\nwant\n%s", got, want)
	}
	n.call("PUT", "/v1/boards/to", `{"guard":{"max":5}}`)
	expectFailure(t, "the board is as it was", program("rung"), "--url", n.URL, "import", "to",
		writeFile(t, "bad.csv", "member,score\na,4\na,4\n"), "--op", "add", "--replace")
	n.expectScores("to", "cy=1 bo=1 ana=-9007199254740992.5")
	if boards, _, _ := n.client.Boards(boundedContext(t), client.Query{}); len(boards) != 2 {
		t.Errorf("the boards are %v", boards)
	}
	events := writeFile(t, "events.parquet", n.rung("events", "--board", "from", "--format", "parquet"))
	n.rung("import", "again", events, "--score", "after")
	n.call("GET", "/v1/boards/again/members/ana", "").
		expect(t, 200, `"score":-9007199254740992.5,"meta":{"a":1},"percentile":33.3`)
}
