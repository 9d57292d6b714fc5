package api

import (
	"crypto/tls"
	"io"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/rungdb/rung/memory"
)

// A refused client may go on sending for this long, and this much, before it is cut off.
const (
	lingerTimeout = 2 * time.Second
	lingerBytes   = 256 << 20
)

// Values of conn.waitingSince that are no times.
const (
	// neverShed is for a connection that waits for the node, or that is left to its timeouts.
	neverShed = 0
	// shedLast is for a watcher that keeps up.
	shedLast = math.MaxInt64
)

// conn is a client's connection. It is in turn served by fasthttp, and parked while it is idle: fasthttp
// keeps its buffers for as long as it has a connection, even with ReduceMemoryUsage if bodies are streamed.
//
// One goroutine at a time owns a conn. Others use only its atomic fields and its socket.
type conn struct {
	net.Conn // the socket, or TLS on it
	socket   *net.TCPConn
	listener *listener
	// cut is closed when the connection is shed, and ended once its memory has been returned.
	cut, ended chan struct{}
	cutting    sync.Once

	// heldBytes of pool are for fasthttp's buffers, and for a large answer that is being sent.
	pool      atomic.Pointer[memory.Pool]
	heldBytes int64

	// waitingSince is when, by the listener's clock, the node began to wait for the client.
	waitingSince    atomic.Int64
	betweenRequests bool
	parking         atomic.Bool
	lingering       atomic.Bool
}

// tlsConn has the methods by which fasthttp knows that the scheme is https.
type tlsConn struct {
	*conn
	secure *tls.Conn
}

func (c tlsConn) Handshake() error                     { return c.secure.Handshake() }
func (c tlsConn) ConnectionState() tls.ConnectionState { return c.secure.ConnectionState() }

// forServer is what fasthttp is given, and connOf is the way back.
func (c *conn) forServer() net.Conn {
	if secure, ok := c.Conn.(*tls.Conn); ok {
		return tlsConn{c, secure}
	}
	return c
}

func connOf(served net.Conn) *conn {
	if secure, ok := served.(tlsConn); ok {
		return secure.conn
	}
	return served.(*conn)
}

// followState is fasthttp's ConnState hook. StateClosed comes after Close, when fasthttp has let go.
func followState(served net.Conn, state fasthttp.ConnState) {
	c := connOf(served)
	switch state {
	case fasthttp.StateActive:
		c.betweenRequests = false
	case fasthttp.StateIdle:
		c.betweenRequests = true
		c.startWaiting()
		c.forceHold(c.listener.pool, servedBytes)
	case fasthttp.StateClosed:
		c.betweenRequests = false
		c.forceHold(c.listener.pool, 0)
		if c.parking.Swap(false) {
			go c.park(idleTimeout)
		} else {
			c.end()
		}
	}
}

func (c *conn) startWaiting() { c.waitingSince.Store(c.listener.now()) }

// Read turns fasthttp's idle timeout into a request to be parked.
func (c *conn) Read(p []byte) (int, error) {
	if !c.betweenRequests {
		return c.Conn.Read(p)
	}
	if c.listener.crowded() {
		// The read is still made, as TLS may hold the next request already.
		_ = c.SetReadDeadline(time.Unix(1, 0))
	}
	n, err := c.Conn.Read(p)
	if n == 0 && err != nil && isTimeout(err) {
		c.parking.Store(true)
	}
	return n, err
}

// Close of a lingering connection first takes what the client is still sending. Closing over unread
// bytes resets the connection, and the client would see that instead of its refusal.
func (c *conn) Close() error {
	if c.parking.Load() {
		return nil
	}
	if c.lingering.Swap(false) {
		if secure, ok := c.Conn.(*tls.Conn); ok {
			_ = secure.CloseWrite()
		}
		if c.socket.CloseWrite() == nil && c.SetReadDeadline(time.Now().Add(lingerTimeout)) == nil {
			_, _ = io.CopyN(io.Discard, c.socket, lingerBytes)
		}
	}
	return c.Conn.Close()
}

// park waits for a request, and then for fasthttp to take the connection. It needs a new goroutine,
// whose stack is still small.
func (c *conn) park(timeout time.Duration) {
	if c.awaitRequest(timeout) {
		c.waitingSince.Store(neverShed)
		select {
		case c.listener.readable <- c:
			return
		case <-c.listener.closed:
		}
	}
	_ = c.Conn.Close()
	c.end()
}

// awaitRequest reports whether a byte has come. It leaves the byte in the socket.
func (c *conn) awaitRequest(timeout time.Duration) bool {
	raw, err := c.socket.SyscallConn()
	if err != nil || c.SetReadDeadline(time.Now().Add(timeout)) != nil {
		return false
	}
	var received int
	err = raw.Read(func(fd uintptr) (done bool) {
		var first [1]byte
		var peekErr error
		received, _, peekErr = syscall.Recvfrom(int(fd), first[:], syscall.MSG_PEEK)
		return peekErr != syscall.EAGAIN //nolint:errorlint // it is never wrapped
	})
	return err == nil && received > 0
}

// cutOff ends whatever the connection's owner is waiting for.
func (c *conn) cutOff() {
	_ = c.socket.Close()
	c.cutting.Do(func() { close(c.cut) })
}

func (c *conn) end() {
	c.listener.remove(c)
	close(c.ended)
}

// hold charges the connection's buffers and some further bytes to a pool, until the answer has been
// sent. Whoever keeps a connection busy for long thus uses up their own pool, not the one for all.
func (c *conn) hold(pool *memory.Pool, moreBytes int64) error {
	bytes := servedBytes + moreBytes
	lacking := bytes
	if c.pool.Load() == pool {
		lacking -= c.heldBytes
	}
	if lacking > 0 {
		if !c.listener.take(pool, lacking) {
			return pool.Refusal(bytes)
		}
		defer pool.Return(lacking)
	}
	c.forceHold(pool, bytes)
	return nil
}

// forceHold replaces what the connection holds, whether or not there is room.
func (c *conn) forceHold(pool *memory.Pool, bytes int64) {
	before := c.pool.Load()
	if before == pool && c.heldBytes == bytes {
		return
	}
	pool.Add(bytes)
	before.Return(c.heldBytes)
	if before == c.listener.pool && c.heldBytes > 0 {
		c.listener.signalRoom()
	}
	c.pool.Store(pool)
	c.heldBytes = bytes
}
