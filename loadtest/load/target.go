package load

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/internal/child"
	"github.com/rungdb/rung/internal/env"
)

// RequestTimeout ends a run whose server has stopped answering.
const RequestTimeout = time.Minute

// Protocol speaks to one kind of server. Both are written by hand and do the same: frame each
// answer and check that it is no error. A general client would cost more than the servers do.
type protocol interface {
	Dial(ctx context.Context) (net.Conn, error)
	// encode appends a request.
	encode(dst []byte, o *op) []byte
	// Await reads its answer. errOverloaded means that it was turned away whole.
	await(r *bufio.Reader, o *op) error
	// Scores passes every member on the board, best first.
	scores(ctx context.Context, each func(id string, score int64) error) error
}

var errOverloaded = errors.New("the server is overloaded")

// Target is a board on a server, and the scores that it should hold.
type Target struct {
	Name      string
	Protocol  protocol
	Processes []*child.Process // none unless it was started here
	Dir       string
	Cleanup   func()

	Population
	// FillWith is kindSet, or kindAdd for a board that takes no set.
	FillWith Kind
	// AlwaysIDs gives every event an id, whatever the workload says.
	AlwaysIDs bool
	Model     []atomic.Int64
}

// Close stops what was started for the target.
func (t *Target) Close() {
	if t.Cleanup != nil {
		t.Cleanup()
	}
	for _, p := range t.Processes {
		p.Kill()
	}
	if err := os.RemoveAll(t.Dir); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
}

// Usage is zero where it cannot be measured.
func (t *Target) Usage() (cpu time.Duration, resident int) {
	for _, p := range t.Processes {
		used, held, _ := p.Usage()
		cpu += used
		resident += held
	}
	return cpu, resident
}

// Rest waits for the server's background work, so that it does not run in another's turn.
func (t *Target) Rest(ctx context.Context) {
	const look = 500 * time.Millisecond
	for range 240 {
		before, _ := t.Usage()
		if Sleep(ctx, look) != nil {
			return
		}
		if after, _ := t.Usage(); after-before < look/10*time.Duration(max(len(t.Processes), 1)) &&
			!slices.ContainsFunc(t.Processes, (*child.Process).HasChildren) {
			return
		}
	}
}

// Sleep waits for some time, or returns the error of a context that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	if env.System().Sleep(ctx, d) {
		return nil
	}
	return ctx.Err()
}

type connection struct {
	target *Target
	conn   net.Conn
	reader *bufio.Reader
	out    []byte
}

// connect runs work on each of n connections, all opened before any begins.
func (t *Target) connect(ctx context.Context, n int, work func(context.Context, *connection) error) error {
	group, ctx := errgroup.WithContext(ctx)
	conns := make([]*connection, n)
	for i := range conns {
		conn, err := t.Protocol.Dial(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", t.Name, err)
		}
		defer conn.Close()
		conns[i] = &connection{target: t, conn: conn, reader: bufio.NewReaderSize(conn, 64<<10)}
	}
	for _, c := range conns {
		group.Go(func() error { return work(ctx, c) })
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("%s: %w", t.Name, err)
	}
	return nil
}

// do makes a request, and enters an acknowledged write in the model.
func (c *connection) do(o *op) error {
	t := c.target
	c.out = t.Protocol.encode(c.out[:0], o)
	if err := c.conn.SetDeadline(time.Now().Add(RequestTimeout)); err != nil {
		return err
	}
	if _, err := c.conn.Write(c.out); err != nil {
		return err
	}
	if err := t.Protocol.await(c.reader, o); err != nil {
		return err
	}
	if o.kind == kindSet || o.kind == KindAdd {
		for i, member := range o.members {
			t.Model[member].Add(o.amounts[i])
		}
	}
	return nil
}

// Fill gives every member their first score, and returns the members set a second.
func (t *Target) Fill(ctx context.Context, p Population) (float64, error) {
	return t.FillFrom(ctx, 0, p)
}

// FillFrom leaves the members before the first as they are.
func (t *Target) FillFrom(ctx context.Context, first int, p Population) (float64, error) {
	const batch, connections = 1000, 16
	t.Population = p
	t.Model = append(t.Model[:first], make([]atomic.Int64, p.Size-first)...)
	var next atomic.Int64
	next.Store(int64(first))
	began := time.Now()
	err := t.connect(ctx, connections, func(ctx context.Context, c *connection) error {
		for o := (op{kind: t.FillWith}); ctx.Err() == nil; {
			o.members = o.members[:0]
			o.amounts = o.amounts[:0]
			end := int(next.Add(batch))
			for member := end - batch; member < min(end, p.Size); member++ {
				o.members = append(o.members, member)
				o.amounts = append(o.amounts, p.FirstScore(member))
			}
			if len(o.members) == 0 {
				return nil
			}
			if err := c.do(&o); err != nil {
				return err
			}
		}
		return ctx.Err()
	})
	return float64(p.Size-first) / time.Since(began).Seconds(), err
}

// Check compares the whole board with the model.
func (t *Target) Check(ctx context.Context) error {
	seen := make([]bool, t.Size)
	count := 0
	previous := int64(math.MaxInt64)
	err := t.Protocol.scores(ctx, func(id string, score int64) error {
		member, known := t.number(id)
		switch {
		case !known || seen[member]:
			return fmt.Errorf("member %q was not written, or is there twice", id)
		case score != t.Model[member].Load():
			return fmt.Errorf("member %s has %d, and its acknowledged writes add up to %d", id, score,
				t.Model[member].Load())
		case score > previous:
			return fmt.Errorf("member %s with %d comes after %d", id, score, previous)
		}
		seen[member] = true
		count++
		previous = score
		return nil
	})
	if err == nil && count != t.Size {
		err = fmt.Errorf("it has %d members, want %d", count, t.Size)
	}
	if err != nil {
		return fmt.Errorf("%s: the final scores are wrong: %w", t.Name, err)
	}
	fmt.Printf("%s: all %d final scores are right\n", t.Name, count)
	return nil
}

// Await polls until something holds, and fails if that takes too long.
func Await(ctx context.Context, what string, holds func() bool) error {
	for !holds() {
		if err := Sleep(ctx, 100*time.Millisecond); err != nil {
			return fmt.Errorf("waiting until %s: %w", what, err)
		}
	}
	return nil
}
