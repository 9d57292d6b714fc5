package api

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

	"github.com/rungdb/rung/internal/wait"
	"github.com/rungdb/rung/memory"
)

// What a connection costs.
const (
	// openBytes is a socket and the goroutine that waits for its next request.
	openBytes = 6 * memory.KiB
	// tlsBytes comes on top for TLS, which keeps its buffers while it is idle.
	tlsBytes = 32 * memory.KiB
	// servedBytes comes on top while fasthttp has the connection: two buffers, a stack and a small answer.
	servedBytes = 64 * memory.KiB
	// unsentBytes bounds what the kernel queues for a client that does not read. It would take megabytes,
	// which count against a container's memory, and the node would not notice that the client has stalled.
	unsentBytes = 128 * memory.KiB
)

const (
	maxConnections = 16_384
	// minServed connections are served even if idle ones fill the pool.
	minServed = 16
	// roomPatience is how long a connection waits for another to finish before any is shed for it.
	roomPatience = 50 * time.Millisecond
)

// listener keeps the open connections within their pool, and gives fasthttp those that have a request.
type listener struct {
	tcp    *net.TCPListener
	tls    *tls.Config
	logger *slog.Logger
	budget *memory.Budget
	pool   *memory.Pool
	// bytesEach is what a connection holds for as long as it is open.
	bytesEach int64
	began     time.Time

	readable chan *conn
	room     chan struct{}
	closed   chan struct{}
	once     sync.Once

	mu    sync.Mutex
	conns map[*conn]struct{}
	open  atomic.Int64

	shedding sync.Mutex
	// nextSearch spares each of many refusals a search in vain for connections to shed.
	nextSearch map[*memory.Pool]int64
	shedConns  *prometheus.CounterVec
}

func newListener(tcp *net.TCPListener, cfg Config) *listener {
	l := &listener{
		tcp: tcp, tls: cfg.TLS, logger: cfg.Logger, budget: cfg.Memory, pool: cfg.Memory.Connections,
		bytesEach: openBytes, began: time.Now(),
		readable: make(chan *conn), room: make(chan struct{}, 1), closed: make(chan struct{}),
		conns: map[*conn]struct{}{}, nextSearch: map[*memory.Pool]int64{},
	}
	if cfg.TLS != nil {
		l.bytesEach += tlsBytes
	}
	f := promauto.With(cfg.Metrics)
	f.NewGaugeFunc(prometheus.GaugeOpts{Name: "rung_http_connections", Help: "Open connections."},
		func() float64 { return float64(l.open.Load()) })
	l.shedConns = f.NewCounterVec(prometheus.CounterOpts{
		Name: "rung_http_connections_shed_total", Help: "Idle or stalled connections closed to make room, by pool.",
	}, []string{"pool"})
	for _, pool := range l.poolsThatShed() {
		l.shedConns.WithLabelValues(pool.Name()) // so that it is exported from the start
	}
	return l
}

// now is never 0, and does not jump with the wall clock.
func (l *listener) now() int64 { return int64(time.Since(l.began)) + 1 }

// servedTotal is the part of the pool that fasthttp's buffers take.
func (l *listener) servedTotal() int64 { return l.pool.Used() - l.open.Load()*l.bytesEach }

// crowded reports that connections should give up their buffers as soon as they are idle.
func (l *listener) crowded() bool {
	served := l.servedTotal()
	return served > minServed*servedBytes && served > l.pool.Available()
}

// run accepts connections until the listener is closed. It outlasts every other error, such as running out
// of file descriptors.
func (l *listener) run(ctx context.Context) {
	for {
		socket, err := l.tcp.AcceptTCP()
		switch {
		case err == nil:
			l.add(ctx, socket)
		case errors.Is(err, net.ErrClosed):
			return
		case errors.Is(err, syscall.EMFILE) && l.shedStalled(l.pool):
		default:
			l.logger.Error("cannot accept a connection", "err", err)
			wait.Pause(ctx, 250*time.Millisecond)
		}
	}
}

// add waits for room, while further connections wait in the kernel.
func (l *listener) add(ctx context.Context, socket *net.TCPConn) {
	// Idle connections leave some of the pool to those that have a request.
	if l.open.Load()*l.bytesEach > 2*(l.pool.Available()+l.servedTotal()) {
		l.shedStalled(l.pool)
	}
	for l.open.Load() >= maxConnections || !l.pool.Take(l.bytesEach) {
		if !l.shedStalled(l.pool) && !wait.Pause(ctx, roomPatience) {
			_ = socket.Close()
			return
		}
	}
	limitUnsent(socket)
	c := &conn{Conn: socket, socket: socket, listener: l, cut: make(chan struct{}), ended: make(chan struct{})}
	if l.tls != nil {
		c.Conn = tls.Server(socket, l.tls)
	}
	c.pool.Store(l.pool)
	c.startWaiting()
	l.open.Add(1)
	l.mu.Lock()
	l.conns[c] = struct{}{}
	l.mu.Unlock()
	go c.park(stallTimeout)
}

// limitUnsent does not bound the bytes in flight, so it slows no client that reads. A kernel may lack the option.
func limitUnsent(socket *net.TCPConn) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsentBytes)
	})
}

func (l *listener) remove(c *conn) {
	l.mu.Lock()
	delete(l.conns, c)
	l.mu.Unlock()
	l.pool.Return(l.bytesEach)
	l.open.Add(-1)
}

func (l *listener) signalRoom() {
	select {
	case l.room <- struct{}{}:
	default:
	}
}

// Accept returns the next connection that has a request, once there is room to serve it.
func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.readable:
		l.awaitRoomToServe()
		c.forceHold(l.pool, servedBytes)
		c.startWaiting()
		return c.forServer(), nil
	case <-l.closed:
		return nil, io.EOF
	}
}

func (l *listener) awaitRoomToServe() {
	for l.servedTotal() >= minServed*servedBytes && l.pool.Available() < servedBytes {
		select {
		case <-l.room:
		case <-time.After(roomPatience):
			l.shedStalled(l.pool)
		case <-l.closed:
			return
		}
	}
}

func (l *listener) Addr() net.Addr { return l.tcp.Addr() }

// Close takes no more connections or requests. It leaves the open connections alone.
func (l *listener) Close() (err error) {
	l.once.Do(func() {
		close(l.closed)
		err = l.tcp.Close()
	})
	return err
}

// closeConns closes the connections that are left, which after a drain are the parked ones.
func (l *listener) closeConns() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for c := range l.conns {
		c.cutOff()
	}
}
