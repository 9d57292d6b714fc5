package cluster

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	grpccredentials "google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

const (
	linkActor   = "link"
	greetMethod = "/rung.Node/Greet"
	feedMethod  = "/rung.Node/Feed"
	// The limit on a gRPC message applies to a batch of calls, and drops them all. The largest call
	// is a request's 8 MiB of events with their names and times.
	callsPerBatch = 64
	maxCallBytes  = 16 << 20
)

// link carries calls between nodes over Proto.Actor's remote. A call is delivered once or not at all.
// Replies are matched here, not by futures, so that a lost connection fails its calls at once.
type link struct {
	system  *actor.ActorSystem
	remote  *remote.Remote
	tls     *tls.Config
	address string
	serve   func(*wire.Call) *wire.Reply
	feed    func(*wire.FeedRequest) *wire.Feed // for other regions

	mu      sync.Mutex
	lastID  uint64
	pending map[uint64]pendingCall
}

type pendingCall struct {
	to    string
	reply chan *wire.Reply // nil is sent if the connection is lost
}

// start must come before any other use of gRPC, as Proto.Actor sets its global logger without a lock.
func (l *link) start(listen journal.Address, logger *slog.Logger, greet func() *wire.Greeting) (err error) {
	// A restarted node receives its predecessor's replies, so its ids must not repeat those.
	l.system, l.lastID, l.pending = actors.NewSystem(logger), uint64(time.Now().UnixNano()), map[uint64]pendingCall{}
	host := strings.TrimSuffix(net.JoinHostPort(listen.Host, ""), ":") // an IPv6 host needs its brackets
	cfg := remote.Configure(host, listen.Port+linkPort, remote.WithAdvertisedHost(l.address),
		remote.WithEndpointWriterBatchSize(callsPerBatch), remote.WithEndpointWriterQueueSize(1024),
		remote.WithDialOptions(l.dialOptions()...), remote.WithServerOptions(l.serverOptions(greet)...))
	cfg.MaxRetryCount = 1 // more would leak connections
	if _, err := l.system.Root.SpawnNamed(actor.PropsFromFunc(l.receive), linkActor); err != nil {
		return err
	}
	l.system.EventStream.Subscribe(func(event any) {
		if ended, ok := event.(*remote.EndpointTerminatedEvent); ok {
			l.failCallsTo(ended.Address)
		}
	})
	defer func() {
		if r := recover(); r != nil { // a busy port
			err = fmt.Errorf("--cluster-listen: %v", r)
		}
	}()
	l.remote = remote.NewRemote(l.system, cfg)
	l.remote.Start()
	return nil
}

func (l *link) dialOptions() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithTransportCredentials(grpccredentials.NewTLS(l.tls)), grpc.WithNoProxy(),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: 2 * time.Second}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 3 * time.Second}),
	}
}

// feedDialOptions suit a long link that may be cut for hours, and should be used again within a second of healing.
func feedDialOptions(secure *tls.Config) []grpc.DialOption {
	retry := backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second}
	return append((&link{tls: secure}).dialOptions(),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: 5 * time.Second}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(4*maxCallBytes)))
}

func (l *link) serverOptions(greet func() *wire.Greeting) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.Creds(grpccredentials.NewTLS(l.tls)), grpc.MaxRecvMsgSize(callsPerBatch * maxCallBytes),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}),
		// remote panics on a message of unknown type, and on its own ListProcesses call.
		grpc.StreamInterceptor(func(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) (err error) {
			defer func() {
				if r := recover(); r != nil {
					err = status.Errorf(codes.Internal, "%v", r)
				}
			}()
			return handle(server, stream)
		}),
		grpc.UnaryInterceptor(func(context.Context, any, *grpc.UnaryServerInfo, grpc.UnaryHandler) (any, error) {
			return nil, status.Error(codes.Unimplemented, "not served")
		}),
		grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
			switch method, _ := grpc.MethodFromServerStream(stream); method {
			case greetMethod:
				return respond(stream, new(wire.Empty), func(*wire.Empty) *wire.Greeting { return greet() })
			case feedMethod:
				return respond(stream, new(wire.FeedRequest), l.feed)
			}
			return status.Error(codes.Unimplemented, "not served")
		}),
	}
}

func respond[Q, A proto.Message](stream grpc.ServerStream, question Q, answer func(Q) A) error {
	if err := stream.RecvMsg(question); err != nil {
		return err
	}
	return stream.SendMsg(answer(question))
}

// stop is not graceful, which would take 10 s with a dead peer. Requests have drained before it.
func (l *link) stop() { l.remote.Shutdown(false) }

// greet uses a connection of its own, as only that can say why it failed.
func (l *link) greet(ctx context.Context, to journal.Address) (*wire.Greeting, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	conn, err := grpc.NewClient("passthrough:///"+to.At(linkPort), l.dialOptions()...)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	greeting := new(wire.Greeting)
	return greeting, conn.Invoke(ctx, greetMethod, new(wire.Empty), greeting)
}

func (l *link) receive(c actor.Context) {
	switch m := c.Message().(type) {
	case *wire.Call:
		// As many as the other nodes have admitted requests.
		go func() {
			reply := l.serve(m)
			reply.Id = m.Id
			l.system.Root.Send(actor.NewPID(m.From, linkActor), reply)
		}()
	case *wire.Reply:
		if call, ok := l.forget(m.Id); ok {
			call.reply <- m
		}
	}
}

func (l *link) forget(id uint64) (pendingCall, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	call, ok := l.pending[id]
	delete(l.pending, id)
	return call, ok
}

func (l *link) failCallsTo(address string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, call := range l.pending {
		if call.to == address {
			call.reply <- nil
			delete(l.pending, id)
		}
	}
}

var errNoReply = problem.New(problem.OutcomeUnknown, "another node did not answer; send a write again with the same id")

// call sends a copy of the message, whose body must not change afterwards.
func (l *link) call(ctx context.Context, to string, call *wire.Call) (*wire.Reply, error) {
	replies := make(chan *wire.Reply, 1)
	l.mu.Lock()
	l.lastID++
	id := l.lastID
	l.pending[id] = pendingCall{to, replies}
	l.mu.Unlock()
	l.system.Root.Send(actor.NewPID(to, linkActor), &wire.Call{Id: id, From: l.address, Slot: call.Slot, Body: call.Body})
	select {
	case reply := <-replies:
		if reply != nil {
			return reply, nil
		}
	case <-ctx.Done():
		l.forget(id)
	}
	return nil, errNoReply
}
