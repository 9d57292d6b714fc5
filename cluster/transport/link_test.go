package transport

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/grpc"

	"github.com/rungdb/rung/internal/child"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wire"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// releaser serves the one call that these tests make. Slot 1 is refused, and slot 2 waits for its context.
type releaser struct {
	wire.UnimplementedRestoresServer
	waiting chan struct{}
	ended   bool
}

func (r *releaser) Restore(ctx context.Context, request *wire.RestoreRequest) (*wire.Position, error) {
	switch request.Slot {
	case 1:
		return nil, problem.New(problem.Busy, "not now")
	case 2:
		close(r.waiting)
		<-ctx.Done()
		r.ended = true
	}
	return &wire.Position{Sequence: 7}, nil
}

// One link serves all cases and calls itself, as a second start would set gRPC's logger while the first uses it.
func TestLink(t *testing.T) {
	credentials, err := DeriveCredentials([]byte("the secret of this test"))
	must(t, err)
	port, err := child.FreePort()
	must(t, err)
	address := Address{Host: "127.0.0.1", Port: port - LinkPort}
	server := &releaser{waiting: make(chan struct{})}
	services := new(Services)
	wire.RegisterRestoresServer(services, server)
	link := NewLink(LinkConfig{
		Name: "n1", Location: Location{Listen: address, Advertised: address}, TLS: credentials.TLS, Services: services,
		Greeting: func() *wire.Greeting { return &wire.Greeting{Region: "here"} },
		Env:      env.System(), Logger: slog.New(slog.DiscardHandler),
	})
	must(t, link.Start())
	defer link.Stop()
	client := wire.NewRestoresClient(link.To(address))

	t.Run("refuses calls until it serves", func(t *testing.T) {
		if _, err := client.Restore(t.Context(), new(wire.RestoreRequest)); !problem.Reroutable(err) {
			t.Errorf("a call before Serve gives %v", err)
		}
	})
	link.Serve()

	t.Run("carries replies and refusals as a local call does", func(t *testing.T) {
		for _, client := range []wire.RestoresClient{client, wire.NewRestoresClient(services.Local())} {
			position, err := client.Restore(t.Context(), new(wire.RestoreRequest))
			if err != nil || position.Sequence != 7 {
				t.Errorf("the reply is %v, %v", position, err)
			}
			_, err = client.Restore(t.Context(), &wire.RestoreRequest{Slot: 1})
			if refusal, ok := errors.AsType[*problem.Error](err); !ok || refusal.Code != problem.Busy {
				t.Errorf("the refusal is %v", err)
			}
		}
	})

	t.Run("survives what would crash Proto.Actor", func(t *testing.T) {
		conn, err := grpc.NewClient(target(address), dialOptions(credentials.TLS)...)
		must(t, err)
		defer conn.Close()
		remoting := remote.NewRemotingClient(conn)
		if _, err := remoting.ListProcesses(t.Context(), new(remote.ListProcessesRequest)); err == nil {
			t.Error("ListProcesses is served")
		}
		stream, err := remoting.Receive(t.Context())
		must(t, err)
		batch := &remote.MessageBatch{
			TypeNames: []string{"no.SuchType"},
			Targets:   []*actor.PID{actor.NewPID(link.address, linkActor)},
			Envelopes: []*remote.MessageEnvelope{{}},
		}
		must(t,
			stream.Send(&remote.RemoteMessage{MessageType: &remote.RemoteMessage_MessageBatch{MessageBatch: batch}}))
		if _, err := stream.Recv(); err == nil {
			t.Error("a message of unknown type is taken")
		}
		if greeting, err := link.Greet(t.Context(), address); err != nil || greeting.Region != "here" {
			t.Errorf("afterwards the greeting is %v, %v", greeting, err)
		}
	})

	t.Run("greets nobody without the secret", func(t *testing.T) {
		// Trusting the node is not enough: a client needs the key too.
		withoutKey := &Link{cfg: LinkConfig{TLS: credentials.TLS.Clone()}}
		withoutKey.cfg.TLS.Certificates = nil
		if _, err := withoutKey.Greet(t.Context(), address); err == nil {
			t.Error("a client without the secret is greeted")
		}
		other, err := DeriveCredentials([]byte("the secret of another region"))
		must(t, err)
		if _, err := (&Link{cfg: LinkConfig{TLS: other.TLS}}).Greet(t.Context(), address); !IsWrongSecret(err) {
			t.Errorf("a client with another secret gets %v", err)
		}
	})

	t.Run("waits for its handlers when it is drained", func(t *testing.T) {
		answered := make(chan struct{})
		go func() {
			defer close(answered)
			_, _ = client.Restore(t.Context(), &wire.RestoreRequest{Slot: 2})
		}()
		<-server.waiting
		link.Drain()
		if !server.ended {
			t.Error("Drain returned while a call was being served")
		}
		<-answered
		if _, err := client.Restore(t.Context(), new(wire.RestoreRequest)); !problem.Reroutable(err) {
			t.Errorf("a call after Drain gives %v", err)
		}
	})
}
