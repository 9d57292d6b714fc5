package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/client"
)

func TestOversizedSlowAndBrokenRequestsChangeNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	const chunkedHead = "POST /v1/boards/b/scores HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"
	padded := oneScore + strings.Repeat(" ", 9<<20)
	cases := []struct {
		request string
		status  int
		says    string
	}{
		{"POST /v1/boards/b/scores HTTP/1.1\r\nHost: loc", 408, "slow_request"},
		{postHead(100) + oneScore, 408, "slow_request"},
		{postHead(100_000) + padded[:50_000], 408, "slow_request"},
		{postHead(len(padded)) + padded, 413, "the limit is 8388608"},
		{fmt.Sprintf("%s%x\r\n%s\r\n0\r\n\r\n", chunkedHead, len(padded), padded), 413, "too_large"},
		{"GET /healthz HTTP/1.1\r\nCookie: " + padded[:20_000] + "x\r\n\r\n", 431, "headers_too_large"},
		{"ZADD b 1 ana\r\n\r\n", 400, "not an HTTP/1.1 request"},
	}
	conns := make([]net.Conn, len(cases))
	for i, c := range cases {
		conns[i] = n.dial()
		sendText(t, conns[i], c.request) // Simple clients send everything before they read.
	}
	n.call("GET", "/readyz", "").expect(t, 200, "ready")
	for i, c := range cases {
		readAnswer(t, conns[i]).expect(t, c.status, c.says)
	}

	cut := n.dial()
	sendText(t, cut, postHead(100_000)+padded[:50_000])
	must(t, cut.(*net.TCPConn).CloseWrite())
	readAnswer(t, cut).expect(t, 400, "broke off after 50000 bytes")

	n.call("POST", "/v1/boards/b/scores", eventArray(10_001)).expect(t, 413, "10000 events")
	n.call("POST", "/v1/boards/b/lookup", `{"members":[`+strings.Repeat("1,", 1000)+`1]}`).
		expect(t, 413, "1000 members")
	n.call("POST", "/v1/boards/b/scores", `{"member":"a","add":1,"meta":{"x":"`+strings.Repeat("x", 1017)+`"}}`).
		expect(t, 400, "meta has 1025 bytes")
	n.call("POST", "/v1/boards/b/scores", `{"member":"a","add":1,"meta":{"x":`+strings.Repeat("[", 100_000)).
		expect(t, 400, "malformed_json")
	n.call("GET", "/v1/boards", "").expect(t, 200, `{"boards":[]}`)

	// The limits themselves are taken, and so is a body in chunks.
	n.call("POST", "/v1/boards/b/scores", eventArray(10_000)).expect(t, 200, `"score":10000`)
	n.call("POST", "/v1/boards/b/scores", padded[:8<<20]).expect(t, 200, `"score":10001`)
	conn := n.dial()
	sendText(t, conn, fmt.Sprintf("%s%x\r\n%s\r\n0\r\n\r\n", chunkedHead, len(oneScore), oneScore))
	readAnswer(t, conn).expect(t, 200, `"score":10002`)
}

func TestWithoutKeysWebPagesAreRefused(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	for _, header := range []string{
		"Origin: https://game.example", "Origin: null", "Origin: http://localhost:3000",
		"Host: rebound.example", "Host: localhost.rebound.example:7700", "Sec-Fetch-Site: cross-site",
	} {
		n.call("POST", "/v1/boards/b/scores", oneScore, header).expect(t, 403, "foreign_origin")
		n.call("GET", "/v1/boards", "", header).expect(t, 403, "foreign_origin")
	}
	for _, header := range []string{
		"Origin: " + n.URL, "Host: localhost:7700", "Host: [::1]:7700", "Sec-Fetch-Site: none",
	} {
		n.call("GET", "/v1/boards", "", header).expect(t, 200, `{"boards":[]}`)
	}
}

func TestKeysAndRoles(t *testing.T) {
	t.Parallel()
	n := startNode(t,
		"--keys-file", writeFile(t, "keys", "\uFEFF# keys\r\nread k1 site\r\n\r\n"+
			"write\tk2\t\"game server\"\r\nadmin k3 ops\r\n"))
	for _, c := range []struct {
		method, path, body string
		leastKey           int
	}{
		{"GET", "/healthz", "", 0},
		{"GET", "/readyz", "", 0},
		{"POST", "/v1/boards/b/scores", oneScore, 2},
		{"POST", "/v1/scores", `{"board":"b","member":"ana","add":1}`, 2},
		{"POST", "/api/rank/v1/update", `{"rankKey":"b","bizId":"ana","scoreDelta":1}`, 2},
		{"GET", "/v1/boards/b/top", "", 1},
		{"POST", "/v1/boards/b/lookup", `{"members":[]}`, 1},
		{"GET", "/v1/boards/b/export", "", 1},
		{"GET", "/metrics", "", 1},
		{"GET", "/openapi.json", "", 0},
		{"GET", "/debug/profile?kind=heap", "", 3},
		{"GET", "/v1/cluster", "", 1},
		{"GET", "/v1/backup", "", 3},
		{"POST", "/v1/verify?shard=0", "", 3},
		{"POST", "/v1/verify/files", "", 3},
		{"PUT", "/v1/boards/b", "{}", 3},
		{"PUT", "/v1/hidden/ana", "", 3},
		{"GET", "/v1/hidden", "", 3},
		{"DELETE", "/v1/hidden/ana", "", 3},
		{"DELETE", "/v1/boards/b/members/ana", "", 3},
		{"DELETE", "/v1/boards/b", "", 3},
	} {
		for key := range 4 { // The key k0 is unknown.
			a := n.call(c.method, c.path, c.body, fmt.Sprint("Authorization: Bearer k", key), "Host: rung.example")
			refusal := http.StatusForbidden
			if key == 0 {
				refusal = http.StatusUnauthorized
			}
			isAllowed := key >= c.leastKey
			if isAllowed && a.status >= 300 || !isAllowed && a.status != refusal {
				t.Errorf("%s %s with k%d: %d %.200s", c.method, c.path, key, a.status, a.body)
			}
		}
	}
	n.call("GET", "/v1/boards", "").expect(t, 401, "Authorization: Bearer KEY")
	n.call("POST", "/v1/restore?id=1", "", "Authorization: Bearer k2").expect(t, 403, "forbidden")
}

