package audit

import (
	"bytes"
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

const (
	// userVoidTimeout allows for two passes over the journal for each voidsPerRound of a shard's events.
	userVoidTimeout = 10 * time.Minute
	// voidsPerRound fit one batch, with the longest ids and actions.
	voidsPerRound = 700
	// parallelShards leaves some of maxSearches to single voids.
	parallelShards = 2
)

// UserVoid is what became of a user's events on a board.
type UserVoid struct {
	Voided int
	// Left counts the events that still count, as their period is final or later ones are not held.
	Left int
	// Incomplete says why some of the user's events may not have been found, if so.
	Incomplete string
}

// VoidUser takes back all of a user's events on a board that are held. It can be repeated after an error.
func (v *Voider) VoidUser(ctx context.Context, def *board.Definition, user, keyName string) (done UserVoid, _ error) {
	ctx, cancel := context.WithTimeout(ctx, userVoidTimeout)
	defer cancel()
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(parallelShards)
	for number := range v.cfg.Directory.Shards() {
		request := &wire.VoidUserRequest{
			Shard: uint32(number), Board: stored.DefinitionOf(def), User: board.HashUser(def, user), KeyName: keyName,
		}
		group.Go(func() error {
			reply, err := wire.NewVoidsClient(v.cfg.Router.Owner(number)).VoidUser(ctx, request)
			if err != nil {
				return err
			}
			v.cfg.Freshener.Acknowledge(number, reply.Sequence)
			mu.Lock()
			defer mu.Unlock()
			done.Voided += int(reply.Events)
			done.Left += int(reply.Left)
			done.Incomplete = cmp.Or(done.Incomplete, reply.Incomplete)
			return nil
		})
	}
	err := group.Wait()
	return done, err
}

func (s voidServer) VoidUser(ctx context.Context, request *wire.VoidUserRequest) (*wire.VoidUserReply, error) {
	if err := s.searches.begin(ctx); err != nil {
		return nil, err
	}
	defer s.searches.end()
	records := boardRecords{
		cfg: s.cfg, events: s.events, shard: int(request.Shard), def: request.Board.Domain(), useDatabase: true,
	}
	reply := new(wire.VoidUserReply)
	for from, tries := board.Place(0), 1; ; {
		round := userVoidRound{records: records, request: request, reply: reply, byEntry: map[periodMember]*entryVoid{}}
		err := round.run(ctx, from)
		switch {
		case err != nil && problem.From(err).Code == problem.Busy && tries < maxVoidTries:
			tries++
		case err != nil || round.next == 0:
			reply.Sequence = s.cfg.Replicas.Committed(records.shard).Sequence
			return reply, err
		default:
			from, tries = round.next, 1
		}
	}
}

type periodMember struct {
	period int64
	member string
}

// entryVoid takes back the user's events for one member in one period.
type entryVoid struct {
	*shard.Undoing
	start board.Place
	// refusal is why they cannot be taken back, if so. The other members' are all the same.
	refusal problem.Code
}

// tolerate returns an error unless it concerns this member alone.
func (v *entryVoid) tolerate(err error) error {
	if err == nil {
		return nil
	}
	switch code := problem.From(err).Code; code {
	case problem.EventNotFound, problem.PeriodFinal, problem.Overflow, problem.Erased:
		v.refusal = code
		return nil
	}
	return err
}

// userVoidRound takes back up to voidsPerRound of a user's events in one shard, in one batch.
type userVoidRound struct {
	records boardRecords
	request *wire.VoidUserRequest
	reply   *wire.VoidUserReply

	byEntry map[periodMember]*entryVoid
	// inOrder has the same, by their first events.
	inOrder []*entryVoid
	found   int
	// next is the place of the first event that is left for another round, or 0.
	next board.Place
}

func (r *userVoidRound) run(ctx context.Context, from board.Place) error {
	end, err := r.records.cfg.Replicas.Confirm(ctx, r.records.shard)
	if err != nil {
		return err
	}
	w, err := r.records.read(ctx, stored.Needles{r.request.User, stored.NeedleOfVoids()}, from, end, r.find)
	if err != nil {
		return err
	}
	if w.missing.DatabaseDown {
		return unavailable("%s", w.missing.Detail)
	}
	if err := w.checkTrimBySize(ctx, history.Ref{}); err != nil {
		return err
	}
	r.reply.Incomplete = cmp.Or(r.reply.Incomplete, w.missing.Detail)
	if err := r.replayAndCommit(ctx, end); err != nil {
		return err
	}
	for _, void := range r.inOrder {
		if void.refusal == "" {
			r.reply.Events += uint64(void.Len())
		} else if void.refusal != problem.Erased {
			r.reply.Left += uint64(void.Len())
		}
	}
	return nil
}

func (r *userVoidRound) find(at board.Place, record *stored.Record) error {
	key := periodMember{record.Period, record.Event.Member}
	isTarget := record.Counted() && !record.Event.Undo && bytes.Equal(record.Event.User, r.request.User)
	if isTarget && r.found == voidsPerRound {
		r.next = cmp.Or(r.next, at)
		isTarget = false
	}
	if isTarget {
		r.found++
		if r.byEntry[key] == nil {
			void := &entryVoid{Undoing: shard.NewUndoing(r.records.def)}
			void.Several = true
			r.byEntry[key] = void
			r.inOrder = append(r.inOrder, void)
		}
	}
	if void := r.byEntry[key]; void != nil {
		void.Find(at, record, isTarget)
	}
	return nil
}

func (r *userVoidRound) replayAndCommit(ctx context.Context, end journal.Position) error {
	first := board.Place(board.Never)
	for _, void := range r.inOrder {
		void.start = void.Start()
		first = min(first, void.start)
	}
	if first == board.Never {
		return nil
	}
	replay := func(at board.Place, record *stored.Record) error {
		void := r.byEntry[periodMember{record.Period, record.Event.Member}]
		if void == nil || at < void.start || void.refusal != "" {
			return nil
		}
		return void.tolerate(void.Replay(at, record))
	}
	if _, err := r.records.readAll(ctx, first, end, replay); err != nil {
		return err
	}
	return r.records.decide(ctx, &end, replay, func(draft *shard.Draft, def *board.Definition) error {
		for _, void := range r.inOrder {
			if void.NoEffect() || void.refusal != "" {
				continue
			}
			if _, err := draft.Void(def, void.Undoing, r.request.KeyName); void.tolerate(err) != nil {
				return err
			}
		}
		return nil
	})
}
