// Package e2e tests the built programs as their users run them.
package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/internal/child"
)

// patience bounds every wait. It is no measure of speed.
const patience = time.Minute

var binDir string

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// buildAndRun builds the programs with the race detector if the tests have it.
func buildAndRun(m *testing.M) (err error) {
	if binDir, err = os.MkdirTemp("", "rung-e2e-"); err != nil {
		return err
	}
	defer os.RemoveAll(binDir)
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	build := exec.Command("go", "build", fmt.Sprint("-race=", race), "-tags=clockshift", "-ldflags=-w",
		"-o", binDir, "../cmd/node", "../cmd/rung", "../loadtest")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	err = errors.Join(os.Rename(program("node"), program("rungd")), os.Rename(program("loadtest"), program("rung-load")),
		os.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1"))
	if err == nil {
		m.Run()
	}
	return err
}

func program(name string) string { return filepath.Join(binDir, name) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func patiently(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never: ", what)
		}
	}
}

func writeFile(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func freePort(t *testing.T) int {
	hosts, err := child.LoopbackHosts(1)
	must(t, err)
	return hosts[0].Port
}

// node is a rungd that keeps its address and data over restarts.
type node struct {
	*child.Node
	t      *testing.T
	dir    string
	listen string
	args   []string
	// wrapper, if set, is a command that runs rungd.
	wrapper []string
	client  *client.Client
}

func newNode(t *testing.T, args ...string) *node {
	return &node{t: t, dir: t.TempDir(), listen: fmt.Sprint("127.0.0.1:", freePort(t)), args: args}
}

func startNode(t *testing.T, args ...string) *node {
	n := newNode(t, args...)
	n.start()
	return n
}

func (n *node) command(more ...string) []string {
	return slices.Concat(n.wrapper, []string{program("rungd"), "--listen", n.listen, "--data", n.dir}, n.args, more)
}

// launch returns once the node listens.
func (n *node) launch() {
	n.t.Helper()
	started, err := child.StartNode(patiently(n.t), n.command()...)
	must(n.t, err)
	n.t.Cleanup(func() {
		started.Kill()
		checkLog(n.t, started.Log())
	})
	if n.Node = started; n.client == nil {
		n.client, err = client.New(client.Config{URL: n.URL, RetryFor: patience})
		must(n.t, err)
	}
}

func checkLog(t *testing.T, log string) {
	if strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
		t.Errorf("rungd went wrong:\n%s", log)
	} else if t.Failed() {
		t.Logf("rungd's log:\n%s", log)
	}
}

func (n *node) start() {
	n.t.Helper()
	n.launch()
	must(n.t, n.AwaitReady(patiently(n.t)))
}

func (n *node) crash() {
	n.t.Helper()
	n.Kill()
	n.start()
}

// rung runs the command line against the node, and fails the test if that does.
func (n *node) rung(args ...string) string {
	n.t.Helper()
	out, err := n.tryRung(args...)
	if err != nil {
		n.t.Fatalf("rung %q: %v\n%s", args, err, out)
	}
	return out
}

func (n *node) tryRung(args ...string) (string, error) {
	return run(n.t, append([]string{program("rung"), "--url", n.URL}, args...)...)
}

// run returns a command's output, followed by its standard error if it failed.
func run(t *testing.T, argv ...string) (string, error) {
	cmd := exec.CommandContext(patiently(t), argv[0], argv[1:]...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		out = append(out, stderr.Bytes()...)
	}
	return string(out), err
}

// refuses runs a command that must fail, and say something.
func refuses(t *testing.T, want string, argv ...string) {
	t.Helper()
	if out, err := run(t, argv...); err == nil || !strings.Contains(out, want) {
		t.Errorf("%q ended with %v and said:\n%s\nwant a failure that says %q", argv[1:], err, out, want)
	}
}

type answer struct {
	status int
	header http.Header
	body   string
}

// call makes one request. Headers are given as "Name: value".
func (n *node) call(method, path, body string, headers ...string) answer {
	n.t.Helper()
	req, err := http.NewRequestWithContext(patiently(n.t), method, n.URL+path, strings.NewReader(body))
	must(n.t, err)
	req.Close = true // a kept connection would be dead after a restart
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if req.Header.Set(name, value); name == "Host" {
			req.Host = value
		}
	}
	res, err := http.DefaultClient.Do(req)
	must(n.t, err)
	defer res.Body.Close()
	data, err := io.ReadAll(res.Body)
	must(n.t, err)
	return answer{res.StatusCode, res.Header, strings.TrimSuffix(string(data), "\n")}
}

func (a answer) is(t *testing.T, status int, says string) {
	t.Helper()
	if a.status != status || !strings.Contains(a.body, says) {
		t.Errorf("the answer is %d %.400s\nwant %d with %q", a.status, a.body, status, says)
	}
}

// scores exports a board as "member=score" in rank order.
func (n *node) scores(board string) (list []string) {
	n.t.Helper()
	export, err := n.client.Export(patiently(n.t), board, "jsonl", client.Query{})
	must(n.t, err)
	defer export.Close()
	for decoder := json.NewDecoder(export); decoder.More(); {
		var e client.Entry
		must(n.t, decoder.Decode(&e))
		list = append(list, e.Member+"="+string(e.Score))
	}
	if len(list) != export.Total {
		n.t.Fatalf("the export has %d of %d entries", len(list), export.Total)
	}
	return list
}

func (n *node) holds(board, want string) {
	n.t.Helper()
	if got := strings.Join(n.scores(board), " "); got != want {
		n.t.Errorf("board %s holds %.500q, want %.500q", board, got, want)
	}
}

func (n *node) metric(name string) (sum float64) {
	for line := range strings.Lines(n.call("GET", "/metrics", "").body) {
		if fields := strings.Fields(line); fields[0] == name || strings.HasPrefix(fields[0], name+"{") {
			value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
			must(n.t, err)
			sum += value
		}
	}
	return sum
}
