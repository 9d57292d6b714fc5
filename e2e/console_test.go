package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/rungdb/rung/internal/child"
)

// browser is headless Chromium. With RUNG_SCREENSHOTS set to a directory, it saves what it sees there.
type browser struct {
	t   *testing.T
	ctx context.Context
	url string
}

func newBrowser(t *testing.T, url string) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(requireProgram(t, "chromium")),
		chromedp.WindowSize(1360, 1000),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	)
	limited, stop := context.WithTimeout(context.Background(), 2*waitLimit)
	allocated, free := chromedp.NewExecAllocator(limited, options...)
	ctx, leave := chromedp.NewContext(allocated)
	t.Cleanup(stop)
	t.Cleanup(free)
	t.Cleanup(leave)
	b := browser{t, ctx, url}
	b.do(chromedp.Navigate(url))
	return b
}

func (b browser) do(action chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	must(b.t, chromedp.Do(b.ctx, action))
}

func (b browser) eval(script string) string {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+script+")"))
	must(b.t, err)
	return result
}

func (b browser) open(page string) { b.eval("location.hash = " + strconv.Quote("#/"+page)) }

// awaitText waits until the page has loaded and contains all of some texts. The name is that of the screenshot.
func (b browser) awaitText(name string, texts ...string) {
	b.t.Helper()
	var page string
	defer func() {
		if b.t.Failed() {
			b.t.Log("the page reads:\n", page)
		}
	}()
	eventually(b.t, fmt.Sprintf("%s shows %q", name, texts), func() bool {
		page = strings.Join(strings.Fields(b.eval("document.body.innerText")), " ")
		return !strings.Contains(page, "Loading") &&
			!slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(page, text) })
	})
	if dir := os.Getenv("RUNG_SCREENSHOTS"); dir != "" {
		picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		must(b.t, err)
		must(b.t, os.WriteFile(filepath.Join(dir, name+".png"), picture, 0o600))
	}
}

// press clicks the last button with a text, which is a dialog's if one is open.
func (b browser) press(text string) {
	b.t.Helper()
	b.do(chromedp.Click(chromedp.Search(fmt.Sprintf(`(//button[text()=%q])[last()]`, text))))
}

func (b browser) enter(name, text string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS("[name="+name+"]"), text))
}

func TestTheConsoleModeratesWithAKey(t *testing.T) {
	t.Parallel()
	const admin = "Authorization: Bearer k"
	const markup = `<img src=x onerror=alert(1)>/?#`
	n := startNode(t, "--shards", "2", "--keys-file", writeFile(t, "keys", "admin k ops\nread r web"))
	b := newBrowser(t, n.URL)
	b.enter("key", "wrong\r")
	b.awaitText("key", "the API key is not known")
	b.eval("document.querySelector('[name=key]').value = ''")
	b.enter("key", "k\r")
	b.awaitText("empty", "No boards yet")

	b.open("new")
	b.enter("name", "<b>ig")
	b.enter("actions", `{"WIN": {"weight": 9007199254740993.001}}`)
	b.press("Create board")
	b.awaitText("new-board", "<b>ig", "Nobody is ranked here", "No scores to chart")
	n.call("POST", "/v1/boards/<b>ig/scores",
		`[{"member":"ana","action":"WIN"},{"member":"`+markup+`","add":-5.5,"meta":{"name":"<i>x"}},`+
			`{"member":"`+markup+`","add":70}]`,
		admin)
	b.awaitText("live", "1 ana 9,007,199,254,740,993.001", "2 "+markup+" <i>x 64.5")
	if b.eval("document.querySelectorAll('main img, main i').length") != "0" {
		t.Error("users' text became markup")
	}
	b.open("board?board=%3Cb%3Eig&tab=rules")
	b.enter("min", "-10")
	b.press("Save rules")
	b.awaitText("rules", "Saved")
	n.call("GET", "/v1/boards/<b>ig", "", admin).expect(t, 200, `"weight":9007199254740993.001}},"guard":{"min":-10}`)

	b.enter("search", markup+"\r")
	b.awaitText("found", "Rank 2", "add 70 applied -5.5 64.5")
	b.press("Void")
	b.awaitText("confirm", "Void this add of 70?")
	b.press("Cancel")
	n.call("GET", "/v1/boards/<b>ig/top", "", admin).expect(t, 200, "64.5")
	b.press("Void")
	b.press("Void")
	b.awaitText("voided", "Score -5.5", "voided")
	b.press("Hide")
	b.enter("reason", "rude")
	b.press("Hide")
	b.awaitText("hidden", "Not ranked here", "hide rude")
	b.press("Erase")
	b.press("Erase for good")
	b.awaitText("mistyped", "That is not the same")
	b.enter("confirmation", markup+"\r")
	b.awaitText("receipt", "Erased", "local clear")

	b.open("board?board=none")
	b.awaitText("missing", `there is no board "none"`)
	b.press("Forget key")
	b.enter("key", "r\r")
	b.awaitText("missing", `there is no board "none"`)
	b.open("hidden")
	b.awaitText("forbidden", "This key may not see that")
	n.Kill()
	b.open("cluster")
	b.awaitText("down", "The node does not answer", "Try again")
}

func TestTheDemoFillsTheConsole(t *testing.T) {
	t.Parallel()
	requireProgram(t, "chromium")
	demo, err := child.Start(program("rung-load"), "demo", "--listen", "127.0.0.1:0", "--dir", t.TempDir(),
		"--duration", "5m", "--players", "1200")
	must(t, err)
	defer func() { must(t, demo.Stop()) }()
	address := regexp.MustCompile(`The console is at (\S+)`)
	must(t, demo.Await(boundedContext(t), func() bool { return address.MatchString(demo.Log()) }))
	b := newBrowser(t, address.FindStringSubmatch(demo.Log())[1])
	b.awaitText("boards", "arena global sum", "1,200", "trending")
	b.open("board?board=arena")
	b.awaitText("board", "live", "1,200 members")
	if b.eval("document.querySelectorAll('.chart rect').length > 10") != "true" {
		t.Error("the distribution has no bars")
	}
	b.open("board?board=arena&scope=global&period=3&offset=20")
	b.awaitText("past", "final", "21 ")
	b.open("board?board=arena&tab=periods")
	b.awaitText("periods", "6 final", "7 open")
	b.open("member?board=arena&member=quiet-falcon-11")
	b.awaitText("member", "Around them", "Percentile")
	if b.eval("document.querySelectorAll('.chart circle').length") != "6" {
		t.Error("the rank history does not have six seasons")
	}
	eventually(t, "the bot stands out", func() bool {
		b.open(fmt.Sprint("board?board=trending&tab=anomalies&again=", time.Now().UnixNano()))
		b.awaitText("anomalies", "Members to review")
		return strings.Contains(b.eval("document.body.innerText"), "From very few users")
	})
	b.open("counters")
	b.awaitText("counters", "players-online")
	b.open("changes")
	b.awaitText("changes", "arena close")
	b.open("cluster")
	b.awaitText("cluster", "1 of 1", "16 of 16")
}
