// Package transport carries calls between nodes.
//
// A call is a method of a generated gRPC service. Each job of the server registers its own service in
// Services, and calls it on another node through the generated client. Within a region the calls
// travel in batches over Proto.Actor's remote; a call to this node itself goes straight to its handler.
// A call is delivered once or not at all, and a refusal arrives with its problem code.
//
// The signatures that gRPC's stubs require are the only place in the server that uses any.
package transport

import (
	"context"
	"errors"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/problem"
)

// Conn is what a generated client calls through.
type Conn = grpc.ClientConnInterface

// Caller makes a Conn of a function. No service has streams.
type Caller func(ctx context.Context, method string, request, reply proto.Message) error

// Invoke implements Conn.
func (c Caller) Invoke(ctx context.Context, method string, request, reply any, _ ...grpc.CallOption) error {
	return c(ctx, method, request.(proto.Message), reply.(proto.Message))
}

// NewStream implements Conn.
func (Caller) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, errors.ErrUnsupported
}

// handler serves one method. decode fills the request in.
type handler func(ctx context.Context, decode func(request proto.Message) error) (proto.Message, error)

// Services holds the handlers of a node's calls. The zero value has none.
type Services struct {
	mu       sync.RWMutex
	handlers map[string]handler // by full method name
}

// RegisterService implements grpc.ServiceRegistrar, for the generated Register functions.
func (s *Services) RegisterService(service *grpc.ServiceDesc, server any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.handlers == nil {
		s.handlers = map[string]handler{}
	}
	for _, method := range service.Methods {
		name := "/" + service.ServiceName + "/" + method.MethodName
		s.handlers[name] = func(ctx context.Context, decode func(proto.Message) error) (proto.Message, error) {
			reply, err := method.Handler(
				server, ctx, func(request any) error { return decode(request.(proto.Message)) }, nil)
			if err != nil {
				return nil, err
			}
			return reply.(proto.Message), nil
		}
	}
}

func (s *Services) serve(ctx context.Context, method string, decode func(proto.Message) error) (proto.Message, error) {
	s.mu.RLock()
	handle := s.handlers[method]
	s.mu.RUnlock()
	if handle == nil {
		return nil, problem.New(problem.Unavailable, "the node runs another release, and does not know %s", method)
	}
	return handle(ctx, decode)
}

// Local returns the connection by which a node calls itself.
func (s *Services) Local() Conn {
	return Caller(func(ctx context.Context, method string, request, reply proto.Message) error {
		answer, err := s.serve(ctx, method, func(to proto.Message) error {
			proto.Merge(to, request)
			return nil
		})
		if err == nil {
			proto.Merge(reply, answer)
		}
		return err
	})
}
