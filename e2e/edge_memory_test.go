package e2e

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rungdb/rung/internal/child"
)

const (
	healthRequest = "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
	// smallLimit leaves a pool about 20 MiB with all that it can borrow.
	smallLimit = "--memory-limit=64MiB"
)

func poolBytes(n *node, pool string) float64 {
	n.t.Helper()
	return n.metricWithKey(fmt.Sprintf("rung_memory_pool_bytes{pool=%q}", pool))
}

func shedFrom(n *node, pool string) float64 {
	n.t.Helper()
	return n.metricWithKey(fmt.Sprintf("rung_http_connections_shed_total{pool=%q}", pool))
}

func (n *node) metricWithKey(series string) (value float64) {
	_, rest, _ := strings.Cut(n.call("GET", "/metrics", "", adminKey).body, "\n"+series+" ")
	_, err := fmt.Sscan(rest, &value)
	must(n.t, err)
	return value
}

// startWithLargePages starts a node with a public board b whose first page of 1,000 takes a megabyte.
func startWithLargePages(t *testing.T) *node {
	n := startNode(t, "--shards", "2", smallLimit, "--keys-file", writeFile(t, "keys", "admin k ops"))
	n.call("PUT", "/v1/boards/b", `{"public":true}`, adminKey).expect(t, 201, "")
	events := make([]string, 1000)
	for i := range events {
		events[i] = fmt.Sprintf(`{"member":"%d","set":0,"meta":{"a":"%01000d"}}`, i, 0)
	}
	n.call("POST", "/v1/boards/b/scores", "["+strings.Join(events, ",")+"]", adminKey).expect(t, 200, "")
	return n
}

// stallRequest sends a GET, reads no more of the answer than its headers, and leaves the connection open.
func stallRequest(n *node, path string, headers ...string) (net.Conn, int) {
	conn := n.dial()
	lines := append([]string{"GET " + path + " HTTP/1.1", "Host: localhost"}, headers...)
	sendText(n.t, conn, strings.Join(lines, "\r\n")+"\r\n\r\n")
	res, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // closing would read the body
	must(n.t, err)
	return conn, res.StatusCode
}

// stallUntilRefused asks for pages of different sizes, and fails if there is room for far more than the limit.
func stallUntilRefused(n *node, route string, headers ...string) (conns []net.Conn) {
	shedBefore := shedFrom(n, "public")
	for limit := 1000; limit > 900; limit-- {
		conn, status := stallRequest(n, fmt.Sprintf("/v1/boards/b/%s?limit=%d", route, limit), headers...)
		conns = append(conns, conn)
		if status == http.StatusTooManyRequests || shedFrom(n, "public") > shedBefore {
			return conns
		}
	}
	n.t.Fatal("the node holds 100 unread pages of a megabyte")
	return nil
}

func closeAll(conns []net.Conn) {
	for _, conn := range conns {
		conn.Close()
	}
}

func TestIdleConnectionsCostLittleAndStayUsable(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "1")
	conns := make([]net.Conn, 300)
	for i := range conns {
		conns[i] = n.dial()
	}
	for range 2 {
		for _, conn := range conns {
			sendText(t, conn, healthRequest)
			readAnswer(t, conn).expect(t, 200, "ok")
		}
		eventually(t, "they give up their buffers", func() bool { return poolBytes(n, "connections") < 300*(8<<10) })
	}
	if open := n.metric("rung_http_connections"); open < 300 {
		t.Errorf("%v connections are open", open)
	}
	closeAll(conns[1:])
	eventually(t, "their memory is returned", func() bool { return poolBytes(n, "connections") < 200<<10 })
	must(t, n.Stop())
	if strings.Contains(n.Log(), "did not finish") {
		t.Error("an idle connection held up the stop")
	}
}

