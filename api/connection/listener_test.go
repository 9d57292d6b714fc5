package connection

import (
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/valyala/fasthttp"

	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/memory"
)

// listen runs a listener on loopback, and checks at the end that it has returned all its memory.
// The test stands in for fasthttp.
func listen(t *testing.T) (*Listener, *clockwork.FakeClock) {
	t.Helper()
	tcp, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	budget, err := memory.NewBudget(memory.GiB, 0)
	if err != nil {
		t.Fatal(err)
	}
	// Sockets compare their deadlines with the machine's clock, so the fake one is well ahead of it.
	clock := clockwork.NewFakeClockAt(time.Now().Add(time.Hour))
	l := NewListener(tcp, Config{
		Memory: budget, Env: env.Env{Clock: clock},
		Logger: slog.New(slog.DiscardHandler), Metrics: prometheus.NewRegistry(),
	})
	var running sync.WaitGroup
	running.Go(func() { l.Run(t.Context()) })
	t.Cleanup(func() {
		running.Wait()
		l.DisconnectAll()
		for _, pool := range budget.Pools() {
			if pool.Used() != 0 {
				t.Errorf("pool %s is still charged %d bytes", pool.Name(), pool.Used())
			}
		}
	})
	return l, clock
}

// connect sends one byte from a new client, and returns both ends once the server has read it.
func connect(t *testing.T, l *Listener) (client net.Conn, server *Conn) {
	t.Helper()
	client, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client, sendByte(t, l, client)
}

func sendByte(t *testing.T, l *Listener, client net.Conn) *Conn {
	t.Helper()
	if _, err := client.Write([]byte{1}); err != nil {
		t.Fatal(err)
	}
	accepted, err := l.Accept()
	if err != nil {
		t.Fatal(err)
	}
	if _, err := accepted.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	return Of(accepted)
}

// idle does what fasthttp does when no further request comes in time.
func idle(t *testing.T, c *Conn) {
	t.Helper()
	TrackState(c, fasthttp.StateIdle)
	_ = c.SetReadDeadline(time.Unix(1, 0))
	if _, err := c.Read(make([]byte, 1)); !IsTimeout(err) {
		t.Fatalf("an idle read gave %v", err)
	}
	_ = c.Close()
	TrackState(c, fasthttp.StateClosed)
}

func TestAnIdleConnectionGivesUpItsBuffersAndStaysUsable(t *testing.T) {
	l, _ := listen(t)
	client, server := connect(t, l)
	if used := l.pool.Used(); used != openBytes+servedBytes {
		t.Errorf("a served connection costs %d bytes", used)
	}
	idle(t, server)
	if used := l.pool.Used(); used != openBytes {
		t.Errorf("a parked connection costs %d bytes", used)
	}
	if sendByte(t, l, client) != server {
		t.Error("the next request came on another connection")
	}
	idle(t, server)
}

func TestAFullPoolShedsTheLongestWaitAndNoBusyConnection(t *testing.T) {
	l, clock := listen(t)
	pool := l.cfg.Memory.Answers
	var owners sync.WaitGroup
	defer owners.Wait()
	holding := func() *Conn {
		_, c := connect(t, l)
		if err := c.Hold(pool, memory.MiB); err != nil {
			t.Fatal(err)
		}
		owners.Go(func() {
			<-c.Disconnected()
			TrackState(c, fasthttp.StateClosed)
		})
		clock.Advance(time.Millisecond)
		return c
	}
	busy := holding()
	busy.MarkBusy()
	first := holding()
	second := holding()
	defer busy.disconnect()
	defer first.disconnect()
	defer second.disconnect()
	rest := pool.Available()
	pool.Add(rest)
	defer pool.Return(rest)

	if l.Take(pool, memory.MiB) {
		t.Fatal("a connection was shed before it had stalled")
	}
	clock.Advance(shedAfter)
	if !l.Take(pool, memory.MiB) {
		t.Fatal("no stalled connection was shed")
	}
	pool.Return(memory.MiB)
	for name, c := range map[string]*Conn{"busy": busy, "first": first, "second": second} {
		var shed bool
		select {
		case <-c.Disconnected():
			shed = true
		default:
		}
		if shed != (c == first) {
			t.Errorf("the %s connection was shed: %t", name, shed)
		}
	}
}
