package journal

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"github.com/rungdb/rung/internal/tasks"
	"github.com/rungdb/rung/internal/wire"
)

const (
	// What is waiting for one node is bounded, as that may be frozen. The rest is dropped.
	queuedEnvelopes = 1024
	queuedBytes     = 32 << 20
	// maxEnvelopeBytes allows for all the batches that a node may have waiting.
	maxEnvelopeBytes = 1 << 30
	// windowBytes is fixed, which spares gRPC the pings that it sizes a window by.
	windowBytes = 4 << 20
	// A node that has been sent nothing for idleAfter is forgotten.
	idleAfter = time.Minute
)

// network sends envelopes, and holds the connections to other nodes' journal ports.
type network struct {
	cfg     *Config
	senders *tasks.Group

	mu    sync.Mutex
	conns map[string]*grpc.ClientConn
	peers map[string]*peer
}

type peer struct {
	queue chan *wire.Envelope
	bytes atomic.Int64
}

func newNetwork(cfg *Config) *network {
	return &network{
		cfg:     cfg,
		senders: tasks.NewGroup(),
		conns:   map[string]*grpc.ClientConn{},
		peers:   map[string]*peer{},
	}
}

// dial connects when the connection is first used.
func (n *network) dial(address string) *grpc.ClientConn {
	delays := backoff.Config{BaseDelay: Tick, Multiplier: 1.3, Jitter: 0.2, MaxDelay: 4 * Tick}
	// It fails only on options that contradict each other.
	conn, _ := grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(credentials.NewTLS(n.cfg.Cluster.TLS)),
		grpc.WithNoProxy(),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: delays, MinConnectTimeout: 2 * time.Second}),
		// gRPC also makes the timeout that for unacknowledged data, so a cut connection is replaced.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 3 * time.Second}),
		grpc.WithInitialWindowSize(windowBytes),
		grpc.WithInitialConnWindowSize(windowBytes),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxEnvelopeBytes)))
	return conn
}

// conn returns the connection for calls to a journal node. Envelopes have another, so that no heartbeat waits behind a
// checkpoint.
func (n *network) conn(address string) *grpc.ClientConn {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.conns[address] == nil {
		n.conns[address] = n.dial(address)
	}
	return n.conns[address]
}

// send does not wait, and may drop the envelope.
func (n *network) send(address string, envelope *wire.Envelope) {
	n.mu.Lock()
	p := n.peers[address]
	if p == nil {
		p = &peer{queue: make(chan *wire.Envelope, queuedEnvelopes)}
		n.peers[address] = p
		n.senders.Go(func(ctx context.Context) { n.keepSending(ctx, address, p) })
	}
	n.mu.Unlock()
	if p.bytes.Load() > queuedBytes {
		return
	}
	select {
	case p.queue <- envelope:
		p.bytes.Add(payloadBytes(envelope))
	default:
	}
}

func payloadBytes(envelope *wire.Envelope) (bytes int64) {
	for _, parts := range [...][][]byte{envelope.Raft, envelope.Proposals, envelope.Pulled.GetEntries()} {
		for _, part := range parts {
			bytes += int64(len(part))
		}
	}
	return bytes
}

func (n *network) keepSending(ctx context.Context, address string, p *peer) {
	conn := n.dial(address)
	defer conn.Close()
	idle := n.cfg.Env.Clock.NewTicker(idleAfter)
	defer idle.Stop()
	var stream wire.Consensus_SendClient
	for wasUsed := true; ; {
		select {
		case <-ctx.Done():
			return
		case <-idle.Chan():
			if !wasUsed {
				n.mu.Lock()
				delete(n.peers, address)
				n.mu.Unlock()
				return
			}
			wasUsed = false
		case envelope := <-p.queue:
			wasUsed = true
			p.bytes.Add(-payloadBytes(envelope))
			if stream == nil {
				stream, _ = wire.NewConsensusClient(conn).Send(ctx) // The envelope is lost if the node is down.
			}
			if stream != nil && stream.Send(envelope) != nil {
				_, _ = stream.CloseAndRecv() // This frees the broken stream.
				stream = nil
			}
		}
	}
}

func (n *network) close() {
	n.senders.Stop()
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, conn := range n.conns {
		_ = conn.Close()
	}
}
