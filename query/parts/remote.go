package parts

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/counter"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/cluster/routing"
	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/query"
)

// StepTimeout bounds one call of a read that is not strong. It covers the other node's own wait for freshness.
const StepTimeout = 2*routing.ConfirmTimeout + time.Second/2

// Shard is one of a Remote's shards, and says how fresh it must be.
type Shard struct {
	Number int
	// Acknowledged is the last sequence that was acknowledged through this node, which the read must show.
	Acknowledged uint64
	// Latest makes the read show every acknowledged write, and not only those of a second ago.
	Latest bool
}

// Remote is the Holder of some shards on a node that is reached by calls. It serves one read, a call at a time: the
// first call has the shards freshened, and the others rely on that.
type Remote struct {
	env       env.Env
	node      routing.Node
	client    wire.QueryClient
	shards    []uint32
	timeout   time.Duration
	freshen   *wire.Freshen // is nil once it has been sent
	freshness routing.Freshness
}

// NewRemote takes shards in ascending order.
func NewRemote(e env.Env, node routing.Node, shards []Shard, strong bool) *Remote {
	r := &Remote{
		env:       e,
		node:      node,
		client:    wire.NewQueryClient(node.Conn()),
		timeout:   StepTimeout,
		freshen:   &wire.Freshen{Strong: strong},
		freshness: routing.Freshness{AsOf: e.Clock.Now()},
	}
	if strong {
		r.timeout += 2 * routing.StrongTimeout
	}
	for _, shard := range shards {
		r.shards = append(r.shards, uint32(shard.Number))
		r.freshen.Acknowledged = append(r.freshen.Acknowledged, shard.Acknowledged)
		if shard.Latest {
			r.freshen.Latest = append(r.freshen.Latest, uint32(shard.Number))
		}
	}
	return r
}

// Freshness covers all the answers so far.
func (r *Remote) Freshness() routing.Freshness { return r.freshness }

func (r *Remote) nextScope() *wire.ReadScope {
	scope := &wire.ReadScope{Shards: r.shards, Freshen: r.freshen}
	r.freshen = nil
	return scope
}

// method is a method of wire.QueryClient.
type method[Request, Reply any] func(context.Context, Request, ...grpc.CallOption) (Reply, error)

type statusReply interface{ GetStatus() *wire.ReadStatus }

// step makes one call, and takes note of the reply's status.
func step[Request any, Reply statusReply](
	ctx context.Context, r *Remote, call method[Request, Reply], request Request,
) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	asked := r.env.Clock.Now()
	reply, err := call(ctx, request)
	if errors.Is(err, transport.ErrNoReply) { // Unlike a write, a read is safe to repeat.
		return reply, problem.New(problem.Unavailable, "node %s did not answer", r.node.Info().Name)
	}
	status := reply.GetStatus()
	if status.GetReplaced() {
		return reply, shard.ErrReplaced
	}
	r.freshness.Join(routing.Freshness{AsOf: asked.Add(-time.Duration(status.GetAge())), Stale: status.GetStale()})
	return reply, err
}

// SealedState implements Holder.
func (r *Remote) SealedState(ctx context.Context, table board.Table) (SealedState, error) {
	request := &wire.SealedStateRequest{Scope: r.nextScope(), Table: tableToWire(table)}
	reply, err := step(ctx, r, r.client.SealedState, request)
	return SealedState{ErasedSlots: convertAll(reply.GetErasedSlots(), entryFromWire), Evicted: reply.GetEvicted()}, err
}

// Census implements Holder.
func (r *Remote) Census(ctx context.Context, def *board.Definition, now int64, user string) (counter.Census, error) {
	request := &wire.CountUsersRequest{Scope: r.nextScope(), Counter: stored.DefinitionOf(def), Now: now, User: user}
	reply, err := step(ctx, r, r.client.CountUsers, request)
	return censusFromWire(reply.GetCensus()), err
}

// Hidden implements Holder.
func (r *Remote) Hidden(ctx context.Context, entity, after string, limit int) ([]board.Hide, error) {
	request := &wire.ListHiddenRequest{Scope: r.nextScope(), Entity: entity, After: after, Limit: uint32(limit)}
	reply, err := step(ctx, r, r.client.ListHidden, request)
	return convertAll(reply.GetHides(), (*stored.Hide).Domain), err
}

// Erased implements Holder.
func (r *Remote) Erased(ctx context.Context, entity board.Entity, members []string) ([]string, error) {
	request := &wire.FindErasedRequest{
		Scope: r.nextScope(), Entity: entity.Name, EntitySince: entity.Since, Members: members,
	}
	reply, err := step(ctx, r, r.client.FindErased, request)
	return reply.GetMembers(), err
}

