package routing

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/retry"
	"github.com/rungdb/rung/journal"
)

// OwnerTimeout is how long a call waits for a slot that is moving or has no owner.
const OwnerTimeout = 3 * time.Second

// Router takes calls to the slots' owners.
type Router struct{ directory *Directory }

// NewRouter returns a router that goes by a directory.
func NewRouter(directory *Directory) *Router { return &Router{directory} }

// Owner returns a connection to whichever node owns a slot at the time of a call. A call waits for an
// owner for OwnerTimeout. Unless its context has a deadline, the owner then has transport.CallTimeout.
func (r *Router) Owner(slot int) transport.Conn { return r.ownerWithin(slot, OwnerTimeout) }

func (r *Router) ownerWithin(slot int, timeout time.Duration) transport.Conn {
	return transport.Caller(func(ctx context.Context, method string, request, reply proto.Message) error {
		if _, hasDeadline := ctx.Deadline(); !hasDeadline {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, timeout+transport.CallTimeout)
			defer cancel()
		}
		return r.RetryWhileUnavailable(ctx, timeout, func() error {
			owner, _ := r.directory.OwnerOf(slot)
			if owner == nil {
				return r.directory.NoOwner(slot)
			}
			return owner.Conn().Invoke(ctx, method, request, reply)
		})
	})
}

// JournalNode returns a connection to whichever node has a place in --join, counted from 1, at the time of a call.
func (r *Router) JournalNode(seat int) transport.Conn {
	return transport.Caller(func(ctx context.Context, method string, request, reply proto.Message) error {
		for _, node := range r.directory.Nodes() {
			if int(node.Info().Seat) == seat && node.Answers() {
				return node.Conn().Invoke(ctx, method, request, reply)
			}
		}
		return unavailable("journal node %d does not answer", seat)
	})
}

// End returns a position of a slot's journal that covers every write acknowledged before the call.
func (r *Router) End(ctx context.Context, slot int) (journal.Position, error) {
	log := r.directory.cfg.Journal
	ctx, cancel := context.WithTimeout(ctx, StrongTimeout)
	defer cancel()
	if !r.directory.Alone() && log.Confirm(ctx) != nil {
		return journal.Position{}, errNoLeader
	}
	return log.Head(slot).Position, nil
}

// RetryWhileUnavailable repeats an attempt that was surely not carried out, until a timeout. A region of one
// node tries once, as nobody else could take over.
func (r *Router) RetryWhileUnavailable(ctx context.Context, timeout time.Duration, attempt func() error) error {
	if r.directory.Alone() {
		return attempt()
	}
	env := r.directory.cfg.Env
	began := env.Clock.Now()
	delays := retry.Doubling(5*time.Millisecond, 100*time.Millisecond)
	for {
		err := attempt()
		if !problem.Reroutable(err) || env.Clock.Since(began) > timeout {
			return err
		}
		r.directory.Refresh()
		if !env.Sleep(ctx, delays.NextBackOff()) {
			return err
		}
	}
}

// CallEach makes a call to several nodes at once, and returns their replies and errors in order.
func CallEach[Reply proto.Message](nodes []Node, call func(transport.Conn) (Reply, error)) ([]Reply, []error) {
	replies := make([]Reply, len(nodes))
	errs := make([]error, len(nodes))
	var calls sync.WaitGroup
	for i, node := range nodes {
		calls.Go(func() { replies[i], errs[i] = call(node.Conn()) })
	}
	calls.Wait()
	return replies, errs
}
