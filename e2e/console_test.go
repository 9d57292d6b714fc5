package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/rungdb/rung/internal/child"
)

// The names of the tests that need a browser begin with TestConsole, by which the Makefile runs them apart.

func TestConsoleRunsASeason(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "2")
	n.call("PUT", "/v1/boards/race", `{"order":"asc","unit":"duration","segments":["country"],`+
		`"reset":{"every":"manual","grace":"0s","review":"1h"},"bands":[{"name":"podium","top":3}],`+
		`"league":{"tiers":["tin","gold"],"size":30,"promote":1,"demote":1}}`).expect(t, 201, "")
	var events []string
	for i := range 45 {
		events = append(events, fmt.Sprintf(`{"member":"m%d","best":%d.5,"segments":{"country":"c%d"}}`,
			i, 3590+i, i%2))
	}
	n.writeScores("race", "["+strings.Join(events, ",")+"]")
	b := newBrowser(t, n.URL+"/#/board?board=race")
	b.press("Send a score")
	b.fill("member", " ana ")
	b.fill("segment0", "FR")
	b.enter("score0", "fast")
	b.see("Time must read like 1:23.456")
	b.enter("score0", "1:23.4")
	b.see("ana now has 1:23.400, at rank 1", "1 ana 1:23.400 FR podium", "12 m10 1:00:00.500", "46 members")

	b.enter("rank", "41")
	b.see("41 m39", "!1 ana 1:23")
	n.writeScores("race", `{"member":"bo","best":1}`)
	b.see("41 m38", "47 members", "● live")
	b.fill("band", "podium")
	b.see("3 m0", "!4 m1")
	b.enter("value", "c1")
	b.see("in country:c1", "1 m1 59:51.500", "22 members")
	b.eval(`URL.createObjectURL = (blob) => (blob.text().then((text) => (window.saved = text)), "#")`)
	b.eval(`HTMLAnchorElement.prototype.click = function () {
		if (!this.download) HTMLElement.prototype.click.call(this);
	}`)
	b.press("Download CSV")
	b.awaitTrue(`window.saved?.split("\n").length === 24 && saved.includes("\n1,m1,3591.5,")`)
	b.press("Teams")
	b.see("1 FR 1 1:23.400", "3 teams")
	b.press("League")
	b.see("tin, cohort 1", "goes up", "This tier has 2 cohorts")
	b.press("Next")
	b.see("tin, cohort 2", "goes up")

	b.press("Periods")
	b.press("End now")
	b.see("Period 2 opens at once", "It runs until somebody ends it", "review of 1h")
	b.press("End period")
	b.press("End review")
	b.press("Make final")
	b.see("1 final", "UTC")
	b.press("1")
	b.see("Standings of period 1 final", "1 bo")
	b.press("Disqualify")
	b.see("Disqualify bo in period 1?")
	b.enter("reason", "too fast")
	b.see("bo is disqualified", "1 ana", "46 members")
	b.enter("search", "bo")
	b.press("Reinstate")
	b.see("Reinstate bo in period 1?")
	b.press("Reinstate")
	b.see("bo is reinstated", "Rank 1")

	b.press("Counters")
	b.press("New counter")
	b.fill("span", "1h")
	b.enter("name", "seen ")
	b.see("seen unique 1h ≈ 0")
	b.press("Delete")
	b.enter("confirmation", "seen")
	b.see("No counters yet")
}

func TestConsoleShowsAGlobalBoardOfThreeRegions(t *testing.T) {
	t.Parallel()
	requireProgram(t, "chromium")
	eu, us, cn := newThreeRegions(t)
	restartRegions(eu, us, cn)
	eu.call("PUT", "/v1/boards/world", `{"global":"sum"}`).expect(t, 201, "")
	for _, r := range []*peerRegion{eu, us, cn} {
		r.writeScores("world", `{"member":"ana","add":100}`)
	}
	b := newBrowser(t, eu.URL+"/#/board?board=world")
	b.see("1 ana 100", "Region eu")
	b.fill("scope", "global")
	b.see("1 ana 300", "● live")
	cn.Kill()
	b.see("1 ana 300", "behind", "This may lack recent changes. cn: as of", "!● live")
	b.press("Cluster")
	b.see("us current", "stale")
}

