package connection

import (
	"crypto/tls"
	"errors"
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

// A refused client may go on sending for this long, and this much, before it is disconnected.
const (
	lingerTimeout = 2 * time.Second
	lingerBytes   = 256 << 20
)

// These values of Conn.waitingSince are not times.
const (
	// neverShed marks a connection that waits for the node, or that is left to its timeouts.
	neverShed = 0
	// shedLast marks a watcher that keeps up.
	shedLast = math.MaxInt64
)

// Conn is a client's connection. It is in turn served by fasthttp, and parked while it is idle. Parking is needed
// because fasthttp keeps its buffers for as long as it has a connection, even with ReduceMemoryUsage if bodies are
// streamed.
//
// One goroutine at a time owns a Conn. Others use only its atomic fields and its socket.
type Conn struct {
	net.Conn // the socket, or TLS on top of it
	socket   *net.TCPConn
	listener *Listener
	// disconnected is closed when the node drops the connection, and released once its memory has been returned.
	disconnected, released chan struct{}
	disconnectOnce         sync.Once

	// heldBytes of pool pay for fasthttp's buffers, and for a large answer that is being sent.
	pool      atomic.Pointer[memory.Pool]
	heldBytes int64

	// waitingSince is when, by Listener.now, the node began to wait for the client.
	waitingSince    atomic.Int64
	betweenRequests bool
	parkOnClose     atomic.Bool
	lingerOnClose   atomic.Bool
}

// tlsConn has the methods by which fasthttp knows that the scheme is https.
type tlsConn struct {
	*Conn
	secure *tls.Conn
}

func (c tlsConn) Handshake() error                     { return c.secure.Handshake() }
func (c tlsConn) ConnectionState() tls.ConnectionState { return c.secure.ConnectionState() }

// forServer returns the connection in the form that fasthttp is given.
func (c *Conn) forServer() net.Conn {
	if secure, ok := c.Conn.(*tls.Conn); ok {
		return tlsConn{c, secure}
	}
	return c
}

// Of returns the Conn behind a connection that came from Listener.Accept.
func Of(accepted net.Conn) *Conn {
	if secure, ok := accepted.(tlsConn); ok {
		return secure.Conn
	}
	return accepted.(*Conn)
}

// TrackState must be the server's ConnState hook. StateClosed comes after Close, when fasthttp has let go.
func TrackState(accepted net.Conn, state fasthttp.ConnState) {
	c := Of(accepted)
	switch state {
	case fasthttp.StateActive:
		c.betweenRequests = false
	case fasthttp.StateIdle:
		c.betweenRequests = true
		c.MarkWaiting()
		c.setHeld(c.listener.pool, servedBytes)
	case fasthttp.StateClosed:
		c.betweenRequests = false
		c.setHeld(c.listener.pool, 0)
		if c.parkOnClose.Swap(false) {
			c.listener.startParking(c, idleTimeout)
		} else {
			c.release()
		}
	}
}

// MarkWaiting says that the node waits for the client from now on. If that lasts, the connection may be shed.
func (c *Conn) MarkWaiting() { c.waitingSince.Store(c.listener.now()) }

// MarkBusy keeps the connection from being shed.
func (c *Conn) MarkBusy() { c.waitingSince.Store(neverShed) }

// MarkShedLast lets the connection be shed only when stored scores need the memory that its pool has borrowed.
func (c *Conn) MarkShedLast() { c.waitingSince.Store(shedLast) }

// Linger makes Close first take what the client is still sending. Closing over unread bytes resets the
// connection, and the client would see the reset instead of its refusal.
func (c *Conn) Linger() { c.lingerOnClose.Store(true) }

// Disconnected is closed when the node has dropped the connection.
func (c *Conn) Disconnected() <-chan struct{} { return c.disconnected }

// SetReadTimeout sets the read deadline to some time from now.
func (c *Conn) SetReadTimeout(d time.Duration) error {
	return c.SetReadDeadline(c.listener.cfg.Env.Clock.Now().Add(d))
}

// SetWriteTimeout sets the write deadline to some time from now.
func (c *Conn) SetWriteTimeout(d time.Duration) error {
	return c.SetWriteDeadline(c.listener.cfg.Env.Clock.Now().Add(d))
}

// Read turns fasthttp's idle timeout into a request to be parked.
func (c *Conn) Read(p []byte) (int, error) {
	if !c.betweenRequests {
		return c.Conn.Read(p)
	}
	if c.listener.crowded() {
		// The read is still made, as TLS may hold the next request already.
		_ = c.SetReadDeadline(time.Unix(1, 0))
	}
	n, err := c.Conn.Read(p)
	if n == 0 && err != nil && IsTimeout(err) {
		c.parkOnClose.Store(true)
	}
	return n, err
}

// IsTimeout reports whether a read or write failed because of its deadline.
func IsTimeout(err error) bool {
	var failure interface{ Timeout() bool }
	return errors.As(err, &failure) && failure.Timeout()
}

// Close leaves a connection open if it is about to be parked.
func (c *Conn) Close() error {
	if c.parkOnClose.Load() {
		return nil
	}
	if c.lingerOnClose.Swap(false) {
		if secure, ok := c.Conn.(*tls.Conn); ok {
			_ = secure.CloseWrite()
		}
		if c.socket.CloseWrite() == nil && c.SetReadTimeout(lingerTimeout) == nil {
			_, _ = io.CopyN(io.Discard, c.socket, lingerBytes)
		}
	}
	return c.Conn.Close()
}

// park waits for a request, and then for fasthttp to take the connection.
func (c *Conn) park(timeout time.Duration) {
	if c.awaitRequest(timeout) {
		c.MarkBusy()
		select {
		case c.listener.readable <- c:
			return
		case <-c.listener.closed:
		}
	}
	_ = c.Conn.Close()
	c.release()
}

// awaitRequest reports whether a byte has come. It leaves the byte in the socket.
func (c *Conn) awaitRequest(timeout time.Duration) bool {
	raw, err := c.socket.SyscallConn()
	if err != nil || c.SetReadTimeout(timeout) != nil {
		return false
	}
	var received int
	err = raw.Read(func(fd uintptr) (done bool) {
		var first [1]byte
		var peekErr error
		received, _, peekErr = syscall.Recvfrom(int(fd), first[:], syscall.MSG_PEEK)
		return peekErr != syscall.EAGAIN
	})
	return err == nil && received > 0
}

// disconnect ends whatever the connection's owner is waiting for. Any goroutine may call it.
func (c *Conn) disconnect() {
	_ = c.socket.Close()
	c.disconnectOnce.Do(func() { close(c.disconnected) })
}

// release is the last thing that happens to a connection.
func (c *Conn) release() {
	c.listener.remove(c)
	close(c.released)
}

// Hold charges the connection's buffers and some extra bytes to a pool, until the answer has been sent. Whoever
// keeps a connection busy for long thus uses up their own pool, and not the one that all connections share.
func (c *Conn) Hold(pool *memory.Pool, extraBytes int64) error {
	bytes := servedBytes + extraBytes
	lacking := bytes
	if c.pool.Load() == pool {
		lacking -= c.heldBytes
	}
	if lacking > 0 {
		if !c.listener.Take(pool, lacking) {
			return pool.Refusal(bytes)
		}
		defer pool.Return(lacking)
	}
	c.setHeld(pool, bytes)
	return nil
}

// ForceHold is Hold whether or not there is room.
func (c *Conn) ForceHold(pool *memory.Pool, extraBytes int64) {
	c.setHeld(pool, servedBytes+extraBytes)
}

// setHeld replaces what the connection holds.
func (c *Conn) setHeld(pool *memory.Pool, bytes int64) {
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
