package e2e

import (
	"bytes"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
)

func TestTopRankAndApply(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	says := func(want string, args ...string) {
		t.Helper()
		if got := n.rung(args...); got != want {
			t.Errorf("rung %q said\n%s\nwant\n%s", args, got, want)
		}
	}
	boards := writeFile(t, "boards.yaml",
		"boards:\n  - name: laps\n    order: asc\n    guard: {min: 0, max: 9007199254740993.5}\n  - name: no\n")
	says("laps: created\nno: created\n", "apply", boards)
	says("laps: unchanged\nno: unchanged\n", "apply", boards)
	n.call("GET", "/v1/boards/laps", "").expect(t, 200, `"guard":{"min":0,"max":9007199254740993.5}`)
	says("laps: unchanged\nno: unchanged\n", "apply", writeFile(t, "boards.json", n.call("GET", "/v1/boards", "").body))
	says("laps: updated\n", "apply",
		writeFile(t, "boards.json", "\uFEFF{\r\n\t\"boards\": [{\"name\": \"laps\", \"order\": \"asc\"}]\r\n}"))

	n.call("POST", "/v1/boards/laps/scores", `[{"member":"ana","best":83.5},{"member":"bo","best":82.125}]`)
	says("RANK  MEMBER  SCORE\n1     bo      82.125\n2     ana     83.5\n", "top", "laps")
	says("ana: rank 2 of 2, score 83.5, percentile 50.00\n", "rank", "laps", "ana")

	rung := []string{program("rung"), "--url", n.URL}
	expectFailure(t, "line 3: field oder not found",
		append(rung, "apply", writeFile(t, "b", "boards:\n- name: x\n  oder: asc"))...)
	expectFailure(t, "laps: changing order would",
		append(rung, "apply", writeFile(t, "b", "boards: [{name: laps}]"))...)
	expectFailure(t, `member "cy" is not ranked`, append(rung, "rank", "laps", "cy")...)
	expectFailure(t, `there is no board "x"`, append(rung, "export", "x")...)
	n.Kill()
	expectFailure(t, "no Rung node answers", append(rung, "top", "laps")...)
}

func expectLoadOutput(t *testing.T, want string, args ...string) {
	t.Helper()
	out, err := run(t, append([]string{program("rung-load")}, args...)...)
	if err != nil || !regexp.MustCompile("(?s)"+want).MatchString(out) {
		t.Errorf("rung-load %q: %v\n%s\nwant %s", args, err, out, want)
	}
}

func TestLoadGenerator(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	expectLoadOutput(t, `rung +add .*rung +rank .*all 500 final scores are right`, "--url", n.URL, "--members", "500",
		"--duration", "1s", "--rate", "100", "--reads", "0.5", "--distribution", "zipf", "--ids", "--connections", "8")
	n.call("GET", "/v1/boards", "").expect(t, 200, `{"boards":[]}`)
	expectLoadOutput(t, `20 boards of 5 members`, "boards", "--boards", "20", "--members", "5", "--idle", "10ms")
	expectLoadOutput(t, `made global.*replaced.*all 9000 final scores are right`, "global", "--members", "10000")
}

func TestLoadGeneratorNoticesAWrongScore(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	var doubled sync.Once
	// The proxy sends one write twice.
	url := n.proxy(func(r *http.Request) bool {
		if r.Method != http.MethodPost {
			return false
		}
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if bytes.Contains(body, []byte(`"add"`)) {
			doubled.Do(func() { n.call(r.Method, r.URL.Path, string(body)) })
		}
		return false
	})
	expectFailure(t, "the final scores are wrong", program("rung-load"), "--url", url, "--members", "10",
		"--duration", "1s", "--reads", "0", "--connections", "1")
}

func TestLoadGeneratorAgainstASortedSet(t *testing.T) {
	t.Parallel()
	_, noValkey := exec.LookPath("valkey-server")
	if _, noRedis := exec.LookPath("redis-server"); noValkey != nil && noRedis != nil {
		t.Skip("this needs valkey-server or redis-server")
	}
	expectLoadOutput(t, strings.Repeat(`all 300 final scores are right.*`, 2), "--against", "valkey",
		"--members", "300", "--duration", "300ms", "--batch", "5", "--read", "top", "--reads", "0.5",
		"--connections", "4")
}

func TestApplyChecksEveryBoardFirst(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "1")
	n.rung("apply", writeFile(t, "b", "boards: [{name: a}, {name: b}, {name: laps, order: asc}]"))
	n.call("POST", "/v1/boards/laps/scores", oneScore).expect(t, 200, "")
	before := n.call("GET", "/v1/boards", "").body
	const sound = "{name: a, public: true}, {name: b}, {name: new, global: sum, reset: {every: day}}"

	faulty := writeFile(t, "b", "boards: ["+sound+", {name: laps}, {name: z, reset: {every: 7d, timezone: Japan}}]")
	for _, args := range [][]string{{"apply", faulty}, {"apply", faulty, "--dry-run"}} {
		out, err := n.tryRung(args...)
		for _, want := range []string{"no board was changed", "laps: changing order", "z: reset: timezone has no"} {
			if err == nil || !strings.Contains(out, want) {
				t.Errorf("rung %q ended with %v and said\n%s\nwant a failure that says %q", args, err, out, want)
			}
		}
	}
	file := writeFile(t, "b", "boards: ["+sound+"]")
	if out := n.rung("apply", file, "--dry-run"); out != "a: would be updated\nb: unchanged\nnew: would be created\n" {
		t.Errorf("the dry run said\n%s", out)
	}
	if after := n.call("GET", "/v1/boards", "").body; after != before {
		t.Errorf("the boards went from %s to %s", before, after)
	}
	if out := n.rung("apply", file); out != "a: updated\nb: unchanged\nnew: created\n" {
		t.Errorf("the real run said\n%s", out)
	}
	n.call("GET", "/v1/boards/a", "").expect(t, 200, `"public":true`)
}
