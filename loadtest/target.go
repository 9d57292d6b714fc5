package main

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
	"github.com/rungdb/rung/internal/wait"
)

// requestTimeout ends a run whose server has stopped answering.
const requestTimeout = time.Minute

// protocol speaks to one kind of server. Both are written by hand and do the same: frame each
// answer and check that it is no error. A general client would cost more than the servers do.
type protocol interface {
	dial(ctx context.Context) (net.Conn, error)
	// encode appends a request.
	encode(dst []byte, o *op) []byte
	// await reads its answer. errOverloaded means that it was turned away whole.
	await(r *bufio.Reader, o *op) error
	// scores passes every member on the board, best first.
	scores(ctx context.Context, each func(id string, score int64) error) error
}

var errOverloaded = errors.New("the server is overloaded")

// target is a board on a server, and the scores that it should hold.
type target struct {
	name      string
	protocol  protocol
	processes []*child.Process // none unless it was started here
	dir       string
	cleanup   func()

	population
	// fillWith is kindSet, or kindAdd for a board that takes no set.
	fillWith kind
	model    []atomic.Int64
}

func (t *target) close() {
	if t.cleanup != nil {
		t.cleanup()
	}
	for _, p := range t.processes {
		p.Kill()
	}
	if err := os.RemoveAll(t.dir); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
}

// usage is zero where it cannot be measured.
func (t *target) usage() (cpu time.Duration, resident int) {
	for _, p := range t.processes {
		used, held, _ := p.Usage()
		cpu = cpu + used
		resident = resident + held
	}
	return cpu, resident
}

// rest waits for the server's background work, so that it does not run in another's turn.
func (t *target) rest(ctx context.Context) {
	const look = 500 * time.Millisecond
	for range 240 {
		before, _ := t.usage()
		if sleep(ctx, look) != nil {
			return
		}
		if after, _ := t.usage(); after-before < look/10*time.Duration(max(len(t.processes), 1)) &&
			!slices.ContainsFunc(t.processes, (*child.Process).HasChildren) {
			return
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	if wait.Pause(ctx, d) {
		return nil
	}
	return ctx.Err()
}

type connection struct {
	target *target
	conn   net.Conn
	reader *bufio.Reader
	out    []byte
}

// connect runs work on each of n connections, all opened before any begins.
func (t *target) connect(ctx context.Context, n int, work func(context.Context, *connection) error) error {
	group, ctx := errgroup.WithContext(ctx)
	conns := make([]*connection, n)
	for i := range conns {
		conn, err := t.protocol.dial(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", t.name, err)
		}
		defer conn.Close()
		conns[i] = &connection{target: t, conn: conn, reader: bufio.NewReaderSize(conn, 64<<10)}
	}
	for _, c := range conns {
		group.Go(func() error { return work(ctx, c) })
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("%s: %w", t.name, err)
	}
	return nil
}

// do makes a request, and enters an acknowledged write in the model.
func (c *connection) do(o *op) error {
	t := c.target
	c.out = t.protocol.encode(c.out[:0], o)
	if err := c.conn.SetDeadline(time.Now().Add(requestTimeout)); err != nil {
		return err
	}
	if _, err := c.conn.Write(c.out); err != nil {
		return err
	}
	if err := t.protocol.await(c.reader, o); err != nil {
		return err
	}
	if o.kind == kindSet || o.kind == kindAdd {
		for i, member := range o.members {
			t.model[member].Add(o.amounts[i])
		}
	}
	return nil
}

// fill gives every member their first score, and returns the members set a second.
func (t *target) fill(ctx context.Context, p population) (float64, error) {
	return t.fillFrom(ctx, 0, p)
}

// fillFrom leaves the members before the first as they are.
func (t *target) fillFrom(ctx context.Context, first int, p population) (float64, error) {
	const batch, connections = 1000, 16
	t.population = p
	t.model = append(t.model[:first], make([]atomic.Int64, p.size-first)...)
	var next atomic.Int64
	next.Store(int64(first))
	began := time.Now()
	err := t.connect(ctx, connections, func(ctx context.Context, c *connection) error {
		for o := (op{kind: t.fillWith}); ctx.Err() == nil; {
			o.members = o.members[:0]
			o.amounts = o.amounts[:0]
			end := int(next.Add(batch))
			for member := end - batch; member < min(end, p.size); member++ {
				o.members = append(o.members, member)
				o.amounts = append(o.amounts, p.firstScore(member))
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
	return float64(p.size-first) / time.Since(began).Seconds(), err
}

// check compares the whole board with the model.
func (t *target) check(ctx context.Context) error {
	seen := make([]bool, t.size)
	count := 0
	previous := int64(math.MaxInt64)
	err := t.protocol.scores(ctx, func(id string, score int64) error {
		member, known := t.number(id)
		switch {
		case !known || seen[member]:
			return fmt.Errorf("member %q was not written, or is there twice", id)
		case score != t.model[member].Load():
			return fmt.Errorf(
				"member %s has %d, and its acknowledged writes add up to %d",
				id,
				score,
				t.model[member].Load(),
			)
		case score > previous:
			return fmt.Errorf("member %s with %d comes after %d", id, score, previous)
		}
		seen[member] = true
		count = count + 1
		previous = score
		return nil
	})
	if err == nil && count != t.size {
		err = fmt.Errorf("it has %d members, want %d", count, t.size)
	}
	if err != nil {
		return fmt.Errorf("%s: the final scores are wrong: %w", t.name, err)
	}
	fmt.Printf("%s: all %d final scores are right\n", t.name, count)
	return nil
}