func TestAnIdleTLSConnectionStaysUsable(t *testing.T) {
	t.Parallel()
	cert, key := newCertificate(t, 1)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cert)
	certFile := writeFile(t, "cert", string(cert))
	keyFile := writeFile(t, "key", string(key))
	n := newNode(t, "--shards", "1", "--tls-cert", certFile, "--tls-key", keyFile)
	n.launch()
	conn := tls.Client(n.dial(), &tls.Config{RootCAs: roots, ServerName: "127.0.0.1"})
	for range 2 {
		// The origin is the node's own only if the node knows that the scheme is https.
		sendText(t, conn, "GET /healthz HTTP/1.1\r\nHost: localhost\r\nOrigin: https://localhost\r\n\r\n")
		readAnswer(t, conn).expect(t, 200, "ok")
		time.Sleep(500 * time.Millisecond) // After this long the node has released the buffers.
	}
}

func TestHalfSentRequestsAreShedLongestWaitFirst(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "1", smallLimit)
	idle := n.dial()
	sendText(t, idle, healthRequest)
	readAnswer(t, idle).expect(t, 200, "ok")
	for range 600 {
		sendText(t, n.dial(), healthRequest[:20])
	}
	n.call("POST", "/v1/boards/b/scores", oneScore).expect(t, 200, "applied")
	held := poolBytes(n, "connections")
	shed := shedFrom(n, "connections")
	if held > 30<<20 || shed == 0 {
		t.Fatalf("connections hold %v bytes after %v were shed", held, shed)
	}
	if _, err := idle.Read(make([]byte, 1)); err != io.EOF { //nolint:errorlint // it is never wrapped
		t.Errorf("the longest idle connection reads %v, want its end", err)
	}
}

func TestBodiesAreRefusedWhileOthersFillTheirPool(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "1", smallLimit)
	batch := eventArray(10_000)
	var conns []net.Conn
	var refusal answer
	for refusal.status != http.StatusTooManyRequests {
		if len(conns) == 10 {
			t.Fatal("the node holds ten unfinished batches")
		}
		held := poolBytes(n, "requests")
		conns = append(conns, n.dial())
		sendText(t, conns[len(conns)-1], postHead(len(batch))+batch[:len(batch)-1])
		eventually(t, "the batch is charged", func() bool { return poolBytes(n, "requests") > held+5e6 })
		refusal = n.call("POST", "/v1/boards/b/scores", batch)
	}
	refusal.expect(t, 429, "for requests are in use")
	sendText(t, conns[0], "]")
	readAnswer(t, conns[0]).expect(t, 200, "applied")
	closeAll(conns)
	eventually(t, "the memory is returned", func() bool { return poolBytes(n, "requests") == 0 })
}

func TestUnreadAnswersFillOnlyTheirCallersPool(t *testing.T) {
	t.Parallel()
	n := startWithLargePages(t)
	conns := stallUntilRefused(n, "top")
	n.call("GET", "/v1/boards/b/top?limit=1000", "", adminKey).expect(t, 200, `"total":1000`)
	eventually(t, "a stalled reader makes way", func() bool {
		return n.call("GET", "/v1/boards/b/top?limit=1000", "").status == 200
	})
	closeAll(conns)

	conns = stallUntilRefused(n, "top", adminKey)
	n.call("GET", "/v1/boards/b/export?format=parquet", "", adminKey).expect(t, 429, "for answers")
	n.call("GET", "/metrics", "", adminKey).expect(t, 200, "rung_ready 1")
	n.call("GET", "/v1/boards/b/top?limit=1", "", adminKey).expect(t, 200, `"total":1000`)
	n.call("POST", "/v1/boards/b/scores", eventArray(1000), adminKey).expect(t, 200, `"score":1000`)
	closeAll(conns)
	eventually(t, "the memory is returned", func() bool {
		return poolBytes(n, "public")+poolBytes(n, "answers")+poolBytes(n, "requests") == 0
	})
}

func TestStalledWatchersAreShedAndOthersGoOn(t *testing.T) {
	t.Parallel()
	n := startWithLargePages(t)
	next := n.watch("/v1/boards/b/watch?limit=1")
	next()
	conns := stallUntilRefused(n, "watch")
	n.call("POST", "/v1/boards/b/scores", `{"member":"7","add":1,"meta":{}}`, adminKey).expect(t, 200, "")
	if got := next(); !strings.HasPrefix(got, "1:7=1") {
		t.Errorf("the watcher that keeps up got %.50s", got)
	}
	eventually(t, "a stalled watcher makes way", func() bool {
		conn, status := stallRequest(n, "/v1/boards/b/watch?limit=1000&ranks=competition")
		conns = append(conns, conn)
		return status == 200 && shedFrom(n, "public") > 0
	})
	closeAll(conns)
	eventually(t, "only one small watch is left", func() bool { return poolBytes(n, "public") < 100<<10 })
}

