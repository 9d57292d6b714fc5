package transport

import (
	"context"
	"crypto/tls"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

// This file has the calls that go over plain gRPC, on the link's port: greetings, and other regions' feeds.

const greetTimeout = 2 * time.Second

var errNotServed = status.Error(codes.Unimplemented, "not served")

// FeedServer answers another region.
type FeedServer func(ctx context.Context, request *wire.FeedRequest) (*wire.Feed, error)

// SetFeedServer must come before Serve.
func (l *Link) SetFeedServer(server FeedServer) { l.feed = server }

// Greet asks a node to describe itself. It uses a connection of its own, as only that can say why it failed.
func (l *Link) Greet(ctx context.Context, node Address) (*wire.Greeting, error) {
	ctx, cancel := context.WithTimeout(ctx, greetTimeout)
	defer cancel()
	conn, err := grpc.NewClient(target(node), dialOptions(l.cfg.TLS)...)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return wire.NewNodeClient(conn).Greet(ctx, new(wire.Empty))
}

// DialRegion returns a connection to a node of another region, and connects when that is first used. It
// suits a long link that may be cut for hours, and should be in use again within a second of healing.
func (l *Link) DialRegion(node Address) (*grpc.ClientConn, error) {
	delays := backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second}
	options := append(dialOptions(l.cfg.TLS),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: delays, MinConnectTimeout: 5 * time.Second}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(4*maxCallBytes)))
	return grpc.NewClient(target(node), options...)
}

func target(node Address) string { return "passthrough:///" + node.At(LinkPort) }

func dialOptions(mutualTLS *tls.Config) []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithTransportCredentials(credentials.NewTLS(mutualTLS)),
		grpc.WithNoProxy(),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: 2 * time.Second}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 3 * time.Second}),
	}
}

func (l *Link) serverOptions() []grpc.ServerOption {
	// Proto.Actor owns the gRPC server, and offers no way to register a service on it.
	var plain Services
	wire.RegisterNodeServer(&plain, nodeServer{l})
	servePlain := func(_ any, stream grpc.ServerStream) error {
		method, _ := grpc.MethodFromServerStream(stream)
		reply, err := plain.serve(stream.Context(), method, func(to proto.Message) error { return stream.RecvMsg(to) })
		if err != nil {
			return errNotServed
		}
		return stream.SendMsg(reply)
	}
	return []grpc.ServerOption{
		grpc.Creds(credentials.NewTLS(l.cfg.TLS)),
		grpc.MaxRecvMsgSize(callsPerBatch * maxCallBytes),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}),
		grpc.StreamInterceptor(surviveUnknownMessages),
		grpc.UnaryInterceptor(refuseProtoActorCalls),
		grpc.UnknownServiceHandler(servePlain),
	}
}

// surviveUnknownMessages is needed because Proto.Actor's remote panics on a message of unknown type.
func surviveUnknownMessages(
	server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler,
) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = status.Errorf(codes.Internal, "%v", cause)
		}
	}()
	return handle(server, stream)
}

// refuseProtoActorCalls is needed because Proto.Actor's remote panics on its own ListProcesses call.
func refuseProtoActorCalls(context.Context, any, *grpc.UnaryServerInfo, grpc.UnaryHandler) (any, error) {
	return nil, errNotServed
}

// nodeServer implements wire.NodeServer.
type nodeServer struct{ link *Link }

func (s nodeServer) Greet(context.Context, *wire.Empty) (*wire.Greeting, error) {
	return s.link.cfg.Greeting(), nil
}

// Feed puts a refusal into its answer, where the other region finds its code.
func (s nodeServer) Feed(_ context.Context, request *wire.FeedRequest) (*wire.Feed, error) {
	answers := make(chan *wire.Feed, 1)
	err := s.link.startHandler(func(ctx context.Context) {
		feed, err := s.serveFeed(ctx, request)
		if err != nil {
			feed = &wire.Feed{Refusal: stored.RefusalOf(err)}
		}
		answers <- feed
	})
	if err != nil {
		answers <- &wire.Feed{Refusal: stored.RefusalOf(err)}
	}
	return <-answers, nil
}

func (s nodeServer) serveFeed(ctx context.Context, request *wire.FeedRequest) (_ *wire.Feed, err error) {
	defer s.link.recoverInto(&err)
	return s.link.feed(ctx, request)
}
