package api

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A refused client may go on sending for this long, and this much, before it is cut off.
const (
	lingerTimeout = 2 * time.Second
	lingerBytes   = 256 << 20
)

// listener accepts no more while maxConnections are open.
type listener struct {
	*net.TCPListener
	logger *slog.Logger
	open   chan struct{}
	closed chan struct{}
	once   sync.Once
}

func newListener(tcp *net.TCPListener, logger *slog.Logger) *listener {
	return &listener{TCPListener: tcp, logger: logger, open: make(chan struct{}, maxConnections), closed: make(chan struct{})}
}

// Accept fails only once the listener is closed: fasthttp would stop serving for good on any
// error, such as running out of file descriptors for a moment.
func (l *listener) Accept() (net.Conn, error) {
	for {
		select {
		case l.open <- struct{}{}:
		case <-l.closed:
			return nil, io.EOF
		}
		c, err := l.AcceptTCP()
		if err == nil {
			return &conn{TCPConn: c, release: sync.OnceFunc(func() { <-l.open })}, nil
		}
		if <-l.open; errors.Is(err, net.ErrClosed) {
			return nil, io.EOF
		}
		l.logger.Error("cannot accept a connection", "err", err)
		time.Sleep(250 * time.Millisecond)
	}
}

func (l *listener) Close() (err error) {
	l.once.Do(func() {
		close(l.closed)
		err = l.TCPListener.Close()
	})
	return err
}

type conn struct {
	*net.TCPConn
	release   func()
	lingering atomic.Bool
}

// Close of a lingering connection first takes what the client is still sending. Closing over unread
// bytes resets the connection, and the client would see that instead of its refusal.
func (c *conn) Close() error {
	defer c.release()
	if c.lingering.Swap(false) && c.CloseWrite() == nil && c.SetReadDeadline(time.Now().Add(lingerTimeout)) == nil {
		_, _ = io.CopyN(io.Discard, c.TCPConn, lingerBytes)
	}
	return c.TCPConn.Close()
}
