package child

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/internal/env"
)

// cutPollInterval is how often a relay that is cut looks whether it still is.
const cutPollInterval = 5 * time.Millisecond

// relay forwards TCP connections with a delay. While it is cut, bytes wait, as they do on a link that drops packets.
type relay struct {
	env         env.Env
	destination string
	delay       time.Duration
	isCut       func() bool
	// forwarded counts the bytes of both directions.
	forwarded *atomic.Int64
}

// packet is the result of one read, with the time at which it is to be passed on.
type packet struct {
	data []byte
	due  time.Time
}

// serve forwards a listener's connections until ctx ends. It returns when all of them are closed.
func (r *relay) serve(ctx context.Context, listener net.Listener) {
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	var connections sync.WaitGroup
	defer connections.Wait()
	for {
		caller, err := listener.Accept()
		if err != nil {
			return
		}
		connections.Go(func() {
			defer caller.Close()
			callee, err := new(net.Dialer).DialContext(ctx, "tcp", r.destination)
			if err == nil {
				r.join(ctx, caller, callee)
			}
		})
	}
}

// join forwards in both directions until either direction ends, and closes both connections.
func (r *relay) join(ctx context.Context, caller, callee net.Conn) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var workers sync.WaitGroup
	forward := func(from, to net.Conn) {
		packets := make(chan packet, 1024)
		workers.Go(func() { r.receive(ctx, from, packets) })
		workers.Go(func() {
			r.deliver(ctx, packets, to)
			stop()
		})
	}
	forward(caller, callee)
	forward(callee, caller)
	<-ctx.Done()
	_ = caller.Close()
	_ = callee.Close()
	workers.Wait()
}

func (r *relay) receive(ctx context.Context, from net.Conn, packets chan<- packet) {
	defer close(packets)
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		select {
		case packets <- packet{data: bytes.Clone(buffer[:n]), due: r.env.Clock.Now().Add(r.delay)}:
		case <-ctx.Done():
			return
		}
	}
}

func (r *relay) deliver(ctx context.Context, packets <-chan packet, to net.Conn) {
	for p := range packets {
		if !r.env.Sleep(ctx, r.env.Clock.Until(p.due)) {
			return
		}
		for r.isCut() {
			if !r.env.Sleep(ctx, cutPollInterval) {
				return
			}
		}
		r.forwarded.Add(int64(len(p.data)))
		if _, err := to.Write(p.data); err != nil {
			return
		}
	}
}
