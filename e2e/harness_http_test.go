package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	oneScore = `{"member":"ana","add":1}`
	adminKey = "Authorization: Bearer k"
)

// eventArray returns a batch of events that each add 1 to ana.
func eventArray(n int) string { return "[" + strings.Repeat(oneScore+",", n-1) + oneScore + "]" }

type answer struct {
	status int
	header http.Header
	body   string
}

// expect checks the status, and that the body contains some text.
func (a answer) expect(t *testing.T, status int, says string) {
	t.Helper()
	if a.status != status || !strings.Contains(a.body, says) {
		t.Errorf("the answer is %d %.400s\nwant %d with %q", a.status, a.body, status, says)
	}
}

// request sends one request, and leaves the answer's body unread, so that it also serves for a stream without an end.
// Headers are given as "Name: value".
func (n *node) request(method, path, body string, headers ...string) *http.Response {
	n.t.Helper()
	req, err := http.NewRequestWithContext(boundedContext(n.t), method, n.URL+path, strings.NewReader(body))
	must(n.t, err)
	req.Close = true // A kept connection would be dead after a restart.
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Set(name, value)
		if name == "Host" {
			req.Host = value
		}
	}
	res, err := http.DefaultClient.Do(req)
	must(n.t, err)
	return res
}

// call makes one request, and reads the whole answer.
func (n *node) call(method, path, body string, headers ...string) answer {
	n.t.Helper()
	res := n.request(method, path, body, headers...)
	defer res.Body.Close()
	data, err := io.ReadAll(res.Body)
	must(n.t, err)
	return answer{status: res.StatusCode, header: res.Header, body: strings.TrimSuffix(string(data), "\n")}
}

// get returns the body of an answer that must have the status 200. A check that some text is absent needs it,
// because the text is absent from an error too.
func (n *node) get(path string) string {
	n.t.Helper()
	a := n.call("GET", path, "")
	a.expect(n.t, 200, "")
	return a.body
}

var asOfField = regexp.MustCompile(`"asOf":"[^"]*"`)

// freshAnswer repeats a read while it is flagged stale or refused, as it may be on a busy machine. It returns the
// status and the body, without the field asOf, which differs between any two answers.
func (n *node) freshAnswer(method, path, body string) (text string) {
	n.t.Helper()
	eventually(n.t, "a fresh answer to "+path, func() bool {
		a := n.call(method, path, body)
		text = fmt.Sprint(a.status, " ", asOfField.ReplaceAllString(a.body, ""))
		return a.status != 503 && a.header.Get("Rung-Stale") != "true" && !strings.Contains(text, `"stale":true`)
	})
	return text
}

// expectSuccesses checks that all but some of the results of freshAnswer have the status 200. Without it, a test that
// compares two lists of answers would pass if both were lists of errors.
func expectSuccesses(t *testing.T, answers []string, wantNotFound int) {
	t.Helper()
	failed := slices.DeleteFunc(slices.Clone(answers), func(a string) bool { return strings.HasPrefix(a, "200 ") })
	if len(failed) != wantNotFound {
		t.Fatalf("%d reads failed, want %d: %q", len(failed), wantNotFound, failed)
	}
}

// awaitAnswer repeats a GET until the summary of a fresh answer is want, or the body contains want.
func (n *node) awaitAnswer(path, want string) {
	n.t.Helper()
	var last answer
	defer func() {
		if n.t.Failed() {
			n.t.Logf("the last answer to %s was %d %.600s", path, last.status, last.body)
		}
	}()
	eventually(n.t, want, func() bool {
		last = n.call("GET", expandPath(path), "")
		summary, _ := summarize(last.body)
		isFresh := !strings.Contains(last.body, `"stale":true`)
		return isFresh && summary == want || strings.Contains(last.body, want)
	})
}

// expandPath replaces ~ with /v1/boards.
func expandPath(path string) string { return strings.Replace(path, "~", "/v1/boards", 1) }

// writeScores waits until a board is known here, as it may be on its way from another region, and posts events to it.
func (n *node) writeScores(board, events string) {
	n.t.Helper()
	n.awaitAnswer("~/"+board, `"decimals"`)
	n.call("POST", "/v1/boards/"+board+"/scores", events).expect(n.t, 200, "outcome")
}

// watch opens a stream of server-sent events. Each call of next reads one event, and returns its summary.
func (n *node) watch(path string) (next func() string) {
	res := n.request("GET", path, "")
	n.t.Cleanup(func() { _ = res.Body.Close() })
	lines := bufio.NewScanner(res.Body)
	lines.Buffer(nil, 4<<20)
	return func() string {
		for lines.Scan() {
			if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
				text, _ := summarize(data)
				return text
			}
		}
		return fmt.Sprint("the end: ", lines.Err())
	}
}

// proxy returns the URL of a server that passes requests to the node. It first calls before, which may hold a request
// back, and which says whether the node's answer is to be lost on the way back.
func (n *node) proxy(before func(r *http.Request) (lose bool)) string {
	target, err := url.Parse(n.URL)
	must(n.t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if before(r) {
			forward.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		forward.ServeHTTP(w, r)
	}))
	n.t.Cleanup(server.Close)
	return server.URL
}

// dial opens a connection for a test that writes HTTP by hand.
func (n *node) dial() net.Conn {
	conn, err := net.Dial("tcp", n.listen)
	must(n.t, err)
	n.t.Cleanup(func() { conn.Close() })
	must(n.t, conn.SetDeadline(time.Now().Add(waitLimit)))
	return conn
}

func sendText(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(conn, text)
	must(t, err)
}

func readAnswer(t *testing.T, conn net.Conn) answer {
	t.Helper()
	res, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(t, err)
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	must(t, err)
	return answer{status: res.StatusCode, header: res.Header, body: string(body)}
}

// postHead returns the request line and headers of a write to board b.
func postHead(length int) string {
	return fmt.Sprintf("POST /v1/boards/b/scores HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", length)
}
