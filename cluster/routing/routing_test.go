package routing

import (
	"context"
	"errors"
	"log/slog"
	"slices"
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
	"github.com/rungdb/rung/journal/entry"
)

// testNode is a node with one shard. It is its own Replicas and Journal.
type testNode struct {
	wire.UnimplementedRestoresServer
	info      *wire.NodeInfo
	services  transport.Services
	directory *Directory
	router    *Router
	freshener *Freshener

	role      atomic.Int32
	fence     atomic.Uint64
	applied   atomic.Uint64
	committed atomic.Uint64
	calls     atomic.Int32
	// cutOff loses the replies to all calls, and losesReplies only those to Restore.
	cutOff, losesReplies atomic.Bool
}

func (n *testNode) Role(int) wire.Role { return wire.Role(n.role.Load()) }
func (n *testNode) Applied(int) uint64 { return n.applied.Load() }

func (n *testNode) Copy(slot int) *wire.Copy {
	return &wire.Copy{Role: n.Role(slot), Since: n.fence.Load(), Sequence: n.applied.Load()}
}

// Restore stands for any call that only the owner can serve.
func (n *testNode) Restore(context.Context, *wire.RestoreRequest) (*wire.Position, error) {
	if n.Role(0) != wire.Role_ROLE_OWNER {
		return nil, unavailable("not the owner")
	}
	n.calls.Add(1)
	return &wire.Position{Sequence: n.applied.Load()}, nil
}

func (n *testNode) callOwner(ctx context.Context) (uint64, error) {
	at, err := wire.NewRestoresClient(n.router.Owner(0)).Restore(ctx, new(wire.RestoreRequest))
	return at.GetSequence(), err
}

func (n *testNode) Head(int) entry.Head {
	return entry.Head{Position: entry.Position{Sequence: n.committed.Load()}}
}

func (n *testNode) Confirm(ctx context.Context) error {
	if n.cutOff.Load() {
		<-ctx.Done()
	}
	return ctx.Err()
}

func (n *testNode) Await(_ context.Context, _ int, sequence uint64) error {
	n.applied.Store(sequence)
	return nil
}

func (n *testNode) own(fence, sequence uint64) {
	n.role.Store(int32(wire.Role_ROLE_OWNER))
	n.fence.Store(fence)
	n.applied.Store(sequence)
}

func (n *testNode) serve(ctx context.Context, method string, request, reply proto.Message) error {
	err := n.services.Local().Invoke(ctx, method, request, reply)
	if n.cutOff.Load() || n.losesReplies.Load() && method == wire.Restores_Restore_FullMethodName {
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
				Abandon:   func(transport.Address) {},
				Replicas:  n, Journal: n, Services: &n.services,
				Clock: clock.Alone(func() clock.Reading { return clock.Reading{Wall: time.Now()} }),
				Env:   env.System(), Logger: slog.New(slog.DiscardHandler),
			})
			n.router = NewRouter(n.directory)
			n.freshener = NewFreshener(n.router)
			wire.RegisterRestoresServer(&n.services, n)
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
		_, err := a.callOwner(t.Context())
		if waited := time.Since(began); !problem.Reroutable(err) || waited < OwnerTimeout {
			t.Errorf("without an owner the call gives %v after %v", err, waited)
		}
		b.own(1, 10)
		c.own(2, 20)
		time.Sleep(2 * pollEvery)
		if at, err := a.callOwner(t.Context()); err != nil || at != 20 {
			t.Errorf("with two owners the call gives %v, %v", at, err)
		}
	})
}

func TestACallThatMayHaveBeenCarriedOutIsNotRepeated(t *testing.T) {
	withRegion(t, func(t *testing.T, a, b, _ *testNode) {
		b.own(1, 10)
		b.losesReplies.Store(true)
		_, err := a.callOwner(t.Context())
		if !errors.Is(err, transport.ErrNoReply) || b.calls.Load() != 1 {
			t.Errorf("the call gives %v, and was carried out %d times", err, b.calls.Load())
		}
	})
}

func TestAReadWaitsForAcknowledgedWritesOrSaysThatItIsStale(t *testing.T) {
	withRegion(t, func(t *testing.T, a, _, _ *testNode) {
		shard := []int{0}
		a.committed.Store(10)
		expect := func(what string, applied uint64, stale bool) {
			t.Helper()
			time.Sleep(time.Millisecond) // Confirmations are ordered by time, and simulated time stands still.
			freshness, err := a.freshener.Freshen(shard, nil, false)
			if err != nil || freshness.Stale != stale || a.applied.Load() != applied {
				t.Errorf("%s: the read is %+v at sequence %d, %v", what, freshness, a.applied.Load(), err)
			}
		}
		expect("the first read", 10, false)
		a.committed.Store(11)
		expect("a read just after another node's write", 10, false)
		a.freshener.Acknowledge(0, 11)
		expect("a read after this node's write", 11, false)

		a.cutOff.Store(true)
		time.Sleep(FreshFor)
		expect("a read without a leader", 11, true)
		if _, err := a.freshener.Freshen(shard, nil, true); !problem.Reroutable(err) {
			t.Errorf("a strong read without a leader gives %v", err)
		}
	})
}

func TestANodeThatAnswersNothingIsLeftOutOfThePlan(t *testing.T) {
	withRegion(t, func(t *testing.T, a, b, c *testNode) {
		listed := []*wire.NodeInfo{a.info, b.info, c.info}
		b.cutOff.Store(true)
		time.Sleep(time.Second)
		if live := a.directory.WithoutSilent(listed); len(live) != 2 || slices.Contains(live, b.info) {
			t.Errorf("while b is silent, the live nodes are %v", live)
		}
		b.cutOff.Store(false)
		time.Sleep(pollEvery)
		if live := a.directory.WithoutSilent(listed); len(live) != 3 {
			t.Errorf("once b answers, the live nodes are %v", live)
		}
	})
}
