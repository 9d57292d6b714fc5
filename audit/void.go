package audit

import (
	"context"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

const (
	// voidTimeout allows for two passes over a shard's journal.
	voidTimeout = time.Minute
	// maxVoidTries bounds how often a void starts again because another one of the same member came meanwhile.
	maxVoidTries = 9
)

// VoidRequest names one of a member's events on a board, by its ID or else by its Ref.
type VoidRequest struct {
	Board   *board.Definition
	Member  string
	ID      string
	Ref     history.Ref
	KeyName string
}

// Voider takes events back.
type Voider struct{ cfg *Config }

func newVoider(cfg *Config, events *eventDecoder) *Voider {
	// Slow readers of the audit trail can use up the other limit on searches, so voids have their own.
	wire.RegisterVoidsServer(cfg.Services, voidServer{cfg: cfg, events: events, searches: newSearchLimit(cfg.Env)})
	return &Voider{cfg: cfg}
}

// Void takes one event back, and returns the outcome and where the member then stands.
func (v *Voider) Void(ctx context.Context, request VoidRequest) (board.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, voidTimeout)
	defer cancel()
	number := board.ShardOf(request.Member, v.cfg.Directory.Shards())
	reply, err := wire.NewVoidsClient(v.cfg.Router.Owner(number)).Void(ctx, &wire.VoidRequest{
		Board: stored.DefinitionOf(request.Board), Member: request.Member, Id: request.ID,
		Lineage: request.Ref.Lineage, Place: request.Ref.Place, KeyName: request.KeyName,
	})
	if err != nil {
		return board.Result{}, err
	}
	v.cfg.Freshener.Acknowledge(number, reply.Sequence)
	return board.Result{
		Outcome:  reply.Outcome.Domain(),
		HasScore: reply.Standing != nil,
		Standing: reply.Standing.Domain(),
		Def:      request.Board,
		Attempts: int(reply.Attempts),
	}, nil
}

// voidServer implements wire.VoidsServer.
type voidServer struct {
	cfg      *Config
	events   *eventDecoder
	searches *searchLimit
}

func (s voidServer) Void(ctx context.Context, sent *wire.VoidRequest) (*wire.VoidReply, error) {
	if err := s.searches.begin(ctx); err != nil {
		return nil, err
	}
	defer s.searches.end()
	request := VoidRequest{
		Board: sent.Board.Domain(), Member: sent.Member, ID: sent.Id,
		Ref: history.Ref{Lineage: sent.Lineage, Place: sent.Place}, KeyName: sent.KeyName,
	}
	number := board.ShardOf(request.Member, s.cfg.Directory.Shards())
	records := boardRecords{cfg: s.cfg, events: s.events, shard: number, def: request.Board, member: request.Member}
	for tries := 1; ; tries++ {
		attempt := voidAttempt{cfg: s.cfg, request: request, records: records}
		record, err := attempt.run(ctx)
		if err == nil {
			sequence := s.cfg.Replicas.Committed(number).Sequence
			return &wire.VoidReply{
				Outcome: record.Outcome, Standing: record.After, Attempts: record.GetAttempts(), Sequence: sequence,
			}, nil
		}
		if problem.From(err).Code != problem.Busy || tries == maxVoidTries {
			return nil, err
		}
	}
}

// voidAttempt reads the member's events outside the shard's actor, and only the last few inside it.
type voidAttempt struct {
	cfg     *Config
	request VoidRequest
	records boardRecords
	undoing *shard.Undoing
}

func (v *voidAttempt) run(ctx context.Context) (*stored.Record, error) {
	end, err := v.cfg.Replicas.Confirm(ctx, v.records.shard)
	if err != nil {
		return nil, err
	}
	if err := v.findTarget(ctx, end); err != nil {
		return nil, err
	}
	if !v.undoing.NoEffect() {
		w, err := v.records.readAll(ctx, v.undoing.Start(), end, v.undoing.Replay)
		if err != nil {
			return nil, err
		}
		if v.startsBy(w.missing.lastLost) {
			return nil, shard.ErrNotHeld
		}
	}
	return v.commit(ctx, end)
}

// startsBy reports that the replay has to begin at or before a sequence.
func (v *voidAttempt) startsBy(sequence uint64) bool {
	return board.SequenceOf(v.undoing.Start()) <= sequence
}

// findTarget asks the database only if the journal is not enough.
func (v *voidAttempt) findTarget(ctx context.Context, end journal.Position) error {
	w, err := v.search(ctx, end)
	if err == nil && v.cfg.copiesEvents() && (v.undoing.Target == nil || v.startsBy(w.first-1)) {
		v.records.useDatabase = true
		w, err = v.search(ctx, end)
	}
	switch {
	case err != nil:
		return err
	case w.missing.DatabaseDown && (v.undoing.Target == nil || v.startsBy(w.missing.lastLost)):
		return unavailable("%s", w.missing.Detail)
	case v.undoing.Target == nil:
		return problem.New(problem.EventNotFound,
			"no such event of member %q counted on board %q, or it is no longer held",
			v.request.Member, v.request.Board.Name)
	case v.startsBy(w.missing.lastLost):
		return shard.ErrNotHeld
	}
	return nil
}

func (v *voidAttempt) search(ctx context.Context, end journal.Position) (*walk, error) {
	v.undoing = shard.NewUndoing(v.request.Board)
	return v.records.readAll(ctx, 0, end, func(at board.Place, record *stored.Record) error {
		hasID := v.request.ID != "" && record.Event.Id == v.request.ID && record.Counted()
		hasRef := v.request.Ref == history.Ref{Lineage: end.Lineage, Place: at}
		v.undoing.Find(at, record, hasID || hasRef)
		return nil
	})
}

// commit replays the records that have come since some position, and journals the void.
func (v *voidAttempt) commit(ctx context.Context, replayed journal.Position) (record *stored.Record, _ error) {
	replay := func(at board.Place, record *stored.Record) error {
		if v.undoing.NoEffect() {
			return nil
		}
		return v.undoing.Replay(at, record)
	}
	err := v.records.decide(ctx, &replayed, replay, func(draft *shard.Draft, def *board.Definition) (err error) {
		record, err = draft.Void(def, v.undoing, v.request.KeyName)
		return err
	})
	return record, err
}