func TestConsoleSaysWhenItIsOutOfDate(t *testing.T) {
	t.Parallel()
	requireProgram(t, "chromium")
	r := startRegion(t, 3, 3, "--shards", "2")
	n := r.node(0)
	n.call("PUT", "/v1/boards/b", "{}")
	n.writeScores("b", oneScore)
	b := newBrowser(t, n.URL+"/#/board?board=b")
	b.see("1 ana 1", "● live")
	n.Signal(syscall.SIGSTOP)
	b.see("1 ana 1", "out of date", "Not updated since", "The node does not answer", "!● live")
	n.Signal(syscall.SIGCONT)
	b.see("● live", "!does not answer")

	b.press("Cluster")
	b.see("3 of 3", "Writes taken")
	r.Nodes[1].Kill()
	r.Nodes[2].Kill()
	b.see("1 of 3", "Writes fail.", "Writes are failing")
	n.Signal(syscall.SIGSTOP)
	b.see("The node does not answer", "!of 3")
}

func TestConsoleKeepsFocusAndSelectionUnderTraffic(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "2")
	n.call("PUT", "/v1/boards/b", "{}")
	n.writeScores("b", `[{"member":"ana","set":3},{"member":"bo","set":2},{"member":"cy","set":1}]`)
	b := newBrowser(t, n.URL+"/#/board?board=b")
	b.see("3 cy 1")
	b.await("Tab reaches a member", func() bool {
		b.do(chromedp.KeyEvent(kb.Tab))
		return b.eval("document.activeElement.textContent") == "ana"
	})
	for _, step := range []struct{ score, row string }{{"0", "3 ana 0"}, {"9", "1 ana 9"}} {
		n.writeScores("b", `{"member":"ana","set":`+step.score+`}`)
		b.see(step.row)
		b.awaitTrue(`document.activeElement.textContent === "ana"`)
	}
	b.eval(`getSelection().selectAllChildren(document.querySelector("tbody bdi"))`)
	b.see("paused while you select")
	n.writeScores("b", `{"member":"ana","set":-1}`)
	b.see("1 ana 9")
	b.awaitTrue(`String(getSelection()) === "ana"`)
	b.eval("getSelection().removeAllRanges()")
	b.see("3 ana -1", "● live")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.see("Around them")
	b.awaitTrue(`document.title === "ana · b · Rung"`)
}

func TestConsoleShowsTheDemoOnAPhone(t *testing.T) {
	t.Parallel()
	requireProgram(t, "chromium")
	demo, err := child.Start(program("rung-load"), "demo", "--listen", "127.0.0.1:0", "--dir", t.TempDir(),
		"--duration", "5m", "--players", "1200")
	must(t, err)
	t.Cleanup(func() { must(t, demo.Stop()) })
	address := regexp.MustCompile(`The console is at (\S+)`)
	must(t, demo.Await(boundedContext(t), func() bool { return address.MatchString(demo.Log()) }))
	b := newBrowser(t, address.FindStringSubmatch(demo.Log())[1]+"#/board?board=arena")
	b.awaitTrue("document.querySelectorAll('.chart rect').length > 10")
	b.see("6 · final")
	b.screenshot("board")
	b.open("member?board=arena&member=quiet-falcon-11")
	b.awaitTrue("document.querySelectorAll('.chart circle').length === 6")
	b.open("board?board=trending&tab=anomalies")
	b.await("the bot stands out", func() bool {
		b.press("Refresh")
		b.see("That is all")
		return strings.Contains(b.text(), "From very few users")
	})

	b.do(chromedp.EmulateViewport(360, 700))
	for page, text := range map[string]string{
		"":                                 "harbour-circuit",
		"board?board=arena&period=3":       "Standings of period 3 final",
		"board?board=arena&tab=periods":    "7 open",
		"board?board=harbour-circuit":      "Scores are Times",
		"board?board=trending&tab=rules":   "Once for each user",
		"member?board=arena&member=nobody": "Is it mistyped?",
		"user?user=quiet-falcon-11":        "Events of quiet-falcon-11",
		"counters":                         "players-online",
		"changes":                          "arena close period 6",
		"cluster":                          "16 of 16",
		"member?member=quiet-falcon-11":    "of 1,200",
	} {
		b.open(page)
		b.see(text)
		b.awaitTrue("document.documentElement.scrollWidth <= 360")
		// A heading that was squeezed would be broken into many lines.
		b.awaitTrue(`[...document.querySelectorAll("h1, h2")].every((heading) => heading.offsetHeight < 80)`)
	}
}
