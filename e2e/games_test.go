package e2e

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rungdb/rung/client"
)

// race runs some calls at the same time, and counts their answers.
func race(calls int, call func(i int) string) map[string]int {
	answers := make([]string, calls)
	var all sync.WaitGroup
	for i := range calls {
		all.Go(func() { answers[i] = call(i) })
	}
	all.Wait()
	counts := map[string]int{}
	for _, answer := range answers {
		counts[answer]++
	}
	return counts
}

// scoreAtOnce has members 0 to count-1 each add their number, through all nodes and with retries.
func scoreAtOnce(r region, count int) {
	var clients []*client.Client
	for first := range r.Hosts {
		urls := slices.Concat(r.URLs()[first:], r.URLs()[:first])
		clients = append(clients, connect(r.t, client.Config{URL: strings.Join(urls, ","), RetryFor: waitLimit}))
	}
	const senders = 50
	race(senders, func(sender int) string {
		for i := sender; i < count; i += senders {
			event := client.Event{Board: "l", Member: fmt.Sprint("m", i), Add: client.Int(int64(i))}
			results, err := clients[sender%len(clients)].Write(boundedContext(r.t), []client.Event{event})
			if err = errors.Join(err, results[0].Err()); err != nil {
				r.t.Error(err)
			}
		}
		return ""
	})
}

// cohortsOf waits until members 0 to count-1 are seated, and returns each one's cohort. It fails if a cohort is too
// large, or if two list the same member.
func cohortsOf(n *node, count int) map[string]client.Cohort {
	cohorts := map[string]client.Cohort{}
	for i := range count {
		eventually(n.t, "the member is seated", func() bool {
			cohort, err := n.client.League("l").Cohort(boundedContext(n.t), fmt.Sprint("m", i), client.Query{})
			must(n.t, err)
			return !cohort.Pending
		})
	}
	for i := range count {
		member := fmt.Sprint("m", i)
		if _, isListed := cohorts[member]; isListed {
			continue
		}
		cohort, err := n.client.League("l").Cohort(boundedContext(n.t), member, client.Query{})
		must(n.t, err)
		for _, entry := range cohort.Entries {
			if _, isListed := cohorts[entry.Member]; isListed || len(cohort.Entries) > 30 {
				n.t.Fatalf("%s is in two cohorts, or in one of %d", entry.Member, len(cohort.Entries))
			}
			cohort.Rank = entry.Rank
			cohorts[entry.Member] = cohort
		}
	}
	if len(cohorts) != count {
		n.t.Fatalf("the cohorts have %d members, want %d", len(cohorts), count)
	}
	return cohorts
}

func TestLeaguesAttemptsAndClaimsHoldAcrossNodesAndFailures(t *testing.T) {
	t.Parallel()
	const members = 1000
	r := startRegion(t, 3, 3, "--shards", "6")
	r.node(0).call("PUT", "/v1/boards/l", `{"attempts":3,"reset":{"every":"manual","grace":"2s"},
		"league":{"tiers":["bronze","silver","gold"],"size":30,"promote":7,"demote":5}}`).expect(t, 201, "")
	var scoring sync.WaitGroup
	scoring.Go(func() { scoreAtOnce(r, members) })
	eventually(t, "a fifth have scored", func() bool {
		page, _ := r.node(1).client.Top(t.Context(), "l", client.Query{})
		return page.Total >= members/5
	})
	r.Nodes[0].Kill()
	scoring.Wait()
	must(t, r.Start(boundedContext(t), 0))
	first := cohortsOf(r.node(0), members)

	// The region is down when the period's grace ends.
	_, err := r.node(1).client.ClosePeriod(t.Context(), "l", "1")
	must(t, err)
	graceEnd := time.Now().Add(2 * time.Second)
	r.Kill()
	time.Sleep(time.Until(graceEnd))
	must(t, r.Start(boundedContext(t), 0, 1, 2))
	scoreAtOnce(r, members)
	second := cohortsOf(r.node(2), members)
	sizes := map[string][]int{}
	for member, cohort := range second {
		want := "bronze"
		if first[member].Rank <= 7 {
			want = "silver"
		}
		if cohort.Tier != want {
			t.Errorf("%s came %d in their cohort, and is in %s", member, first[member].Rank, cohort.Tier)
		}
		if cohort.Rank == 1 && len(cohort.Entries) < 30 {
			sizes[cohort.Tier] = append(sizes[cohort.Tier], len(cohort.Entries))
		}
	}
	if len(sizes["bronze"]) > 1 || len(sizes["silver"]) > 1 {
		t.Errorf("without a failure, several cohorts of a tier are not full: %v", sizes)
	}

	attempts := race(4, func(i int) string {
		results, _ := r.node(i%3).client.Write(t.Context(), []client.Event{{Board: "l", Member: "eager", Add: "1"}})
		return results[0].Code
	})
	if attempts[""] != 3 || attempts["no_attempts"] != 1 {
		t.Errorf("four attempts at once gave %v", attempts)
	}
	r.node(0).awaitAnswer("~/l/members/m0/history", fmt.Sprintf("1:%d=0/%[1]d", members))
	claims := race(10, func(i int) string {
		body := fmt.Sprintf(`{"member":"m5","id":"claim-%d"}`, i)
		return strconv.Itoa(r.node(i%3).call("POST", "/v1/boards/l/periods/1/claims", body).status)
	})
	if claims["201"] != 1 || claims["409"] != 9 {
		t.Errorf("ten claims at once gave %v", claims)
	}
	r.node(0).rung("verify")
}

