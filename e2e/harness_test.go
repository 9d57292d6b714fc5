// Package e2e tests the built programs as their users run them: as processes, over HTTP and from the command line.
//
// The harness_*.go files hold what the tests share. Every test has its own ports and directories, so that tests can
// run in parallel, and every wait is for a condition, with waitLimit as its bound.
package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rungdb/rung/internal/child"
)

// waitLimit bounds every wait. It is generous, as no test measures speed.
const waitLimit = time.Minute

const pollInterval = 20 * time.Millisecond

// binDir holds the programs that TestMain has built.
var binDir string

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// buildAndRun builds the programs with the race detector if the tests have it.
func buildAndRun(m *testing.M) (err error) {
	binDir, err = os.MkdirTemp("", "rung-e2e-")
	if err != nil {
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
	err = errors.Join(os.Rename(program("node"), program("rungd")),
		os.Rename(program("loadtest"), program("rung-load")), os.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1"))
	if err == nil {
		m.Run()
	}
	return err
}

// program returns the path of rungd, rung or rung-load.
func program(name string) string { return filepath.Join(binDir, name) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// boundedContext returns a context that ends after waitLimit, or with the test.
func boundedContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), waitLimit)
	t.Cleanup(cancel)
	return ctx
}

// eventually polls until a condition holds, and fails the test if that takes longer than waitLimit.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitLimit); !holds(); time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting for: ", what)
		}
	}
}

// writeFile returns the path of a new temporary file.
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

// run returns a command's output, followed by its standard error if it failed.
func run(t *testing.T, argv ...string) (string, error) {
	cmd := exec.CommandContext(boundedContext(t), argv[0], argv[1:]...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		out = append(out, stderr.Bytes()...)
	}
	return string(out), err
}

// expectFailure runs a command that must fail with some text in its output.
func expectFailure(t *testing.T, want string, argv ...string) {
	t.Helper()
	if out, err := run(t, argv...); err == nil || !strings.Contains(out, want) {
		t.Errorf("%q ended with %v and said:\n%s\nwant a failure that says %q", argv[1:], err, out, want)
	}
}

// mustRun returns the output of a command that must succeed.
func mustRun(t *testing.T, argv ...string) string {
	t.Helper()
	out, err := run(t, argv...)
	if err != nil {
		t.Fatalf("%q: %v\n%s", argv, err, out)
	}
	return out
}

// requireProgram returns the path of an installed program, and skips the test if there is none.
func requireProgram(t *testing.T, name string) string {
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	t.Skip("this needs ", name)
	return ""
}

// requireCommand skips the test if a command that sets up its fault does not work on this machine.
func requireCommand(t *testing.T, what string, argv ...string) {
	if out, err := run(t, argv...); err != nil {
		t.Skipf("this needs %s: %v %s", what, err, out)
	}
}

// filesWith lists the files under a directory that contain some text. It skips files that vanish meanwhile.
func filesWith(t *testing.T, dir, text string) (paths []string) {
	must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(text)) {
			paths = append(paths, path)
		}
		return nil
	}))
	return paths
}

// readAll joins the contents of the files that match some patterns, each of which must match a file.
func readAll(t *testing.T, patterns ...string) string {
	t.Helper()
	var text strings.Builder
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(pattern)
		if len(paths) == 0 {
			t.Fatalf("no file matches %s", pattern)
		}
		for _, path := range paths {
			data, err := os.ReadFile(path)
			must(t, err)
			text.Write(data)
		}
	}
	return text.String()
}

// expectOnDisk checks that filesWith can find some text, without which it means nothing that it finds no other.
func expectOnDisk(t *testing.T, dir, text string) {
	t.Helper()
	eventually(t, fmt.Sprintf("a file that contains %q", text), func() bool { return len(filesWith(t, dir, text)) > 0 })
}
