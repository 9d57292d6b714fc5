package e2e

import (
	"fmt"
	"os"
	"testing"
	"time"
)

// The node runs under strace, which holds up every sync. A write that is answered sooner did not wait for one.
func TestEveryWriteIsSynced(t *testing.T) {
	t.Parallel()
	const syncDelay = 50 * time.Millisecond
	strace := requireProgram(t, "strace")
	requireCommand(t, "tracing a process", strace, "-o", os.DevNull, "true")
	n := newNode(t, "--shards", "1")
	n.wrapper = []string{
		strace, "--daemonize", "--follow-forks", "--seccomp-bpf", "--output", os.DevNull, "--trace", "fsync,fdatasync",
		"--inject", fmt.Sprint("fsync,fdatasync:delay_exit=", syncDelay.Microseconds()),
	}
	n.start()
	for i := range 20 {
		began := time.Now()
		n.call("POST", "/v1/boards/b/scores", `{"member":"ana","add":1}`).expect(t, 200, `"applied"`)
		if took := time.Since(began); took < syncDelay {
			t.Fatalf("write %d was acknowledged after %v, and a sync takes %v", i, took, syncDelay)
		}
	}
}