// playGame fills board s, which uses every rule for games, closes its first period, and erases a member of that.
func playGame(n *node) {
	n.t.Helper()
	n.call("PUT", "/v1/boards/s", `{"reset":{"every":"manual","grace":"0s"},"segments":["country","guild"],
		"columns":[{"name":"points"},{"name":"time","order":"asc"},{"name":"level","decimals":0}],
		"league":{"tiers":["a","b"],"size":1000,"promote":7},
		"bands":[{"name":"top","percent":10},{"name":"good","min":4}]}`).expect(n.t, 201, "")
	events := make([]client.Event, 700)
	for i := range events {
		events[i] = client.Event{
			Board:  "s",
			Member: fmt.Sprint("m", i),
			At:     time.Unix(1e9+int64(i%2), 0),
			Set:    client.Row(client.Int(int64(i%7)), client.Int(int64(i%5)), client.Int(int64(-i%3))),
			Segments: client.Segments{
				"country": []string{"FR", "FR", "FR", "FR", "D'E"}[i%5],
				"guild":   fmt.Sprint(i % 90),
			},
		}
	}
	_, err := n.client.Write(boundedContext(n.t), events)
	must(n.t, err)
	must(n.t, n.client.Entity("").SetProfile(boundedContext(n.t), "m6", []byte(`{"name":"Six"}`)))
	_, err = n.client.ClosePeriod(boundedContext(n.t), "s", "1")
	must(n.t, err)
	awaitFirstPeriod(n, func(p client.Period) bool { return p.State == "final" })
	n.erase("m20")
}

var tokenField = regexp.MustCompile(`"(token|next)":"[^"]*"`)

// gameReads returns the answers to every kind of read of the period that playGame has closed, without what depends on
// the board's secret.
func gameReads(n *node) (answers []string) {
	_, cursor := summarize(n.get("/v1/boards/s/top?period=1&segment=country:FR&limit=520"))
	for _, path := range []string{
		"top?limit=1000&", "top?band=good&offset=3&", "top?segment=guild:20&", "top?segment=country:FR&offset=500&",
		"top?segment=country:FR&cursor=" + cursor + "&", "members/m6?", "members/m110?segment=guild:20&",
		"members/m110/around?segment=country:FR&", "count?min=2&max=4&segment=country:D'E&", "rank?score=6,0,-1&",
		"segments/guild?offset=5&", "segments/country/FR?", "export?format=jsonl&band=top&", "export?segment=guild:20&",
	} {
		for _, ranks := range []string{"ordinal", "competition"} {
			answers = append(answers, n.freshAnswer("GET", "/v1/boards/s/"+path+"period=1&ranks="+ranks, ""))
		}
	}
	answers = append(answers, n.freshAnswer("GET", "/v1/boards/s/members/m6/league?period=1", ""))
	for i := range answers {
		answers[i] = tokenField.ReplaceAllString(answers[i], "")
	}
	return answers
}

func expectGameReads(n *node, want []string) {
	n.t.Helper()
	for i, got := range gameReads(n) {
		if got != want[i] {
			n.t.Errorf("read %d is\n%.900s\nwant\n%.900s", i, got, want[i])
		}
	}
}