// Profiles implements Holder.
func (r *Remote) Profiles(ctx context.Context, entity string, members []string) (map[string]string, error) {
	request := &wire.FindProfilesRequest{Scope: r.nextScope(), Entity: entity, Members: members}
	reply, err := step(ctx, r, r.client.FindProfiles, request)
	profiles := map[string]string{}
	for _, profile := range reply.GetProfiles() {
		profiles[profile.Member] = string(profile.Json)
	}
	return profiles, err
}

// Holdings implements Holder.
func (r *Remote) Holdings(ctx context.Context, entity, member string) (shard.Holdings, error) {
	request := &wire.DescribeMemberRequest{Scope: r.nextScope(), Entity: entity, Member: member}
	reply, err := step(ctx, r, r.client.DescribeMember, request)
	return holdingsFromWire(reply), err
}

// TeamTotals implements Holder.
func (r *Remote) TeamTotals(ctx context.Context, table board.Table, segment int) ([]board.TeamTotal, error) {
	request := &wire.ListTeamsRequest{Scope: r.nextScope(), Table: tableToWire(table), Segment: uint32(segment)}
	reply, err := step(ctx, r, r.client.ListTeams, request)
	return convertAll(reply.GetTeams(), teamFromWire), err
}

// Export implements Holder. The other node keeps a session, from which entries are fetched as they are needed.
func (r *Remote) Export(ctx context.Context, table board.Table, background bool) (*query.Export, error) {
	request := &wire.OpenExportRequest{Scope: r.nextScope(), Table: tableToWire(table), Background: background}
	opened, err := step(ctx, r, r.client.OpenExport, request)
	if err != nil {
		return nil, err
	}
	ctx = context.WithoutCancel(ctx)
	export := &query.Export{Total: int(opened.Total)}
	export.OnClose(func() {
		_, _ = callSession(ctx, r.client.CloseExport, opened.Session) // If this fails, the session expires.
	})
	export.Entries = func(yield func(board.Entry) bool) {
		for {
			reply, err := callSession(ctx, r.client.NextEntries, opened.Session)
			if err != nil || len(reply.Entries) == 0 {
				export.Err = err
				return
			}
			for _, entry := range reply.Entries {
				if !yield(entryFromWire(entry)) {
					return
				}
			}
		}
	}
	return export, nil
}

func callSession[Reply any](
	ctx context.Context, call method[*wire.ExportSession, Reply], session *wire.ExportSession,
) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, transport.CallTimeout)
	defer cancel()
	return call(ctx, session)
}

// Part returns what the shards have of a table.
func (r *Remote) Part(table board.Table) query.Part { return remotePart{r, tableToWire(table)} }

// remotePart implements query.Part.
type remotePart struct {
	remote *Remote
	table  *wire.ReadTable
}

func (p remotePart) Find(ctx context.Context, members []string) (board.Page, error) {
	r := p.remote
	reply, err := step(ctx, r, r.client.Find, &wire.FindRequest{Scope: r.nextScope(), Table: p.table, Members: members})
	return pageFromWire(reply), err
}

func (p remotePart) At(ctx context.Context, offset, limit int) (query.Run, error) {
	r := p.remote
	request := &wire.AtRequest{Scope: r.nextScope(), Table: p.table, Offset: uint64(offset), Limit: uint32(limit)}
	reply, err := step(ctx, r, r.client.At, request)
	return query.Run{Page: pageFromWire(reply), Offset: offset}, err
}

func (p remotePart) CountAhead(ctx context.Context, places []query.Place) (query.Counts, error) {
	r := p.remote
	request := &wire.CountAheadRequest{Scope: r.nextScope(), Table: p.table, Places: convertAll(places, placeToWire)}
	reply, err := step(ctx, r, r.client.CountAhead, request)
	return query.Counts{Ahead: convertNumbers[int](reply.GetAhead()), Total: int(reply.GetTotal())}, err
}

func (p remotePart) Neighbors(ctx context.Context, place query.Place, before, from int) (query.Neighbors, error) {
	r := p.remote
	request := &wire.NeighborsRequest{
		Scope: r.nextScope(), Table: p.table, Place: placeToWire(place), Before: uint32(before), From: uint32(from),
	}
	reply, err := step(ctx, r, r.client.Neighbors, request)
	page := pageFromWire(reply)
	return query.Neighbors{Entries: page.Entries, Ahead: int(reply.GetAhead()), Total: page.Total}, err
}
