package parts

import (
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/counter"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/cluster/routing"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/query"
)

const expireSessionsEvery = 2 * time.Second

// Freshener brings this node's copies up to date. routing.Freshener describes the methods.
type Freshener interface {
	Acknowledge(slot int, sequence uint64)
	Freshen(slots, latest []int, strong bool) (routing.Freshness, error)
}

// ServerConfig is what a Server needs.
type ServerConfig struct {
	States    States
	Exports   Exporter
	Teams     Teams
	Freshener Freshener
	Services  grpc.ServiceRegistrar
	Env       env.Env
}

// Server answers other nodes' reads of this node's shards.
type Server struct {
	cfg      ServerConfig
	sessions *exportSessions
}

// NewServer registers the Query service.
func NewServer(cfg ServerConfig) *Server {
	s := &Server{cfg: cfg, sessions: newExportSessions(cfg.Env)}
	wire.RegisterQueryServer(cfg.Services, queryServer{s})
	return s
}

// Run ends the exports that other nodes have abandoned and, when ctx ends, all of them.
func (s *Server) Run(ctx context.Context) error {
	s.cfg.Env.Every(ctx, expireSessionsEvery, s.sessions.expire)
	s.sessions.stop()
	return nil
}

// serve freshens a scope's shards if it is asked to, and then has them answer.
func (s *Server) serve(scope *wire.ReadScope, answer func(Local) error) (*wire.ReadStatus, error) {
	local := Local{
		States: s.cfg.States, Exports: s.cfg.Exports, Teams: s.cfg.Teams, Shards: convertNumbers[int](scope.Shards),
	}
	status := new(wire.ReadStatus)
	if need := scope.Freshen; need != nil {
		began := s.cfg.Env.Clock.Now()
		for i, shard := range local.Shards {
			s.cfg.Freshener.Acknowledge(shard, need.Acknowledged[i])
		}
		freshness, err := s.cfg.Freshener.Freshen(local.Shards, convertNumbers[int](need.Latest), need.Strong)
		if err != nil {
			return nil, err
		}
		status.Stale = freshness.Stale
		status.Age = int64(max(began.Sub(freshness.AsOf), 0))
	}
	err := answer(local)
	if errors.Is(err, shard.ErrReplaced) { // As a refusal it would arrive with only a code, which others share.
		return &wire.ReadStatus{Replaced: true}, nil
	}
	return status, err
}

// serveTable is serve for a step of query.Part.
func (s *Server) serveTable(
	scope *wire.ReadScope, table *wire.ReadTable, answer func(query.Part) error,
) (*wire.ReadStatus, error) {
	return s.serve(scope, func(local Local) error {
		var answerErr error
		err := local.States.Read(tableFromWire(table), local.Shards, func(part *query.Shards) {
			answerErr = answer(part)
		})
		return cmp.Or(err, answerErr)
	})
}

// queryServer implements wire.QueryServer.
type queryServer struct{ server *Server }

func (q queryServer) Find(ctx context.Context, request *wire.FindRequest) (*wire.EntriesReply, error) {
	var page board.Page
	status, err := q.server.serveTable(request.Scope, request.Table, func(part query.Part) (err error) {
		page, err = part.Find(ctx, request.Members)
		return err
	})
	reply := pageToWire(page)
	reply.Status = status
	return reply, err
}

func (q queryServer) At(ctx context.Context, request *wire.AtRequest) (*wire.EntriesReply, error) {
	var run query.Run
	status, err := q.server.serveTable(request.Scope, request.Table, func(part query.Part) (err error) {
		run, err = part.At(ctx, int(request.Offset), int(request.Limit))
		return err
	})
	reply := pageToWire(run.Page)
	reply.Status = status
	return reply, err
}

func (q queryServer) CountAhead(ctx context.Context, request *wire.CountAheadRequest) (*wire.CountAheadReply, error) {
	places := convertAll(request.Places, placeFromWire)
	var counts query.Counts
	status, err := q.server.serveTable(request.Scope, request.Table, func(part query.Part) (err error) {
		counts, err = part.CountAhead(ctx, places)
		return err
	})
	ahead := convertNumbers[uint64](counts.Ahead)
	return &wire.CountAheadReply{Status: status, Ahead: ahead, Total: uint64(counts.Total)}, err
}

func (q queryServer) Neighbors(ctx context.Context, request *wire.NeighborsRequest) (*wire.EntriesReply, error) {
	var found query.Neighbors
	status, err := q.server.serveTable(request.Scope, request.Table, func(part query.Part) (err error) {
		found, err = part.Neighbors(ctx, placeFromWire(request.Place), int(request.Before), int(request.From))
		return err
	})
	reply := pageToWire(board.Page{Entries: found.Entries, Total: found.Total})
	reply.Status = status
	reply.Ahead = uint64(found.Ahead)
	return reply, err
}

