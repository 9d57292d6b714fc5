package service

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rungdb/rung/audit"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/cluster/routing"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/ratelimit"
	"github.com/rungdb/rung/memory"
	"github.com/rungdb/rung/query/reads"
)

// Voider takes events back. audit.Voider describes the methods.
type Voider interface {
	Void(ctx context.Context, request audit.VoidRequest) (board.Result, error)
	VoidUser(ctx context.Context, def *board.Definition, user, keyName string) (audit.UserVoid, error)
}

// Seater seats the members of leagues. leagues.Leagues describes the method.
type Seater interface {
	Seat(ctx context.Context, def *board.Definition, period int64, shard int) (seated bool, _ error)
}

// ScoresConfig is what Scores needs.
type ScoresConfig struct {
	Writer  *routing.Writer
	Catalog Catalog
	Reader  *reads.Reader
	Voider  Voider
	Seater  Seater
	Trash   RoomMaker
	Clock   Clock
	// Users holds the allowances of the users of boards that limit them.
	Users *ratelimit.Users

	// The creation of a board by its first write depends on these. HasPeers says that the node follows other regions.
	AutoCreate AutoCreate
	Shards     int
	HasPeers   bool
	Memory     *memory.Budget
	// RoomForID returns the refusal that an event of a shard would get for its id, if this node can tell.
	RoomForID func(shard int) *problem.Error

	Env     env.Env
	Metrics prometheus.Registerer
}

// Scores changes members' scores.
type Scores struct {
	cfg         ScoresConfig
	rateLimited prometheus.Counter
}

// NewScores registers its metrics.
func NewScores(cfg ScoresConfig) *Scores {
	return &Scores{cfg: cfg, rateLimited: promauto.With(cfg.Metrics).NewCounter(prometheus.CounterOpts{
		Name: "rung_rate_limited_events_total",
		Help: "Events over a board's limit for one user.",
	})}
}

// usualEventBytes is more than most events add to a board, besides their member and meta.
const usualEventBytes = 300

// Options say how events are submitted.
type Options struct {
	// WithRanks asks for each member's rank, of the kind Ranks, once all the events have been applied.
	WithRanks bool
	Ranks     board.Ranks
	// FromQueue is for a consumer that puts refused events aside. Once an event is refused for good, the later ones
	// of its shard get a refusal that passes, instead of being taken. The consumer can then deal with the event
	// before its source's seq passes it, after which it would look like a duplicate.
	FromQueue bool
}

// Submit writes some events, and returns the result of each. They must be well formed, as package eventjson returns
// them. Events for one member are applied in the order given. A board that is missing is created by its template, or
// with the default rules.
func (s *Scores) Submit(
	ctx context.Context, caller Caller, events []board.Event, opts Options,
) ([]board.Result, error) {
	admission, err := s.cfg.Writer.Admit(len(events))
	if err != nil {
		return nil, err
	}
	defer admission.Release()
	writes := make([]board.Write, len(events))
	bytes := 0
	for i := range events {
		bytes += usualEventBytes + len(events[i].Member) + len(events[i].Meta)
		writes[i] = board.Write{Event: &events[i], KeyName: caller.KeyName, StopAfterRefusal: opts.FromQueue}
	}
	s.cfg.Trash.MakeRoom(ctx, int64(bytes))
	if err := s.findBoards(ctx, caller, writes, false); err != nil {
		return nil, err
	}
	var ranksBefore []rankedMember
	if opts.WithRanks {
		ranksBefore = readRanksBefore(ctx, s.cfg.Reader, writes, s.cfg.Clock.Now(), opts.Ranks)
	}
	if err := admission.Write(ctx, s.prepare(writes)); err != nil {
		return nil, err
	}
	s.resendAfterChange(ctx, caller, admission, writes)
	s.seatNewcomers(ctx, writes)
	results := make([]board.Result, len(writes))
	for i := range writes {
		results[i] = writes[i].Result
		results[i].Def = writes[i].Def
		results[i].Created = writes[i].CreatedBoard
	}
	if opts.WithRanks {
		addRanks(ctx, s.cfg.Reader, writes, results, ranksBefore, opts.Ranks)
	}
	return results, nil
}

