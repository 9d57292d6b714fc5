package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/actorsystem"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/tasks"
	"github.com/rungdb/rung/internal/wire"
)

const (
	// CallTimeout is longer than an owner takes to give up on an append. It applies to a call without a deadline.
	CallTimeout = 8 * time.Second

	linkActor = "link"
	// gRPC's limit on a message applies to a whole batch of calls, and drops them all. The largest call
	// is a request's 8 MiB of events with their names and times.
	callsPerBatch = 64
	maxCallBytes  = 16 << 20
)

// ErrNoReply means that a call may or may not have been carried out.
var ErrNoReply = problem.New(problem.OutcomeUnknown, "another node did not answer; send a write again with the same id")

// LinkConfig is what a Link needs.
type LinkConfig struct {
	// Name is this node's, for its refusals.
	Name     string
	Location Location
	TLS      *tls.Config
	Services *Services
	// Greeting describes this node to whoever asks, from the moment that the link starts.
	Greeting func() *wire.Greeting
	Env      env.Env
	Logger   *slog.Logger
}

// Link is a node's end of the calls between nodes. It matches replies to calls itself, and not by
// Proto.Actor's futures, so that a lost connection fails its calls at once.
type Link struct {
	cfg     LinkConfig
	address string // at which other links reach it
	system  *actor.ActorSystem
	remote  *remote.Remote

	serving  atomic.Bool
	handlers *tasks.Group
	feed     FeedServer // set before serving is

	mu      sync.Mutex
	lastID  uint64
	pending map[uint64]pendingCall
}

type pendingCall struct {
	to       string
	response chan *wire.Response // gets nil if the connection is lost
}

// NewLink returns a link that has yet to be started.
func NewLink(cfg LinkConfig) *Link {
	return &Link{
		cfg:      cfg,
		address:  cfg.Location.Advertised.At(LinkPort),
		handlers: tasks.NewGroup(),
		// A restarted node receives its predecessor's replies, so its ids must not repeat those.
		lastID:  cfg.Env.Rand.Uint64(),
		pending: map[uint64]pendingCall{},
	}
}

// Start takes the link's port. Until Serve, the link answers only greetings. Start must come before
// any other use of gRPC, as Proto.Actor sets gRPC's global logger without a lock.
func (l *Link) Start() (err error) {
	listen := l.cfg.Location.Listen
	host := strings.TrimSuffix(net.JoinHostPort(listen.Host, ""), ":") // An IPv6 host needs its brackets.
	cfg := remote.Configure(host, listen.Port+LinkPort,
		remote.WithAdvertisedHost(l.address),
		remote.WithEndpointWriterBatchSize(callsPerBatch),
		remote.WithEndpointWriterQueueSize(1024),
		remote.WithDialOptions(dialOptions(l.cfg.TLS)...),
		remote.WithServerOptions(l.serverOptions()...))
	cfg.MaxRetryCount = 1 // More would leak connections.

	l.system = actorsystem.New(l.cfg.Logger)
	if _, err := l.system.Root.SpawnNamed(actor.PropsFromFunc(l.receive), linkActor); err != nil {
		return err
	}
	l.system.EventStream.Subscribe(func(event any) {
		if ended, ok := event.(*remote.EndpointTerminatedEvent); ok {
			l.failCallsTo(ended.Address)
		}
	})
	defer func() {
		if cause := recover(); cause != nil { // Proto.Actor panics on a busy port.
			err = fmt.Errorf("--cluster-listen: %v", cause)
		}
	}()
	l.remote = remote.NewRemote(l.system, cfg)
	l.remote.Start()
	return nil
}

// Serve lets other nodes' calls through to the services, which must all be registered by then.
func (l *Link) Serve() { l.serving.Store(true) }

// Drain refuses further calls from other nodes, and returns when those under way have ended.
// This node can still make calls.
func (l *Link) Drain() { l.handlers.Stop() }

