package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

func TestConsoleModeratesWithAKey(t *testing.T) {
	t.Parallel()
	const markup = `<img src=x onerror=alert(1)>/?#`
	keys := writeFile(t, "keys", "admin k ops\nread r web\nadmin s scoped boards=<b>*")
	n := startNode(t, "--shards", "2", "--keys-file", keys)
	b := newBrowser(t, n.URL)
	b.enter("key", "wrong")
	b.see("The API key is not known")
	b.enter("key", "k")
	b.see("No boards yet", "Signed in as ops, admin", "Bearer $RUNG_KEY")

	n.call("POST", "/v1/boards/<b>ig/scores",
		`[{"member":"ana","add":9007199254740993.001},{"member":"ana ","add":1},`+
			`{"member":"`+markup+`","add":-5.5,"meta":{"name":"<i>x"}},{"member":"`+markup+`","add":70}]`, adminKey)
	b.press("<b>ig")
	b.see("1 ana 9,007,199,254,740,993.001", "2 "+markup+" <i>x 64.5", "3 ana␣ 1")
	b.awaitTrue(`document.querySelector("main img, main i") === null`)

	b.enter("search", " "+markup+" ")
	b.see("Rank 2", "add 70 applied -5.5 64.5")
	b.press("Void")
	b.see("Void this add of 70?")
	b.press("Cancel")
	b.see("!Void this", "Score 64.5")
	b.press("Void")
	b.see("Void this add of 70?")
	b.press("Void")
	b.see("Score -5.5", "add 70 voided")

	b.press("Hide")
	b.fill("reason", "rude")
	b.press("Hide")
	b.see("Not ranked here", "for good: rude")
	b.awaitTrue(`document.activeElement.textContent === "Change hide"`)
	b.press("Change hide")
	b.see("They are hidden already", "This replaces that hide")
	b.fill("hours", "24")
	n.call("PUT", "/v1/hidden/"+url.PathEscape(markup), `{"reason":"a colleague's"}`, adminKey).expect(t, 200, "")
	b.press("Replace the hide")
	b.see("Somebody else has just hidden or shown them", "for good: a colleague's. This replaces")
	b.press("Replace the hide")
	b.see("hide until", "!unchanged", "!Replace the hide")

	b.enter("search", "anna")
	b.see("Is it mistyped?")
	b.press("Hide")
	b.see("It is probably mistyped")
	b.eval(`document.querySelector("dialog form").requestSubmit()`)
	// The second dialog opens before the browser has told of the first one's closing.
	b.eval(`void (async () => {
		for (const text of ["Cancel", "Hide"]) {
			[...document.querySelectorAll("button")].find((e) => e.textContent.trim() === text).click();
			await null;
		}
	})()`)
	n.call("GET", "/v1/members/anna/status", "", adminKey).expect(t, 200, `"known":false,"erased":false}`)
	b.tick("isMeant")
	b.press("Hide")
	b.see("anna is hidden")

	b.press("Sign out")
	b.enter("key", "r")
	b.open("board?board=%3Cb%3Eig&tab=rules")
	b.see("Signed in as web, read", "Highest first", "!Save rules", "!Send a score", "!Hidden members", "!Anomalies")
	b.open("member?board=%3Cb%3Eig&member=ana")
	b.see("Rank 1", "!Erase", "!Events")
	b.open("hidden")
	b.see("This key may not see that")
	b.press("Sign out")
	b.enter("key", "s")
	b.open("member?board=%3Cb%3Eig&member=ana")
	b.see("Signed in as scoped", "Void", "!Erase", "!Cluster", "!That did not work", "!may not see")
}

func TestConsoleListsEventsAsTheyStand(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "2")
	n.call("POST", "/v1/boards/gone/scores", `{"member":"ana","add":444}`)
	n.call("DELETE", "/v1/boards/gone", "")
	n.call("PUT", "/v1/boards/b", `{"reset":{"every":"manual"}}`)
	n.writeScores("b", `{"member":"ana","add":777,"id":"first"}`)
	n.writeScores("b", eventArray(30))
	n.call("POST", "/v1/boards/b/void", `{"member":"ana","id":"first"}`).expect(t, 200, "")
	n.call("PUT", "/v1/members/ana/profile", `{"name":"Ana","steam":76561198000000001}`).expect(t, 200, "")
	b := newBrowser(t, n.URL+"/#/member?member=ana")
	b.see("steam 76561198000000001", "b 1 of 1 30", "Page 1. More follow.", "!777 voided")
	b.act("section:last-of-type button", `e.textContent === "Next"`, "e.click()")
	b.see("add 777 voided – 777 first – Jan", "gone board deleted add 444 applied – 444 – – Page 2, the last.")
	b.enter("event-id", "first")
	b.see("id first, newest first", "add 777 voided", "!add 1 ", "!Void ")
	b.enter("event-period", "2")
	b.see("No event that is held matches")

	for i := range 26 {
		n.call("PUT", fmt.Sprint("/v1/hidden/m", 10+i), "").expect(t, 200, "")
	}
	b.press("Hidden members")
	b.press("Next")
	b.see("m35", "!m10")
	b.press("Show")
	b.see("Show m35 again?")
	b.press("Show")
	b.see("m10", "Page 1, the last.", "!Nobody is hidden")
}

func TestConsoleCannotCancelWhatHasBeenSent(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "1")
	n.call("POST", "/v1/boards/b/scores", oneScore)
	release := make(chan struct{})
	slow := n.proxy(func(r *http.Request) bool {
		if r.Method == http.MethodPut {
			<-release
		}
		return false
	})
	b := newBrowser(t, slow+"/#/member?member=ana")
	b.press("Hide")
	b.see("Hide ana?")
	b.press("Hide")
	b.see("It can no longer be cancelled")
	b.eval(`[...document.querySelectorAll("dialog button")].find((e) => e.textContent === "Cancel").click()`)
	b.do(chromedp.KeyEvent(kb.Escape + kb.Escape))
	b.awaitTrue(`document.querySelector("dialog").open`)
	close(release)
	b.see("ana is hidden", "!Hide ana?")
}

func TestConsoleShowsReceiptsWithAHistoryDatabase(t *testing.T) {
	t.Parallel()
	requireProgram(t, "chromium")
	database := startMariaDB(t)
	n := startNode(t, "--shards", "2", "--history-db", database.url)
	n.call("POST", "/v1/boards/b/scores", oneScore)
	b := newBrowser(t, n.URL+"/#/member?member=ana")
	b.press("Erase")
	b.see("Erase ana?")
	b.press("Erase for good")
	b.see("That is not the same")
	b.enter("confirmation", "ana")
	b.see("Erasure receipt", "local clear clear", "Not complete yet")
	receipt := strings.TrimPrefix(b.eval("location.hash"), "#/receipt?receipt=")
	b.enter("search", "ana")
	b.see("This id has been erased", "No event is held", "!Download their data")
	b.press("Erasures")
	b.press(receipt)
	b.press("Lift")
	b.press("Lift the erasure")
	b.see("The id can start afresh", "Lifted")
	n.writeScores("b", oneScore)
}
