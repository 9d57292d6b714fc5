package child

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/internal/wait"
)

// relay forwards TCP connections on loopback, late. While it is cut, bytes wait, as on a link that drops packets.
type relay struct {
	listener *net.TCPListener
	to       string
	delay    time.Duration
	isCut    func() bool
	bytes    *atomic.Int64
}

func (r *relay) serve(ctx context.Context) {
	defer context.AfterFunc(ctx, func() { _ = r.listener.Close() })()
	for {
		in, err := r.listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer in.Close()
			out, err := net.Dial("tcp", r.to)
			if err != nil {
				return
			}
			defer out.Close()
			ctx, stop := context.WithCancel(ctx)
			go r.carry(ctx, stop, in, out)
			go r.carry(ctx, stop, out, in)
			<-ctx.Done()
		}()
	}
}

func (r *relay) carry(ctx context.Context, stop func(), from, to net.Conn) {
	defer stop()
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 1024)
	go func() {
		defer close(packets)
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			select {
			case packets <- packet{append([]byte(nil), buffer[:n]...), time.Now().Add(r.delay)}:
			case <-ctx.Done():
				return
			}
		}
	}()
	for p := range packets {
		for pause := time.Until(p.due); pause > 0 || r.isCut(); pause = 0 {
			if !wait.Pause(ctx, max(pause, 5*time.Millisecond)) {
				return
			}
		}
		r.bytes.Add(int64(len(p.data)))
		if _, err := to.Write(p.data); err != nil {
			return
		}
	}
}