func TestHTTPS(t *testing.T) {
	t.Parallel()
	donor := httptest.NewTLSServer(nil) // It only supplies a certificate for 127.0.0.1.
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	must(t, err)
	asPEM := func(kind string, der []byte) string {
		return writeFile(t, "pem", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	cert := asPEM("CERTIFICATE", donor.Certificate().Raw)
	n := newNode(t, "--tls-cert", cert, "--tls-key", asPEM("PRIVATE KEY", key))
	n.launch()
	if out := n.rung("status", "--ca-file", cert); !strings.Contains(out, "region local, 16 shards") {
		t.Errorf("rung status said %q", out)
	}
	expectFailure(t, "certificate", program("rung"), "--url", n.URL, "status")
}

func TestTopPagesCarryATagOfWhatTheyShow(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.call("POST", "/v1/boards/b/scores", `[{"member":"ana","set":9},{"member":"bo","set":1}]`)
	first := n.call("GET", "/v1/boards/b/top?limit=1", "")
	for _, c := range []struct {
		write  string
		status int
	}{{`{"member":"bo","set":2}`, 304}, {`{"member":"cy","set":0}`, 200}} {
		n.call("POST", "/v1/boards/b/scores", c.write)
		n.call("GET", "/v1/boards/b/top?limit=1", "", "If-None-Match: "+first.header.Get("ETag")).
			expect(t, c.status, "")
	}
}

func TestAHideEndsByItselfAlsoWhileTheNodeIsDown(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.call("POST", "/v1/boards/b/scores", oneScore)
	hideBriefly := func() (until time.Time) {
		until = time.Now().Add(2 * time.Second)
		must(t, n.client.Hide(t.Context(), "ana", "", until))
		if len(n.scores("b")) > 0 && time.Now().Before(until) {
			t.Fatal("ana shows before the hide has ended")
		}
		return until
	}
	hideBriefly()
	eventually(t, "ana shows", func() bool { return len(n.scores("b")) == 1 })

	until := hideBriefly()
	n.Kill()
	time.Sleep(time.Until(until))
	n.start()
	n.expectScores("b", "ana=1")
}

func TestExportsAreStableBoundedAndReleased(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	// More than the sockets' buffers hold, so that an unread export stays open.
	events := make([]client.Event, 12_000)
	meta := []byte(`{"x":"` + strings.Repeat("x", 1000) + `"}`)
	for i := range events {
		events[i] = client.Event{Board: "b", Member: fmt.Sprint(i), Set: "1", Meta: meta}
	}
	_, err := n.client.Write(t.Context(), events)
	must(t, err)
	var open []client.Export
	for range actors.MaxExports {
		export, err := n.client.Export(t.Context(), "b", "jsonl", client.Query{})
		must(t, err)
		defer export.Close()
		open = append(open, export)
	}
	busy := n.call("GET", "/v1/boards/b/export", "")
	busy.expect(t, 429, "exports are under way")
	if busy.header.Get("Retry-After") == "" {
		t.Error("a 429 has no Retry-After")
	}
	n.call("POST", "/v1/boards/b/scores", `{"member":"0","set":2,"meta":{}}`).expect(t, 200, "applied")
	data, err := io.ReadAll(open[0])
	must(t, err)
	if got := strings.Count(string(data), `"score":1,"meta":{"x"`); got != len(events) {
		t.Errorf("the export has %d of the %d entries that were there when it began", got, len(events))
	}
	for _, export := range open {
		export.Close()
	}
	for range 2 * actors.MaxExports {
		eventually(t, "an export is let in",
			func() bool { return n.call("HEAD", "/v1/boards/b/export", "").status == 200 })
	}
}

func TestEveryMetricIsNamedForRung(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.call("POST", "/v1/boards/b/scores", eventArray(3))
	for line := range strings.Lines(n.call("GET", "/metrics", "").body) {
		if line[0] != '#' && !strings.HasPrefix(line, "rung_") {
			t.Errorf("metric %q", line)
		}
	}
	events := n.metric("rung_events_total")
	entries := n.metric("rung_shard_entries")
	if events != 3 || entries != 1 {
		t.Errorf("%v events and %v entries are counted, want 3 and 1", events, entries)
	}
}