// Stop closes the link's connections. It does not wait for the other ends, which would take 10 s with a dead one.
func (l *Link) Stop() {
	l.Drain()
	l.remote.Shutdown(false)
}

// To returns the connection to another node of the region.
func (l *Link) To(node Address) Conn {
	to := node.At(LinkPort)
	return Caller(func(ctx context.Context, method string, request, reply proto.Message) error {
		body, err := proto.Marshal(request)
		if err != nil {
			return err
		}
		response := l.exchange(ctx, to, &wire.Request{From: l.address, Method: method, Body: body})
		switch {
		case response == nil:
			return ErrNoReply
		case response.Refusal != nil:
			return response.Refusal.Err()
		}
		return proto.Unmarshal(response.Body, reply)
	})
}

// exchange returns nil if no response comes.
func (l *Link) exchange(ctx context.Context, to string, request *wire.Request) *wire.Response {
	request.Timeout = int64(CallTimeout)
	if deadline, ok := ctx.Deadline(); ok {
		request.Timeout = int64(l.cfg.Env.Clock.Until(deadline))
	}
	response := make(chan *wire.Response, 1)
	l.mu.Lock()
	l.lastID++
	request.Id = l.lastID
	l.pending[request.Id] = pendingCall{to, response}
	l.mu.Unlock()

	l.system.Root.Send(actor.NewPID(to, linkActor), request)
	select {
	case r := <-response:
		return r
	case <-ctx.Done():
		l.takePending(request.Id)
		return nil
	}
}

func (l *Link) takePending(id uint64) (pendingCall, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	call, ok := l.pending[id]
	delete(l.pending, id)
	return call, ok
}

// Abandon ends the calls to a node with ErrNoReply, so that they do not wait for one that is frozen.
func (l *Link) Abandon(node Address) { l.failCallsTo(node.At(LinkPort)) }

func (l *Link) failCallsTo(address string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, call := range l.pending {
		if call.to == address {
			call.response <- nil
			delete(l.pending, id)
		}
	}
}

func (l *Link) receive(c actor.Context) {
	switch message := c.Message().(type) {
	case *wire.Request:
		// The handlers are as many as the other nodes have admitted requests.
		err := l.startHandler(func(ctx context.Context) {
			body, err := l.handle(ctx, message)
			l.respond(message, body, err)
		})
		if err != nil {
			l.respond(message, nil, err)
		}
	case *wire.Response:
		if call, ok := l.takePending(message.Id); ok {
			call.response <- message
		}
	}
}

// startHandler runs a handler that Drain waits for, or says why the node serves no calls.
func (l *Link) startHandler(handle func(ctx context.Context)) error {
	if !l.serving.Load() {
		return problem.New(problem.Unavailable, "node %s is starting", l.cfg.Name)
	}
	if !l.handlers.Go(handle) {
		return problem.New(problem.Unavailable, "node %s is stopping", l.cfg.Name)
	}
	return nil
}

func (l *Link) handle(ctx context.Context, request *wire.Request) (_ []byte, err error) {
	defer l.recoverInto(&err)
	ctx, cancel := context.WithTimeout(ctx, time.Duration(request.Timeout))
	defer cancel()
	reply, err := l.cfg.Services.serve(ctx, request.Method, func(to proto.Message) error {
		return proto.Unmarshal(request.Body, to)
	})
	if err != nil {
		return nil, err
	}
	return proto.Marshal(reply)
}

// recoverInto must be deferred. It turns a handler's panic into an error.
func (l *Link) recoverInto(err *error) {
	if cause := recover(); cause != nil {
		l.cfg.Logger.Error("a call from another node failed", "err", fmt.Sprintf("panic: %v\n%s", cause, debug.Stack()))
		*err = errors.New("another node failed; its log has the cause")
	}
}

func (l *Link) respond(request *wire.Request, body []byte, err error) {
	response := &wire.Response{Id: request.Id, Body: body, Refusal: stored.RefusalOf(err)}
	l.system.Root.Send(actor.NewPID(request.From, linkActor), response)
}
