package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

// browser is headless Chromium. With RUNG_SCREENSHOTS set to a directory, it saves what it sees there.
type browser struct {
	t   *testing.T
	ctx context.Context
}

// watchForFaults has the page note its uncaught errors, and whatever its policy has refused.
const watchForFaults = `
	window.faults = [];
	addEventListener("error", (event) => faults.push(event.error?.stack ?? event.message));
	addEventListener("unhandledrejection", (event) => faults.push(event.reason?.stack));
	addEventListener("securitypolicyviolation", (event) => faults.push(event.violatedDirective))`

func newBrowser(t *testing.T, url string) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(requireProgram(t, "chromium")),
		chromedp.WindowSize(1360, 1000),
		chromedp.WSURLReadTimeout(waitLimit),
		chromedp.Env("TZ=UTC"),
		chromedp.Flag("lang", "en-US"),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	)
	limited, stop := context.WithTimeout(context.Background(), 4*waitLimit)
	allocated, free := chromedp.NewExecAllocator(limited, options...)
	ctx, leave := chromedp.NewContext(allocated)
	t.Cleanup(stop)
	t.Cleanup(free)
	t.Cleanup(leave)
	b := browser{t, ctx}
	b.do(chromedp.Navigate(url))
	b.eval("(() => {" + watchForFaults + "})()")
	t.Cleanup(func() {
		if faults := b.eval("faults"); faults != "" {
			t.Error("the page failed:", faults)
		}
	})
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

func (b browser) text() string {
	return strings.Join(strings.Fields(b.eval("document.body.innerText")), " ")
}

// await waits for a condition, and shows the page if it never holds.
func (b browser) await(what string, holds func() bool) {
	b.t.Helper()
	held := false
	defer func() {
		if !held {
			b.t.Log("the page reads:\n", b.text())
		}
	}()
	eventually(b.t, what, holds)
	held = true
}

// awaitTrue waits for a script to give true.
func (b browser) awaitTrue(script string) {
	b.t.Helper()
	b.await(script, func() bool { return b.eval(script) == "true" })
}

func (b browser) open(page string) { b.eval("location.hash = " + strconv.Quote("#/"+page)) }

// see waits until the page has loaded, and has each of some texts. One that begins with ! must be absent.
func (b browser) see(texts ...string) {
	b.t.Helper()
	b.await(fmt.Sprintf("a page with %q", texts), func() bool {
		page := b.text()
		return !slices.ContainsFunc(append(texts, "!Loading"), func(text string) bool {
			text, mustBeAbsent := strings.CutPrefix(text, "!")
			return strings.Contains(page, text) == mustBeAbsent
		})
	})
}

func (b browser) screenshot(name string) {
	if dir := os.Getenv("RUNG_SCREENSHOTS"); dir != "" {
		picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		must(b.t, err)
		must(b.t, os.WriteFile(filepath.Join(dir, name+".png"), picture, 0o600))
	}
}

// act waits for an element that can be used, which is in the dialog if one is open, and runs a script on it as e.
func (b browser) act(selector, condition, script string) {
	b.t.Helper()
	b.awaitTrue(fmt.Sprintf(`(() => {
		const within = [...document.querySelectorAll("dialog[open]")].at(-1) ?? document;
		const e = [...within.querySelectorAll(%q)].find((e) => !e.disabled && e.ariaDisabled !== "true" && %s);
		if (e) { e.focus(); %s; }
		return Boolean(e);
	})()`, selector, condition, script))
}

// press clicks the first button or link that has a text.
func (b browser) press(text string) {
	b.t.Helper()
	b.act("button, a", "e.textContent.trim() === "+strconv.Quote(text), "e.click()")
}

// fill gives an input or a select a value.
func (b browser) fill(name, value string) {
	b.t.Helper()
	b.act("[name='"+name+"']", fmt.Sprintf("(!e.options || [...e.options].some((o) => o.value === %q))", value),
		fmt.Sprintf(`e.value = %q; e.dispatchEvent(new Event(e.options ? "change" : "input"))`, value))
}

// enter fills an input, and presses Enter there.
func (b browser) enter(name, value string) {
	b.t.Helper()
	b.fill(name, value)
	b.act("[name='"+name+"']", "true", "e.form.requestSubmit()")
}

func (b browser) tick(name string) {
	b.t.Helper()
	b.act("[name='"+name+"']", "true", "e.click()")
}
