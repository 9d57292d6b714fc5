package e2e

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/internal/child"
)

func TestWatchersShareAnEncodingAndASlowOneHoldsNobodyUp(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "2")
	n.call("POST", "/v1/boards/b/scores", `{"member":"ana","add":1}`)
	var watchers []func() string
	for range 50 {
		watchers = append(watchers, n.watch("/v1/boards/b/watch?limit=2"))
	}
	allSee := func(want string) {
		t.Helper()
		for _, next := range watchers {
			if got := next(); got != want {
				t.Fatalf("a watcher got %s, want %s", got, want)
			}
		}
	}
	allSee("1:ana=1 of 1")
	n.call("POST", "/v1/boards/b/scores", `{"member":"bo","add":2}`)
	allSee("1:bo=2 2:ana=1 of 2")
	if n.metric("rung_watch_encodings_total") != 2 || n.metric("rung_watchers") != 50 {
		t.Error("50 watchers of two versions did not share two encodings")
	}
	n.call("DELETE", "/v1/boards/b", "")
	allSee(`board_not_found: board "b" was deleted; bring it back with POST …/undelete, ` +
		"or define it with PUT to use the name again")
	allSee("the end: <nil>")

	// Pages of a megabyte soon fill the socket of one who reads nothing.
	events := make([]client.Event, 1000)
	for i := range events {
		events[i] = client.Event{
			Board:  "big",
			Member: fmt.Sprint(i),
			Set:    "0",
			Meta:   fmt.Appendf(nil, `{"a":"%01000d"}`, 0),
		}
	}
	_, err := n.client.Write(boundedContext(t), events)
	must(t, err)
	stuck, err := net.Dial("tcp", n.listen)
	must(t, err)
	defer stuck.Close()
	fmt.Fprint(stuck, "GET /v1/boards/big/watch?limit=1000 HTTP/1.1\r\nHost: localhost\r\n\r\n")
	next := n.watch("/v1/boards/big/watch?limit=1000")
	for score := 1; score <= 12; score++ {
		next()
		n.call("POST", "/v1/boards/big/scores", `{"member":"0","add":1}`)
	}
	if got := next(); !strings.HasPrefix(got, "1:0=12 ") {
		t.Errorf("the other watcher got %.50s", got)
	}
	must(t, stuck.Close())
	must(t, n.Stop())
	if next() != "the end: <nil>" || strings.Contains(n.Log(), "did not finish") {
		t.Error("a stop does not end the streams")
	}
}

func TestOnlyPublicBoardsAreReadWithoutAKeyAndCached(t *testing.T) {
	t.Parallel()
	nginx := requireProgram(t, "nginx")
	dir := t.TempDir()
	front := freePort(t)
	back := freePort(t)
	const admin = "Authorization: Bearer k"
	n := startNode(t, "--shards", "2", "--keys-file", writeFile(t, "keys", "admin k ops"),
		"--purge-url", fmt.Sprintf("http://127.0.0.1:%d/v1/boards/{board}/top", back))
	site := strings.NewReplacer("listen 8080", fmt.Sprint("listen 127.0.0.1:", front), ":8081", fmt.Sprint(":", back),
		"127.0.0.1:7700", n.listen, "/var/cache/nginx", dir).Replace(readAll(t, "../deploy/nginx.conf"))
	var temporary string
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		temporary += fmt.Sprintf("%s_temp_path %s;", kind, dir)
	}
	const layout = "daemon off; master_process off; pid %s/pid; events {} http { access_log off; %s\n%s }"
	config := writeFile(t, "nginx.conf", fmt.Sprintf(layout, dir, temporary, site))
	process, err := child.Start(nginx, "-e", "stderr", "-c", config)
	must(t, err)
	defer process.Kill()
	must(t, process.Await(boundedContext(t), func() bool { _, err := os.Stat(dir + "/pid"); return err == nil }))
	cache := &node{t: t, Node: &child.Node{URL: fmt.Sprint("http://127.0.0.1:", front)}}
	has := func(a answer, status int, header, want string) {
		t.Helper()
		if a.status != status || a.header.Get(header) != want {
			t.Errorf("the answer is %d with %s: %q, want %d with %q", a.status, header, a.header.Get(header), status,
				want)
		}
	}
	for name, rules := range map[string]string{"open": `{"public":true,"maxAge":"1h"}`, "closed": `{"maxAge":"1h"}`} {
		n.call("PUT", "/v1/boards/"+name, rules, admin).expect(t, 201, `"maxAge":"1h"`)
		n.call("POST", "/v1/boards/"+name+"/scores",
			`[{"member":"cheat","add":9},{"member":"gone","add":8},{"member":"ana","add":1}]`, admin)
	}
	has(cache.call("GET", "/v1/boards/closed/top", "", admin), 200, "Cache-Control", "private, max-age=3600")
	has(cache.call("GET", "/v1/boards/closed/top", ""), 401, "Access-Control-Allow-Origin", "")
	has(cache.call("GET", "/v1/boards/open/top", ""), 200, "X-Cache", "MISS")
	cached := cache.call("GET", "/v1/boards/open/top", "", "Origin: https://game.example")
	has(cached, 200, "X-Cache", "HIT")
	has(cached, 200, "Access-Control-Allow-Origin", "*")
	has(cache.call("GET", "/v1/boards/open/top", "", "If-None-Match: "+cached.header.Get("ETag")), 304, "X-Cache",
		"HIT")
	has(n.call("OPTIONS", "/v1/boards/open/lookup", "", "Access-Control-Request-Method: POST"), 204,
		"Access-Control-Allow-Methods", "POST")
	for _, request := range []string{
		"GET open/export", "GET open", "GET open/anomalies", "GET open/top?consistency=strong",
		"POST open/scores", "DELETE open/members/ana", "GET none/top",
	} {
		method, path, _ := strings.Cut(request, " ")
		has(n.call(method, "/v1/boards/"+path, ""), 401, "Access-Control-Allow-Origin", "")
	}
	n.call("OPTIONS", "/v1/boards/open/scores", "", "Access-Control-Request-Method: POST").
		expect(t, 403, "only read public boards")
	n.call("GET", "/v1/boards/open/top", "", "Authorization: Bearer wrong").expect(t, 401, "not known")

	n.call("PUT", "/v1/hidden/cheat", "", admin)
	cache.awaitAnswer("~/open/top", "1:gone=8 2:ana=1 of 2")
	n.call("DELETE", "/v1/members/gone", "", admin)
	cache.awaitAnswer("~/open/top", "1:ana=1 of 1")

	next := n.watch("/v1/boards/open/watch")
	next()
	n.call("PUT", "/v1/boards/open", `{}`, admin)
	if got := next(); !strings.HasPrefix(got, "unauthorized") {
		t.Errorf("when the board is no longer public, its watcher gets %s", got)
	}
}
