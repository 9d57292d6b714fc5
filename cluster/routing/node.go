// Package routing takes each call to the node that should serve it, and says how fresh this node's copies are.
//
// A slot is a shard's number or, after the last of those, the catalog. Routing goes by what nodes say that
// they hold, and not by where gossip would place it. So a node that gossip has lost is used for as long as it
// answers. A call that may have been carried out is never repeated.
package routing

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wire"
)

// Node is a node of the region as this one knows it.
type Node interface {
	// Info is how gossip describes it.
	Info() *wire.NodeInfo
	// IsSelf reports that it is this node.
	IsSelf() bool
	// Answers reports that it answered when it was last asked.
	Answers() bool
	// Copy is what it last said that it has of a slot, or nil if it does not answer.
	Copy(slot int) *wire.Copy
	// Conn is for generated clients. After transport.ErrNoReply the call may have been carried out.
	Conn() transport.Conn
	// ClockOffset is how far its clock was last seen ahead of the region's time.
	ClockOffset() time.Duration
}

// Holds reports that a node has a copy of a slot.
func Holds(node Node, slot int) bool { return node.Copy(slot).GetRole() != wire.Role_ROLE_ABSENT }

func unavailable(format string, args ...any) *problem.Error {
	return problem.New(problem.Unavailable, format, args...)
}

// self is this node.
type self struct {
	cfg  *Config
	conn transport.Conn
}

func (s *self) Info() *wire.NodeInfo       { return s.cfg.Self() }
func (*self) IsSelf() bool                 { return true }
func (*self) Answers() bool                { return true }
func (s *self) Copy(slot int) *wire.Copy   { return s.cfg.Replicas.Copy(slot) }
func (s *self) Conn() transport.Conn       { return s.conn }
func (s *self) ClockOffset() time.Duration { return s.cfg.Clock.Check() }

// peer is another node of the region.
type peer struct {
	info    atomic.Pointer[wire.NodeInfo]
	address transport.Address
	link    transport.Conn

	// report is nil while the node does not answer. Nothing but a poll is sent to it then, as the queue to a
	// frozen node would grow without bound.
	report atomic.Pointer[wire.NodeReport]
	// polled is false until the first poll has succeeded or failed.
	polled      atomic.Bool
	clockOffset atomic.Int64

	// failingSince is when the first of the polls failed that have done so in a row, or nil.
	failingSince atomic.Pointer[time.Time]
	pollNow      chan struct{}
	stopPolling  context.CancelFunc
}

func (p *peer) Info() *wire.NodeInfo       { return p.info.Load() }
func (*peer) IsSelf() bool                 { return false }
func (p *peer) Answers() bool              { return p.report.Load() != nil }
func (p *peer) Conn() transport.Conn       { return transport.Caller(p.call) }
func (p *peer) ClockOffset() time.Duration { return time.Duration(p.clockOffset.Load()) }

func (p *peer) Copy(slot int) *wire.Copy {
	if report := p.report.Load(); report != nil {
		return report.Copies[slot]
	}
	return nil
}

func (p *peer) call(ctx context.Context, method string, request, reply proto.Message) error {
	if !p.Answers() {
		return unavailable("node %s does not answer", p.Info().Name)
	}
	err := p.link.Invoke(ctx, method, request, reply)
	if errors.Is(err, transport.ErrNoReply) && ctx.Err() == nil { // The connection was lost.
		p.report.Store(nil)
	}
	return err
}

func (p *peer) isDown() bool { return p.polled.Load() && !p.Answers() }