func TestAGameReadsTheSameWhereverItsStandingsAre(t *testing.T) {
	t.Parallel()
	inMemory := startNode(t, "--shards", "3")
	playGame(inMemory)
	want := gameReads(inMemory)
	expectSuccesses(t, want, 0)

	t.Run("on nodes that each hold some shards", func(t *testing.T) {
		n := startRegion(t, 3, 3, "--shards", "3", "--standbys", "0").node(0)
		playGame(n)
		expectGameReads(n, want)
		n.call("GET", "/v1/members/m6", "").expect(t, 200, `"profile":{"name":"Six"}`)
	})
	for kind, start := range map[string]func(*testing.T) *database{
		"sqlite": nil, "mysql": startMariaDB, "clickhouse": startClickHouse,
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			args := []string{"--shards", "3", "--keep-final", "0s"}
			if start != nil {
				args = append(args, "--history-db", start(t).url)
			}
			n := startNode(t, args...)
			playGame(n)
			awaitFirstPeriod(n, func(p client.Period) bool { return p.Archived })
			expectGameReads(n, want)
			n.call("PUT", "/v1/boards/snap", `{"snapshots":{"every":"1s","keep":1}}`).expect(t, 201, "")
			n.writeScores("snap", oneScore)
			hasSnapshot := func(n *node) bool { return strings.Contains(n.get("/v1/members/ana/export"), `"snapshot"`) }
			eventually(t, "a snapshot is stored", func() bool { return hasSnapshot(n) })
			n.call("POST", "/v1/boards/s/periods/1/claims", `{"member":"m6","id":"1"}`).expect(t, 201, `"band":"`)
			n.rung("verify")
			if start != nil {
				return
			}
			file := filepath.Join(t.TempDir(), "backup")
			n.rung("backup", file)
			restored := startNode(t, args...)
			restored.rung("restore", file)
			expectGameReads(restored, want)
			restored.call("POST", "/v1/boards/s/periods/1/claims", `{"member":"m6","id":"2"}`).expect(t, 409, "")
		})
	}
}

func TestColumnsSegmentsAndProfilesReachOtherRegions(t *testing.T) {
	t.Parallel()
	eu, us, cn := newThreeRegions(t)
	restartRegions(eu, us)
	eu.call("PUT", "/v1/templates/g", `{"global":"sum","segments":["country","guild"],
		"columns":[{"name":"a"},{"name":"b","order":"asc"}]}`).expect(t, 201, "")
	eu.call("POST", "/v1/boards/g/scores", `[{"member":"ana","add":[1,2],"segments":{"country":"FR","guild":"owls"}},
		{"member":"bo","add":[4,9],"segments":{"country":"DE"}}]`).expect(t, 200, `"created":true`)
	eu.call("POST", "/v1/boards/other/scores", oneScore).expect(t, 404, "no template")
	eu.call("PUT", "/v1/members/ana/profile", `{"name":"Old"}`).expect(t, 200, "")
	eventually(t, "the board arrives", func() bool { return us.call("GET", "/v1/boards/g", "").status == 200 })
	us.call("POST", "/v1/boards/g/scores", `{"member":"ana","add":[3,3],"segments":{"country":"DE"}}`).expect(
		t,
		200,
		"",
	)
	us.call("PUT", "/v1/members/ana/profile", `{"name":"New"}`).expect(t, 200, "")
	restartRegions(cn) // It takes everything by a scan, and the others by changes.
	awaitAnswerInAll("~/g/top?scope=global&segment=country:DE", "1:ana=4,5 2:bo=4,9 of 2", eu, us, cn)
	awaitAnswerInAll("~/g/segments/guild?scope=global", "1:owls=4*1 of 1", eu, us, cn)
	hasProfile := func(r *peerRegion) bool { return strings.Contains(r.get("/v1/members/ana"), `"name":"New"`) }
	for _, r := range []*peerRegion{eu, us, cn} {
		eventually(t, "the profile arrives", func() bool { return hasProfile(r) })
	}
	us.call("POST", "/v1/boards/g/periods/1/claims?scope=global", `{"member":"ana"}`).expect(t, 409, "in region cn")
	eu.erase("ana")
	eventually(t, "the profile is erased", func() bool { return !hasProfile(cn) && !hasProfile(us) })
}

