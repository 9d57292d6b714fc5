package e2e

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// TestGeneratedClients follows examples/README.md. It downloads the generators.
func TestGeneratedClients(t *testing.T) {
	t.Parallel()
	requireProgram(t, "npm")
	n := startNode(t, "--shards", "2", "--keys-file", writeFile(t, "keys", "admin k ops"))
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("../examples")))
	script := codeBlocks(n, readAll(t, "../examples/README.md"), "sh")
	script = strings.ReplaceAll(script, "http://127.0.0.1:7700", n.URL)
	ctx, cancel := context.WithTimeout(t.Context(), 5*waitLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", "-ec", script)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "RUNG_KEY=k")
	out, err := cmd.CombinedOutput()
	for _, ana := range []string{"5.0", "5"} {
		want := "ana has 5 at rank 1\ncy was refused\n1 bo 7.5\n2 ana " + ana + "\ndi is not ranked\n"
		if err != nil || !strings.Contains(string(out), want) {
			t.Errorf("the examples ended with %v, and said:\n%s\nwant:\n%s", err, out, want)
		}
	}
}
