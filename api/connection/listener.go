// Package connection keeps the HTTP server's connections within the node's memory limit.
//
// Every open connection is charged to a memory pool. An idle one is parked: it is taken from fasthttp, which frees
// its buffers, and is given back when its next request comes. When a pool is full, connections are shed: those that
// have kept the node waiting longest are closed. A connection that waits for the node is never shed.
package connection

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sys/unix"

	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/memory"
)

// These are what a connection costs.
const (
	// openBytes pay for a socket and the goroutine that waits for its next request.
	openBytes = 6 * memory.KiB
	// tlsBytes come on top for TLS, which keeps its buffers while it is idle.
	tlsBytes = 32 * memory.KiB
	// servedBytes come on top while fasthttp has the connection: two buffers, a stack and a small answer.
	servedBytes = 64 * memory.KiB
	// maxUnsentBytes bounds what the kernel queues for a client that does not read. It would take megabytes,
	// which count against a container's memory, and the node would not notice that the client has stalled.
	maxUnsentBytes = 128 * memory.KiB
)

const (
	// StallTimeout is the longest wait for a request's headers, or for the next bytes of its body.
	StallTimeout = 5 * time.Second
	// SendTimeout is how long a client has to take an answer, or the next part of a stream.
	SendTimeout = 30 * time.Second
	// ParkAfter is how long an idle connection keeps its buffers. It must be the server's IdleTimeout.
	ParkAfter = 250 * time.Millisecond
	// idleTimeout is how long a parked connection stays open.
	idleTimeout = 2 * time.Minute

	maxConnections = 16_384
	// minServed connections are served even if idle ones fill the pool.
	minServed = 16
	// roomTimeout is how long a connection waits for another to finish before any is shed for it.
	roomTimeout = 50 * time.Millisecond
	// acceptAgainAfter is the pause after the kernel has failed to accept a connection.
	acceptAgainAfter = 250 * time.Millisecond
)

// Config is what a Listener needs besides its socket.
type Config struct {
	// TLS is nil for plain HTTP.
	TLS     *tls.Config
	Memory  *memory.Budget
	Env     env.Env
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Listener keeps the open connections within their pool, and gives fasthttp those that have a request.
type Listener struct {
	cfg  Config
	tcp  *net.TCPListener
	pool *memory.Pool
	// bytesEach is what a connection holds for as long as it is open.
	bytesEach int64
	began     time.Time

	readable  chan *Conn
	room      chan struct{}
	closed    chan struct{}
	closeOnce sync.Once

	mu    sync.Mutex
	conns map[*Conn]struct{}
	// stopped is set by DisconnectAll. No goroutine is added to parked after that.
	stopped bool
	parked  sync.WaitGroup
	open    atomic.Int64

	shedding sync.Mutex
	// nextSearch keeps each of many refusals from searching in vain for connections to shed.
	nextSearch map[*memory.Pool]int64
	shedTotal  *prometheus.CounterVec
}

// NewListener starts nothing. Call Run while the server accepts from the listener, and DisconnectAll at the end.
func NewListener(tcp *net.TCPListener, cfg Config) *Listener {
	l := &Listener{
		cfg: cfg, tcp: tcp, pool: cfg.Memory.Connections, bytesEach: openBytes, began: cfg.Env.Clock.Now(),
		readable: make(chan *Conn), room: make(chan struct{}, 1), closed: make(chan struct{}),
		conns: map[*Conn]struct{}{}, nextSearch: map[*memory.Pool]int64{},
	}
	if cfg.TLS != nil {
		l.bytesEach += tlsBytes
	}
	metrics := promauto.With(cfg.Metrics)
	metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "rung_http_connections", Help: "Open connections."},
		func() float64 { return float64(l.open.Load()) })
	l.shedTotal = metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "rung_http_connections_shed_total", Help: "Idle or stalled connections closed to make room, by pool.",
	}, []string{"pool"})
	for _, pool := range l.poolsThatShed() {
		l.shedTotal.WithLabelValues(pool.Name()) // This exports the counter from the start.
	}
	return l
}

// Run accepts connections until ctx ends, and then closes the listener. It leaves the open connections alone.
func (l *Listener) Run(ctx context.Context) {
	var background sync.WaitGroup
	defer background.Wait()
	background.Go(func() { l.acceptUntilClosed(ctx) })
	l.returnBorrowedMemory(ctx)
	_ = l.Close()
}