func (q queryServer) OpenExport(ctx context.Context, request *wire.OpenExportRequest) (*wire.OpenExportReply, error) {
	var id, total uint64
	status, err := q.server.serve(request.Scope, func(local Local) error {
		export, err := local.Export(ctx, tableFromWire(request.Table), request.Background)
		if err != nil {
			return err
		}
		total = uint64(export.Total)
		id, err = q.server.sessions.open(export)
		return err
	})
	return &wire.OpenExportReply{Status: status, Session: &wire.ExportSession{Id: id}, Total: total}, err
}

func (q queryServer) NextEntries(_ context.Context, session *wire.ExportSession) (*wire.EntriesReply, error) {
	entries, err := q.server.sessions.next(session.Id)
	return pageToWire(board.Page{Entries: entries}), err
}

func (q queryServer) CloseExport(_ context.Context, session *wire.ExportSession) (*wire.Empty, error) {
	q.server.sessions.close(session.Id)
	return new(wire.Empty), nil
}

func (q queryServer) SealedState(
	ctx context.Context, request *wire.SealedStateRequest,
) (*wire.SealedStateReply, error) {
	var sealed SealedState
	status, err := q.server.serve(request.Scope, func(local Local) (err error) {
		sealed, err = local.SealedState(ctx, tableFromWire(request.Table))
		return err
	})
	slots := convertAll(sealed.ErasedSlots, entryToWire)
	return &wire.SealedStateReply{Status: status, ErasedSlots: slots, Evicted: sealed.Evicted}, err
}

func (q queryServer) CountUsers(ctx context.Context, request *wire.CountUsersRequest) (*wire.CountUsersReply, error) {
	var census counter.Census
	status, err := q.server.serve(request.Scope, func(local Local) (err error) {
		census, err = local.Census(ctx, request.Counter.Domain(), request.Now, request.User)
		return err
	})
	return &wire.CountUsersReply{Status: status, Census: censusToWire(census)}, err
}

func (q queryServer) ListHidden(ctx context.Context, request *wire.ListHiddenRequest) (*wire.ListHiddenReply, error) {
	var hidden []board.Hide
	status, err := q.server.serve(request.Scope, func(local Local) (err error) {
		hidden, err = local.Hidden(ctx, request.Entity, request.After, int(request.Limit))
		return err
	})
	return &wire.ListHiddenReply{Status: status, Hides: convertAll(hidden, stored.HideOf)}, err
}

func (q queryServer) FindErased(ctx context.Context, request *wire.FindErasedRequest) (*wire.FindErasedReply, error) {
	entity := board.Entity{Name: request.Entity, Since: request.EntitySince}
	var erased []string
	status, err := q.server.serve(request.Scope, func(local Local) (err error) {
		erased, err = local.Erased(ctx, entity, request.Members)
		return err
	})
	return &wire.FindErasedReply{Status: status, Members: erased}, err
}

func (q queryServer) FindProfiles(
	ctx context.Context, request *wire.FindProfilesRequest,
) (*wire.FindProfilesReply, error) {
	var profiles map[string]string
	status, err := q.server.serve(request.Scope, func(local Local) (err error) {
		profiles, err = local.Profiles(ctx, request.Entity, request.Members)
		return err
	})
	reply := &wire.FindProfilesReply{Status: status}
	for member, profile := range profiles {
		reply.Profiles = append(reply.Profiles, &stored.Profile{Member: member, Json: []byte(profile)})
	}
	return reply, err
}

func (q queryServer) DescribeMember(
	ctx context.Context, request *wire.DescribeMemberRequest,
) (*wire.DescribeMemberReply, error) {
	var held shard.Holdings
	status, err := q.server.serve(request.Scope, func(local Local) (err error) {
		held, err = local.Holdings(ctx, request.Entity, request.Member)
		return err
	})
	reply := holdingsToWire(held)
	reply.Status = status
	return reply, err
}

func (q queryServer) ListTeams(ctx context.Context, request *wire.ListTeamsRequest) (*wire.ListTeamsReply, error) {
	var totals []board.TeamTotal
	status, err := q.server.serve(request.Scope, func(local Local) (err error) {
		totals, err = local.TeamTotals(ctx, tableFromWire(request.Table), int(request.Segment))
		return err
	})
	return &wire.ListTeamsReply{Status: status, Teams: convertAll(totals, teamToWire)}, err
}
