package e2e

import (
	"compress/gzip"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

func TestRequestsAndAnswersMayBeGzipped(t *testing.T) {
	t.Parallel()
	const sent, accepted = "Content-Encoding: gzip", "Accept-Encoding: gzip"
	n := startNode(t, "--shards", "2")
	unzip := func(a answer) string {
		t.Helper()
		if a.header.Get("Content-Encoding") != "gzip" || a.header.Get("Vary") != "Accept-Encoding" {
			t.Fatalf("the answer is not marked as gzip: %d %v", a.status, a.header)
		}
		reader, err := gzip.NewReader(strings.NewReader(a.body))
		must(t, err)
		text, err := io.ReadAll(reader)
		must(t, err)
		return string(text)
	}
	batch := gzipText(t, eventArray(100))
	results := unzip(n.call("POST", "/v1/boards/b/scores", batch, sent, accepted))
	if !strings.Contains(results, `"score":100`) {
		t.Error("the results are", results)
	}
	if export := unzip(n.call("GET", "/v1/boards/b/export", "", accepted)); !strings.Contains(export, "1,ana,100,") {
		t.Error("the export is", export)
	}
	n.call("GET", "/v1/boards/b/top", "", accepted).expect(t, 200, `"score":100`) // It is too small to gain.
	n.call("GET", "/openapi.json", "", "Accept-Encoding: identity").expect(t, 200, `"openapi"`)

	n.call("POST", "/v1/boards/b/scores", oneScore, sent).expect(t, 400, "the body is not gzip")
	n.call("POST", "/v1/boards/b/scores", batch[:len(batch)-4], sent).expect(t, 400, "the body broke off")
	n.call("POST", "/v1/boards/b/scores", oneScore, "Content-Encoding: br").expect(t, 400, "may be gzip")
	n.call("POST", "/v1/boards/b/scores", gzipText(t, strings.Repeat(" ", 9<<20)), sent).expect(t, 413, "too_large")
	n.expectScores("b", "ana=100")

	var compressed atomic.Int64
	url := n.proxy(func(r *http.Request) bool {
		if r.Header.Get("Content-Encoding") == "gzip" {
			compressed.Add(1)
		}
		return false
	})
	file := writeFile(t, "scores.csv", "member,score\n"+strings.Repeat("ana,1\n", 100))
	mustRun(t, program("rung"), "--url", url, "--gzip", "import", "b", file, "--op", "add")
	n.expectScores("b", "ana=200")
	if compressed.Load() != 1 {
		t.Errorf("%d requests were compressed, want 1", compressed.Load())
	}
}
