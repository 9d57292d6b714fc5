package watch

import (
	"errors"
	"io"
	"net"
	"time"

	"github.com/rungdb/rung/api/connection"
)

// keepAliveEvery is how often a quiet stream sends a comment. That also finds the watchers that have gone.
const keepAliveEvery = 10 * time.Second

// Conn is what a Stream needs of a connection.Conn.
type Conn interface {
	MarkWaiting()
	MarkShedLast()
	SetWriteTimeout(d time.Duration) error
	Disconnected() <-chan struct{}
}

// Stream is one watcher's body. fasthttp writes it out, and closes it, after the handler has returned.
type Stream struct {
	hub   *Hub
	topic *topic
	conn  Conn
}

// SupportsBodyWriteTo has fasthttp call WriteTo, which needs no copy of a version, instead of Read.
func (s *Stream) SupportsBodyWriteTo() bool { return true }

// Read is never called.
func (s *Stream) Read([]byte) (int, error) { return 0, errors.ErrUnsupported }

// WriteTo sends events until the watch ends. It returns no count, as fasthttp has no use for one.
func (s *Stream) WriteTo(to io.Writer) (int64, error) {
	for {
		current := s.topic.latest.acquire()
		// These are copied so that the text can be collected while the watcher waits.
		outdated := current.outdated
		last := current.last
		err := s.send(to, current.text)
		current.release()
		if err != nil || last {
			return 0, err
		}
		more, err := s.awaitNext(to, outdated)
		if !more {
			return 0, err
		}
	}
}

// awaitNext reports whether there is a later version to send.
func (s *Stream) awaitNext(to io.Writer, outdated <-chan struct{}) (bool, error) {
	s.topic.upToDate.Add(1)
	defer s.topic.upToDate.Add(-1)
	for {
		select {
		case <-outdated:
			return true, nil
		case <-s.hub.running.Done():
			return false, s.conn.SetWriteTimeout(time.Second)
		case <-s.conn.Disconnected():
			return false, net.ErrClosed
		case <-s.hub.env.Clock.After(keepAliveEvery):
			if err := s.send(to, []byte(":\n\n")); err != nil {
				return false, err
			}
		}
	}
}

func (s *Stream) send(to io.Writer, text []byte) error {
	s.conn.MarkWaiting()
	defer s.conn.MarkShedLast()
	if err := s.conn.SetWriteTimeout(connection.SendTimeout); err != nil {
		return err
	}
	_, err := to.Write(text)
	return err
}

// Close ends the watch.
func (s *Stream) Close() error {
	s.hub.leave(s.topic)
	return nil
}