func TestDefinitionsHaveETags(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "1", "--auto-create", "templates")
	n.call("POST", "/v1/boards/b/scores", oneScore).expect(t, 404, "no template")
	n.call("PUT", "/v1/boards/b", seasonal, "If-Match: *").expect(t, 412, "precondition_failed")
	created := n.call("PUT", "/v1/boards/b", seasonal, "If-None-Match: *")
	created.expect(t, 201, "")
	n.call("PUT", "/v1/boards/b", "{}", "If-None-Match: *").expect(t, 412, "exists")
	n.call("POST", "/v1/boards/b/periods/1/close", "").expect(t, 200, "")
	tag := n.call("GET", "/v1/boards/b", "").header.Get("ETag")
	if tag == "" || tag != created.header.Get("ETag") {
		t.Fatalf("the ETag went from %q to %q with no change of rules", created.header.Get("ETag"), tag)
	}
	edits := race(5, func(i int) string {
		body := fmt.Sprintf(`{"reset":{"every":"manual","grace":"0s"},"attempts":%d}`, 10+i)
		return strconv.Itoa(n.call("PUT", "/v1/boards/b", body, "If-Match: "+tag).status)
	})
	if edits["200"] != 1 || edits["412"] != 4 {
		t.Errorf("five edits of one version gave %v", edits)
	}
	race(5, func(i int) string {
		_, err := n.client.Edit(t.Context(), "b", func(b *client.Board) {
			b.Bands = append(b.Bands, client.Band{Name: strconv.Itoa(i), Top: 1})
		})
		return fmt.Sprint(err)
	})
	if b, err := n.client.Board(t.Context(), "b"); len(b.Bands) != 5 {
		t.Errorf("five edits that each add a band leave %v (%v)", b.Bands, err)
	}

	_, _, err := n.client.Templates().Define(t.Context(), client.Board{Name: "xp:"})
	must(t, err)
	n.call("POST", "/v1/boards/xp:a/scores", oneScore).expect(t, 200, `"created":true`)
	n.args = []string{"--auto-create", "none"}
	n.crash()
	n.call("POST", "/v1/boards/xp:b/scores", oneScore).expect(t, 404, "--auto-create is none")
}

func TestFilesCarryColumnsAndSegments(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "2")
	n.call("PUT", "/v1/templates/race", `{"segments":["team"],
		"columns":[{"name":"laps","decimals":0},{"name":"time","order":"asc","unit":"duration"}]}`).expect(t, 201, "")
	file := writeFile(t, "race.csv", "Driver;Runden;Zeit;Stall\nana;50;1:23:45,5; =Rot \nbo;50;59:00;\n")
	importFile := []string{program("rung"), "--url", n.URL, "import", "race", file, "--member", "driver"}
	expectFailure(t, "takes 2 scores, for laps, time; found 1", append(importFile, "--score", "runden")...)
	importFile = append(importFile, "--score", "runden,zeit")
	expectFailure(t, `no segment "stall"`, append(importFile, "--segment", "stall")...)
	mustRun(t, append(importFile, "--segment", "team=stall")...)
	n.awaitAnswer("~/race/top", "1:bo=50,3540 2:ana=50,5025.5 of 2")
	n.awaitAnswer("~/race/segments/team", "1:=Rot=50*1 of 1")
	want := n.get("/v1/boards/race/export")
	for _, format := range []string{"csv", "jsonl", "parquet"} {
		exported := n.request("GET", "/v1/boards/race/export?format="+format, "")
		data, err := io.ReadAll(exported.Body)
		must(t, errors.Join(err, exported.Body.Close()))
		n.rung("import", "race-"+format, writeFile(t, "export", string(data)))
		if got := n.get("/v1/boards/race-" + format + "/export"); got != want {
			t.Errorf("after a round trip as %s the board is\n%s\nwant\n%s", format, got, want)
		}
	}
}

func TestFormulaOneTeamsAreTheSumsOfTheirDrivers(t *testing.T) {
	t.Parallel()
	data, err := os.ReadFile(formulaOneDir + "results.csv")
	if err != nil {
		t.Skipf("the 2021 results from F1DB are not beside the checkout: %v", err)
	}
	results, err := csv.NewReader(bytes.NewReader(data)).ReadAll()
	must(t, err)
	n := startNode(t)
	n.call("PUT", "/v1/boards/f1", `{"segments":["team"]}`).expect(t, 201, "")
	drivers := map[string]float64{}
	teamOf := map[string]string{}
	for _, result := range results[1:] {
		driver := result[3]
		team := result[4]
		points := client.Score(result[5])
		n.writeScores("f1", fmt.Sprintf(`{"member":%q,"add":%s,"segments":{"team":%q}}`, driver, points, team))
		number, err := points.Float64() // Points are whole or halves, which a float holds exactly.
		must(t, err)
		drivers[driver] += number
		teamOf[driver] = team
	}
	want := map[string]float64{}
	for driver, points := range drivers {
		want[teamOf[driver]] += points
	}
	page, err := n.client.Teams("f1", "team").Top(t.Context(), client.Query{})
	must(t, err)
	got := map[string]float64{}
	for _, team := range page.Entries {
		got[team.Value], _ = team.Score.Float64()
	}
	if !maps.Equal(got, want) || page.Entries[0].Value != "mercedes" {
		t.Errorf("the teams are %v, want %v with mercedes first", page.Entries, want)
	}
	n.awaitAnswer("~/f1/top?limit=2", "1:max-verstappen=395.5 2:lewis-hamilton=387.5 of 21 next")
}