// seatNewcomers lets a member read their cohort as soon as their first score is acknowledged. If that fails, their
// shard's owner seats them a moment later.
func (s *Scores) seatNewcomers(ctx context.Context, writes []board.Write) {
	type place struct {
		def    *board.Definition
		period int64
		shard  int
	}
	var asked []place
	var seating sync.WaitGroup
	for i := range writes {
		w := &writes[i]
		if p := (place{w.Def, w.Result.Period, w.Shard}); w.Result.Unseated && !slices.Contains(asked, p) {
			asked = append(asked, p)
			seating.Go(func() { _, _ = s.cfg.Seater.Seat(ctx, p.def, p.period, p.shard) })
		}
	}
	seating.Wait()
}

// resendAfterChange sends events once more that were meant for a board which had been deleted or converted, as this
// node had yet to learn. Their shards have refused them and all that followed, so the order is kept.
func (s *Scores) resendAfterChange(
	ctx context.Context, caller Caller, admission routing.Admission, writes []board.Write,
) {
	var shards, places []int
	var again []board.Write
	for i := range writes {
		w := &writes[i]
		refusal := w.Result.Refusal
		if refusal == nil || w.Arrival == 0 {
			continue
		}
		if w.Def != nil && (refusal.Code == problem.BoardNotFound || refusal.Code == problem.RulesChanged) {
			shards = append(shards, w.Shard)
		}
		if slices.Contains(shards, w.Shard) {
			places = append(places, i)
			again = append(again, board.Write{Event: w.Event, KeyName: w.KeyName, StopAfterRefusal: w.StopAfterRefusal})
		}
	}
	if len(again) == 0 {
		return
	}
	err := s.findBoards(ctx, caller, again, true)
	if err == nil {
		err = admission.Write(ctx, s.prepare(again))
	}
	for i, place := range places {
		writes[place] = again[i]
		if err != nil {
			writes[place].Result = board.Refused(problem.From(err))
		}
	}
}

// prepare puts each event in its board's terms, and returns the writes that must go to their shards.
func (s *Scores) prepare(writes []board.Write) []*board.Write {
	now := s.cfg.Clock.Now()
	received := s.cfg.Env.Clock.Now() // Allowances go by the monotonic clock.
	limitedSources := map[string]*problem.Error{}
	toSend := make([]*board.Write, 0, len(writes))
	for i := range writes {
		w := &writes[i]
		event := w.Event
		// After an ordered sender's event is turned away, so are its later ones, to keep their order.
		overLimit := limitedSources[event.Source]
		if overLimit == nil {
			overLimit = s.limitUser(w, received)
		}
		if overLimit != nil && event.Source != "" {
			limitedSources[event.Source] = overLimit
		}
		turnedAway := cmp.Or(overLimit, w.Refusal)
		if turnedAway != nil && event.Source == "" && event.ID == "" {
			w.Result = board.Refused(turnedAway)
			continue
		}
		if w.Def != nil {
			w.Refusal = translate(w, w.Def, now)
		}
		w.Refusal = cmp.Or(turnedAway, w.Refusal)
		toSend = append(toSend, w)
	}
	return toSend
}

