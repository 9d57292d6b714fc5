package routing

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/clock"
	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

// testNode is a node with one shard and no journal. It is its own Replicas.
type testNode struct {
	info      *wire.NodeInfo
	services  transport.Services
	directory *Directory
	router    *Router
	freshener *Freshener

	role     atomic.Int32
	fence    atomic.Uint64
	applied  atomic.Uint64
	confirms atomic.Int32
	// cutOff loses the replies to all calls, and losesConfirms only those to Confirm.
	cutOff, losesConfirms atomic.Bool
}

func (n *testNode) Role(int) wire.Role         { return wire.Role(n.role.Load()) }
func (n *testNode) Applied(int) (uint64, bool) { return n.applied.Load(), true }
func (n *testNode) Committed(int) journal.Position {
	return journal.Position{Sequence: n.applied.Load()}
}
func (n *testNode) Leased(int, time.Time) bool { return false }

func (n *testNode) Copy(slot int) *wire.Copy {
	return &wire.Copy{Role: n.Role(slot), Since: n.fence.Load(), Sequence: n.applied.Load()}
}

func (n *testNode) Confirm(_ context.Context, slot int, _ bool) (journal.Position, error) {
	if n.Role(slot) != wire.Role_ROLE_OWNER {
		return journal.Position{}, unavailable("not the owner")
	}
	n.confirms.Add(1)
	return n.Committed(slot), nil
}

func (n *testNode) Await(_ context.Context, _ int, at journal.Position) error {
	n.applied.Store(at.Sequence)
	return nil
}

func (n *testNode) own(fence, sequence uint64) {
	n.role.Store(int32(wire.Role_ROLE_OWNER))
	n.fence.Store(fence)
	n.applied.Store(sequence)
}

func (n *testNode) serve(ctx context.Context, method string, request, reply proto.Message) error {
	err := n.services.Local().Invoke(ctx, method, request, reply)
	if n.cutOff.Load() || n.losesConfirms.Load() && method == wire.Freshness_Confirm_FullMethodName {
		return transport.ErrNoReply
	}
	return err
}

// withRegion runs a test in simulated time, on three standbys that poll each other.
func withRegion(t *testing.T, test func(t *testing.T, a, b, c *testNode)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		nodes := map[string]*testNode{}
		var listed []*wire.NodeInfo
		for _, name := range []string{"a", "b", "c"} {
			n := &testNode{info: &wire.NodeInfo{Name: name, Address: name + ":1"}}
			n.role.Store(int32(wire.Role_ROLE_STANDBY))
			n.directory = NewDirectory(Config{
				SlotNames: []string{"shard-0", "catalog"},
				Self:      func() *wire.NodeInfo { return n.info },
				Dial:      func(to transport.Address) transport.Conn { return transport.Caller(nodes[to.Host].serve) },
				Replicas:  n, Services: &n.services,
				Clock: clock.Alone(func() clock.Reading { return clock.Reading{Wall: time.Now()} }),
				Env:   env.System(), Logger: slog.New(slog.DiscardHandler),
			})
			n.router = NewRouter(n.directory)
			n.freshener = NewFreshener(n.router)
			nodes[name] = n
			listed = append(listed, n.info)
		}
		for _, n := range nodes {
			n.directory.Track(ctx, listed)
			defer n.directory.Wait()
			defer n.freshener.Stop()
		}
		defer stop()
		test(t, nodes["a"], nodes["b"], nodes["c"])
	})
}

func TestACallWaitsForAnOwnerAndGoesToTheLatest(t *testing.T) {
	withRegion(t, func(t *testing.T, a, b, c *testNode) {
		began := time.Now()
		_, err := a.router.OwnerPosition(t.Context(), 0, false)
		if waited := time.Since(began); !problem.Reroutable(err) || waited < OwnerTimeout {
			t.Errorf("without an owner the call gives %v after %v", err, waited)
		}
		b.own(1, 10)
		c.own(2, 20)
		time.Sleep(2 * pollEvery)
		if at, err := a.router.OwnerPosition(t.Context(), 0, false); err != nil || at.Sequence != 20 {
			t.Errorf("with two owners the call gives %v, %v", at, err)
		}
	})
}

func TestACallThatMayHaveBeenCarriedOutIsNotRepeated(t *testing.T) {
	withRegion(t, func(t *testing.T, a, b, _ *testNode) {
		b.own(1, 10)
		b.losesConfirms.Store(true)
		_, err := a.router.OwnerPosition(t.Context(), 0, false)
		if !errors.Is(err, transport.ErrNoReply) || b.confirms.Load() != 1 {
			t.Errorf("the call gives %v, and was carried out %d times", err, b.confirms.Load())
		}
	})
}

func TestAReadWaitsForAcknowledgedWritesOrSaysThatItIsStale(t *testing.T) {
	withRegion(t, func(t *testing.T, a, b, _ *testNode) {
		shard := []int{0}
		b.own(1, 10)
		expect := func(what string, applied uint64, stale bool) {
			t.Helper()
			time.Sleep(time.Millisecond) // Confirmations are ordered by time, and simulated time stands still.
			freshness, err := a.freshener.Freshen(shard, nil, false)
			if err != nil || freshness.Stale != stale || a.applied.Load() != applied {
				t.Errorf("%s: the read is %+v at sequence %d, %v", what, freshness, a.applied.Load(), err)
			}
		}
		expect("the first read", 10, false)
		b.applied.Store(11)
		expect("a read just after another node's write", 10, false)
		a.freshener.Acknowledge(0, 11)
		expect("a read after this node's write", 11, false)

		b.cutOff.Store(true)
		time.Sleep(FreshFor)
		expect("a read without the owner", 11, true)
		if _, err := a.freshener.Freshen(shard, nil, true); !problem.Reroutable(err) {
			t.Errorf("a strong read without the owner gives %v", err)
		}
	})
}