func TestWatchersGiveBackWhatTheScoresNeed(t *testing.T) {
	t.Parallel()
	n := startWithLargePages(t)
	for range 100 {
		n.watch("/v1/boards/b/watch?limit=1")()
	}
	borrowed := poolBytes(n, "public")
	events := make([]string, 1000)
	status := 200
	for batch := 0; status == 200; batch++ {
		for i := range events {
			events[i] = fmt.Sprintf(`{"member":"%d-%d","set":0,"meta":{"a":"%01000d"}}`, batch, i, 0)
		}
		status = n.call("POST", "/v1/boards/other/scores", "["+strings.Join(events, ",")+"]", adminKey).status
		if batch == 100 {
			t.Fatal("the node never fills")
		}
	}
	eventually(t, "watchers are shed", func() bool { return poolBytes(n, "public") < borrowed/2 })
}

func TestABrowsersEventSourceOutlastsARefusal(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "1", "--key-rate", "1",
		"--keys-file", writeFile(t, "keys", "admin k ops\nread r web"))
	n.call("POST", "/v1/boards/b/scores", oneScore, adminKey).expect(t, 200, "")
	const readKey = "Authorization: Bearer r"
	const accept = "Accept: text/event-stream"
	refusal := func(headers ...string) (a answer) {
		eventually(t, "the key is over its rate", func() bool {
			a = n.call("GET", "/v1/boards/none/watch", "", headers...)
			return a.status != 404
		})
		return a
	}
	refusal(readKey).expect(t, 429, "rate_limited")
	asked := refusal(readKey, accept)
	asked.expect(t, 200, ": rate_limited\nretry: 1")
	contentType := asked.header.Get("Content-Type")
	caching := asked.header.Get("Cache-Control")
	if contentType != "text/event-stream" || caching != "private, no-store" {
		t.Errorf("the headers are %v", asked.header)
	}

	// An EventSource cannot send a key, so a proxy adds it. It spends the key's allowance just before the first watch.
	target, err := url.Parse(n.URL)
	must(t, err)
	var watches atomic.Int64
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Header.Set("Authorization", "Bearer r")
		if strings.HasSuffix(r.In.URL.Path, "/watch") && watches.Add(1) == 1 {
			n.call("GET", "/v1/boards", "", readKey)
			refusal(readKey)
		}
	}})
	t.Cleanup(proxy.Close)
	b := newBrowser(t, proxy.URL+"/healthz")
	b.eval(`(window.source = new EventSource("/v1/boards/b/watch")).onmessage = e => window.page = e.data`)
	eventually(t, "the browser has a page, or gives up", func() bool {
		return b.eval("Boolean(window.page) || source.readyState == EventSource.CLOSED") == "true"
	})
	if page := b.eval("window.page"); !strings.Contains(page, `"ana"`) || watches.Load() < 2 {
		t.Errorf("after %d watches the browser has %s", watches.Load(), page)
	}
}

func TestALoadingNodeAsksAKeylessWatcherToComeAgain(t *testing.T) {
	t.Parallel()
	r := startRegion(t, 3, 0, "--keys-file", writeFile(t, "keys", "admin k ops"))
	var err error
	r.Nodes[0], err = child.StartNode(boundedContext(t), r.Command(0)...) // alone, it never loads
	must(t, err)
	n := r.node(0)
	a := n.call("GET", "/v1/boards/b/watch", "", "Accept: text/event-stream", "Origin: https://game.example")
	a.expect(t, 200, ": unavailable\nretry: ")
	if a.header.Get("Access-Control-Allow-Origin") != "*" {
		t.Error("a page of another site may not read that")
	}
}