// translate puts a write's amounts and segments in a board's terms. It returns a refusal if the event does not fit the
// board.
func translate(w *board.Write, def *board.Definition, now time.Time) *problem.Error {
	event := w.Event
	var err error
	switch {
	case event.Row != nil && len(def.Columns) > 0:
		var scores board.Standing
		scores, err = def.ParseRow(event.Row)
		w.Operand = scores.Score
		w.Further = scores.Further
	case event.Row != nil:
		return problem.New(
			problem.WrongOperation, "board %q has no columns, and takes a number, not an array", def.Name)
	case event.Amount != "" && len(def.Columns) > 0:
		return def.WrongWidth(1)
	case event.Amount != "":
		w.Operand, err = def.ParseScore(0, event.Amount)
	}
	if err != nil {
		return problem.From(err)
	}
	if len(event.Segments) > 0 {
		var refusal *problem.Error
		if w.Segments, refusal = def.SegmentChanges(event.Segments); refusal != nil {
			return refusal
		}
	}
	if event.At != nil && *event.At > now.Add(board.MaxAhead).UnixNano() {
		return problem.New(problem.FutureTime,
			"the time %s is more than a minute ahead of the node's clock, %s",
			time.Unix(0, *event.At).UTC().Format(time.RFC3339), now.UTC().Format(time.RFC3339))
	}
	return nil
}

// limitUser leaves a queue's or a file's events alone, as they come faster than their users made them.
func (s *Scores) limitUser(w *board.Write, now time.Time) *problem.Error {
	if w.Def == nil || w.Def.EventsPerUserPerSecond == 0 || w.StopAfterRefusal || w.Event.IsImported() {
		return nil
	}
	limit := ratelimit.Limit{
		Board:     w.Def.Incarnation,
		User:      cmp.Or(w.Event.User, w.Event.Member),
		PerSecond: int(w.Def.EventsPerUserPerSecond),
	}
	if s.cfg.Users.Allow(limit, now) {
		return nil
	}
	s.rateLimited.Inc()
	return problem.New(problem.RateLimited, "the user is over the board's limit of %d events a second", limit.PerSecond)
}

// Delete removes a member's entry from a board, and reports whether there was one.
func (s *Scores) Delete(ctx context.Context, caller Caller, name, member string) (existed bool, _ error) {
	def, err := findLatest(ctx, s.cfg.Catalog, board.KindBoard, name)
	if err != nil {
		return false, err
	}
	write := &board.Write{Def: def, KeyName: caller.KeyName, Event: &board.Event{Member: member, Op: board.OpDelete}}
	err = writeAll(ctx, s.cfg.Writer, write)
	return write.Result.Outcome == board.OutcomeApplied, err
}

// SetSegments changes the segments of a member's entry in the open period. An empty value takes them out of one.
func (s *Scores) SetSegments(
	ctx context.Context, caller Caller, name, member string, values map[string]string,
) (board.Result, error) {
	def, err := findLatest(ctx, s.cfg.Catalog, board.KindBoard, name)
	if err != nil {
		return board.Result{}, err
	}
	event := &board.Event{Member: member, Op: board.OpSegments, Segments: values}
	write := &board.Write{Def: def, KeyName: caller.KeyName, Event: event}
	if refusal := translate(write, def, s.cfg.Clock.Now()); refusal != nil {
		return board.Result{}, refusal
	}
	err = writeAll(ctx, s.cfg.Writer, write)
	write.Result.Def = def
	return write.Result, err
}

// EventRef names one of a member's events on a board, by its ID or else by its Ref.
type EventRef struct {
	Board, Member, ID string
	Ref               history.Ref
}

// Void takes one event back.
func (s *Scores) Void(ctx context.Context, caller Caller, event EventRef) (board.Result, error) {
	def, err := findLatest(ctx, s.cfg.Catalog, board.KindBoard, event.Board)
	if err != nil {
		return board.Result{}, err
	}
	request := audit.VoidRequest{
		Board:   def,
		Member:  event.Member,
		ID:      event.ID,
		Ref:     event.Ref,
		KeyName: caller.KeyName,
	}
	return s.cfg.Voider.Void(ctx, request)
}

// VoidUser takes back all of a user's events on a board.
func (s *Scores) VoidUser(ctx context.Context, caller Caller, name, user string) (audit.UserVoid, error) {
	if err := checkUser(user); err != nil {
		return audit.UserVoid{}, err
	}
	def, err := findLatest(ctx, s.cfg.Catalog, board.KindBoard, name)
	if err != nil {
		return audit.UserVoid{}, err
	}
	return s.cfg.Voider.VoidUser(ctx, def, user, caller.KeyName)
}
