package child

import (
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rungdb/rung/internal/env"
)

func TestARelayDelaysBytesAndHoldsThemWhileItIsCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const delay = 150 * time.Millisecond
		var cut atomic.Bool
		r := &relay{env: env.System(), delay: delay, isCut: cut.Load, forwarded: new(atomic.Int64)}
		sender, caller := net.Pipe()
		callee, receiver := net.Pipe()
		var running sync.WaitGroup
		running.Go(func() { r.join(t.Context(), caller, callee) })
		transitTime := func(text string) time.Duration {
			sent := time.Now()
			if _, err := io.WriteString(sender, text); err != nil {
				t.Fatal(err)
			}
			got := make([]byte, len(text))
			if _, err := io.ReadFull(receiver, got); err != nil || string(got) != text {
				t.Fatalf("%q arrived as %q: %v", text, got, err)
			}
			return time.Since(sent)
		}

		if took := transitTime("one"); took != delay {
			t.Errorf("bytes took %v, want %v", took, delay)
		}
		cut.Store(true)
		time.AfterFunc(time.Second, func() { cut.Store(false) })
		if took := transitTime("two"); took < time.Second {
			t.Errorf("bytes crossed a link that was cut for a second in %v", took)
		}
		sender.Close()
		running.Wait()
		if got := r.forwarded.Load(); got != 6 {
			t.Errorf("%d bytes were counted, want 6", got)
		}
	})
}

func TestANodeJoinsOnlyTheJournalNodes(t *testing.T) {
	hosts := []Host{{IP: "a", Port: 10}, {IP: "b", Port: 20}, {IP: "c", Port: 30}, {IP: "d", Wrapper: []string{"env"}}}
	c := &Cluster{Program: "rungd", Hosts: hosts, Args: []string{"--last"}}
	got := strings.Join(c.Command(3), " ")
	if !strings.HasPrefix(got, "env rungd --name n4 ") || !strings.HasSuffix(got, " --join a:11,b:21,c:31 --last") {
		t.Errorf("the fourth node's command is %s", got)
	}
	c.Hosts = hosts[:1]
	if command := c.Command(0); slices.Contains(command, "--join") {
		t.Errorf("a single node's command is %s", command)
	}
}

func TestTheLogKeepsTheLatestOutput(t *testing.T) {
	p := new(Process)
	_, _ = p.Write([]byte("first" + strings.Repeat(".", maxLogBytes)))
	_, _ = p.Write([]byte("last"))
	if log := p.Log(); len(log) != maxLogBytes || !strings.HasSuffix(log, "last") {
		t.Errorf("the log has %d bytes and ends in %q", len(log), log[len(log)-4:])
	}
}