// now is never 0, and does not jump with the wall clock.
func (l *Listener) now() int64 { return int64(l.cfg.Env.Clock.Since(l.began)) + 1 }

// bufferBytes is the part of the pool that fasthttp's buffers take.
func (l *Listener) bufferBytes() int64 { return l.pool.Used() - l.open.Load()*l.bytesEach }

// crowded reports that connections should give up their buffers as soon as they are idle.
func (l *Listener) crowded() bool {
	buffers := l.bufferBytes()
	return buffers > minServed*servedBytes && buffers > l.pool.Available()
}

// acceptUntilClosed outlasts every other error, such as running out of file descriptors.
func (l *Listener) acceptUntilClosed(ctx context.Context) {
	for {
		socket, err := l.tcp.AcceptTCP()
		switch {
		case err == nil:
			l.add(ctx, socket)
		case errors.Is(err, net.ErrClosed):
			return
		case errors.Is(err, syscall.EMFILE) && l.shedStalled(l.pool):
		default:
			l.cfg.Logger.Error("cannot accept a connection", "err", err)
			l.cfg.Env.Sleep(ctx, acceptAgainAfter)
		}
	}
}

// add waits for room, while further connections wait in the kernel.
func (l *Listener) add(ctx context.Context, socket *net.TCPConn) {
	// Idle connections leave some of the pool to those that have a request.
	if l.open.Load()*l.bytesEach > 2*(l.pool.Available()+l.bufferBytes()) {
		l.shedStalled(l.pool)
	}
	for l.open.Load() >= maxConnections || !l.pool.Take(l.bytesEach) {
		if !l.shedStalled(l.pool) && !l.cfg.Env.Sleep(ctx, roomTimeout) {
			_ = socket.Close()
			return
		}
	}
	limitUnsent(socket)
	c := &Conn{
		Conn: socket, socket: socket, listener: l, disconnected: make(chan struct{}), released: make(chan struct{}),
	}
	if l.cfg.TLS != nil {
		c.Conn = tls.Server(socket, l.cfg.TLS)
	}
	c.pool.Store(l.pool)
	c.MarkWaiting()
	l.open.Add(1)
	l.mu.Lock()
	l.conns[c] = struct{}{}
	l.mu.Unlock()
	l.startParking(c, StallTimeout)
}

// startParking hands a connection to a new goroutine, whose stack is still small.
func (l *Listener) startParking(c *Conn, timeout time.Duration) {
	l.mu.Lock()
	stopped := l.stopped
	if !stopped {
		l.parked.Go(func() { c.park(timeout) })
	}
	l.mu.Unlock()
	if stopped {
		c.disconnect()
		c.release()
	}
}

// limitUnsent does not bound the bytes in flight, so it slows no client that reads. A kernel may lack the option.
func limitUnsent(socket *net.TCPConn) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsentBytes)
	})
}

func (l *Listener) remove(c *Conn) {
	l.mu.Lock()
	delete(l.conns, c)
	l.mu.Unlock()
	l.pool.Return(l.bytesEach)
	l.open.Add(-1)
}

func (l *Listener) signalRoom() {
	select {
	case l.room <- struct{}{}:
	default:
	}
}

// Accept returns the next connection that has a request, once there is room to serve it.
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.readable:
		l.awaitRoomToServe()
		c.setHeld(l.pool, servedBytes)
		c.MarkWaiting()
		return c.forServer(), nil
	case <-l.closed:
		return nil, io.EOF
	}
}

func (l *Listener) awaitRoomToServe() {
	for l.bufferBytes() >= minServed*servedBytes && l.pool.Available() < servedBytes {
		select {
		case <-l.room:
		case <-l.cfg.Env.Clock.After(roomTimeout):
			l.shedStalled(l.pool)
		case <-l.closed:
			return
		}
	}
}

// Addr implements net.Listener.
func (l *Listener) Addr() net.Addr { return l.tcp.Addr() }

// Close takes no more connections or requests. It leaves the open connections alone.
func (l *Listener) Close() (err error) {
	l.closeOnce.Do(func() {
		close(l.closed)
		err = l.tcp.Close()
	})
	return err
}

// DisconnectAll closes the connections that are left, which after a drain are the parked ones, and waits for the
// goroutines of those. It follows Close.
func (l *Listener) DisconnectAll() {
	l.mu.Lock()
	l.stopped = true
	for c := range l.conns {
		c.disconnect()
	}
	l.mu.Unlock()
	l.parked.Wait()
}
