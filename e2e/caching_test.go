package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

const noStore = "private, no-store"

// checkCaching makes a request, checks what its answer allows caches, and returns its status.
func checkCaching(n *node, want, method, path, body string, headers ...string) int {
	n.t.Helper()
	res := n.request(method, path, body, headers...)
	defer res.Body.Close()
	wantTag := ""
	if strings.HasPrefix(want, "public") {
		wantTag = "rung"
	}
	got := strings.Join(res.Header.Values("Cache-Control"), " and ")
	if got != want || res.Header.Get("Cache-Tag") != wantTag || res.Header.Get("Surrogate-Key") != wantTag {
		n.t.Errorf("%s %s with %q answers %d with %v, want Cache-Control %q and the tags %q",
			method, path, headers, res.StatusCode, res.Header, want, wantTag)
	}
	if strings.HasPrefix(want, "private, max-age") && res.Header.Get("Vary") != "Authorization" {
		n.t.Errorf("%s %s may be kept by a browser, and does not vary by key", method, path)
	}
	return res.StatusCode
}

// The routes come from the OpenAPI document, so a new one is covered too.
func TestNoAnswerIsCachedUnlessItsBoardSaysSo(t *testing.T) {
	t.Parallel()
	cached := strings.Fields("getMember getTop getAround count rankList listPeriods memberHistory")
	queries := map[string]string{"rankList": "?rankKey={board}", "profile": "?kind=heap"}
	bodies := map[string]string{"writeScores": oneScore, "lookup": `{"members":["ana"]}`}

	n := startNode(t, "--shards", "1", "--keys-file", writeFile(t, "keys", "admin k ops"))
	var document struct {
		Paths map[string]map[string]struct{ OperationID string }
	}
	must(t, json.Unmarshal([]byte(n.call("GET", "/openapi.json", "", adminKey).body), &document))
	statuses := map[int]bool{}
	for _, board := range []struct{ name, rules, allows string }{
		{"plain", ``, noStore},
		{"kept", `,"maxAge":"5s"`, "private, max-age=5"},
		{"open", `,"public":true`, "public, max-age=1"},
	} {
		path := "/v1/boards/" + board.name
		member := "of-" + board.name
		n.call("PUT", path, `{"reset":{"every":"manual"}`+board.rules+`}`, adminKey).expect(t, 201, "")
		n.call("POST", path+"/scores", fmt.Sprintf(`{"member":%q,"add":1}`, member), adminKey).expect(t, 200, "")

		statuses[checkCaching(n, board.allows, "GET", path+"/top", "", adminKey, "If-None-Match: *")] = true
		checkCaching(n, board.allows, "HEAD", path+"/members/"+member, "", adminKey)
		checkCaching(n, noStore, "GET", path+"/top?consistency=strong", "", adminKey)
		checkCaching(n, noStore, "GET", path+"/top?cursor=damaged", "", adminKey)
		checkCaching(n, noStore, "GET", path+"/members/nobody", "", adminKey)
		checkCaching(n, noStore, "OPTIONS", path+"/top", "", "Access-Control-Request-Method: GET")

		fill := strings.NewReplacer("{board}", board.name, "{member}", member, "{id}", "1", "{name}", "main.js")
		reads := 0
		for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE"} {
			for _, template := range slices.Sorted(maps.Keys(document.Paths)) {
				id := document.Paths[template][strings.ToLower(method)].OperationID
				target := fill.Replace(template + queries[id])
				withKey := noStore
				withoutKey := noStore
				if slices.Contains(cached, id) {
					withKey = board.allows
					reads++
				}
				if board.name == "open" {
					withoutKey = withKey
				}
				statuses[checkCaching(n, withKey, method, target, bodies[id], adminKey)] = true
				statuses[checkCaching(n, withoutKey, method, target, bodies[id])] = true
			}
		}
		if reads != len(cached) {
			t.Errorf("the document has %d of the routes %q", reads, cached)
		}
	}
	for _, status := range []int{200, 202, 204, 304, 400, 401, 404, 405} {
		if !statuses[status] {
			t.Errorf("no answer had the status %d", status)
		}
	}

	checkCaching(n, noStore, "GET", "/no/such/route", "", adminKey)
	conn := n.dial()
	sendText(t, conn, "ZADD b 1 ana\r\n\r\n")
	if got := readAnswer(t, conn).header.Get("Cache-Control"); got != noStore {
		t.Errorf("what is no request is answered with Cache-Control %q", got)
	}
}

// hideWithPurging hides a member of a public board on a node that purges with the given flags.
func hideWithPurging(t *testing.T, flags ...string) {
	n := startNode(t, append(flags, "--shards", "1")...)
	n.call("PUT", "/v1/boards/open", `{"public":true}`).expect(t, 201, "")
	n.call("POST", "/v1/boards/open/scores", oneScore).expect(t, 200, "")
	n.call("PUT", "/v1/hidden/ana", "").expect(t, 200, "")
}

// The mock follows https://developers.cloudflare.com/api/cache/methods/purge/: a bearer token, a JSON body with one
// field that says what to purge, and "success" in the answer.
func TestThePurgeIsCloudflaresCall(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	mux := http.NewServeMux()
	mux.HandleFunc("POST /client/v4/zones/z1/purge_cache", func(w http.ResponseWriter, r *http.Request) {
		var body map[string][]string
		err := json.NewDecoder(r.Body).Decode(&body)
		switch {
		case r.Header.Get("Authorization") != "Bearer token":
			w.WriteHeader(http.StatusUnauthorized)
		case err != nil || r.Header.Get("Content-Type") != "application/json" || fmt.Sprint(body) != "map[tags:[rung]]":
			t.Errorf("the purge has the body %v (%v) and the headers %v", body, err, r.Header)
			calls.Add(2)
			w.WriteHeader(http.StatusBadRequest)
		default:
			// The first call is not accepted, though its status is 200.
			fmt.Fprintf(w, `{"success":%t,"errors":[],"messages":[]}`, calls.Add(1) > 1)
		}
	})
	cdn := httptest.NewServer(mux)
	t.Cleanup(cdn.Close)
	hideWithPurging(t, "--purge-url", cdn.URL+"/client/v4/zones/z1/purge_cache",
		"--purge-header", "Authorization: Bearer token")
	eventually(t, "Cloudflare accepts a purge", func() bool { return calls.Load() > 1 })
}

// The mock follows Fastly's "purge by surrogate key tag": the key is in the path, and the token in Fastly-Key.
func TestThePurgeIsFastlysCall(t *testing.T) {
	t.Parallel()
	var purged atomic.Bool
	mux := http.NewServeMux()
	mux.HandleFunc("POST /service/s1/purge/{key}", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Fastly-Key") != "token" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		purged.Store(r.PathValue("key") == "rung" && r.Header.Get("Fastly-Soft-Purge") == "")
		_, _ = io.WriteString(w, `{"status":"ok","id":"1"}`)
	})
	cdn := httptest.NewServer(mux)
	t.Cleanup(cdn.Close)
	hideWithPurging(t, "--purge-url", cdn.URL+"/service/s1/purge/rung", "--purge-header", "Fastly-Key: token")
	eventually(t, "Fastly accepts a purge", purged.Load)
}
