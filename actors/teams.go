package actors

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/memory"
	"github.com/rungdb/rung/query"
	"github.com/rungdb/rung/ranking"
)

const (
	// maxTallies bounds the number of rankings of teams that a node keeps, as the Tops pool bounds their memory.
	maxTallies = 4096
	// A tally outlives its last reader by at least tallyIdleAfter. Building one reads the whole board, so it is kept
	// for much longer than a board's top.
	tallyIdleAfter = time.Hour
	// maxTallyBuilds is how often one read starts again because its board was reshaped meanwhile.
	maxTallyBuilds = 3
)

var errTeamsUnsettled = problem.New(problem.Busy, "the board is changing too fast to add up its teams")

// Teams keeps the rankings of teams that are being read. Each is added up once from views of the shards. From then on
// the shards tell it of every change before they acknowledge it, so it is as current as they are.
type Teams struct {
	clock  clockwork.Clock
	pool   *memory.Pool
	shards *Shards

	// byBoard is replaced, never changed, so that shards can read it without a lock. mu is held to replace it.
	byBoard atomic.Pointer[map[board.Incarnation][]*tally]
	mu      sync.Mutex
}

func newTeams(cfg *Config, shards *Shards) *Teams {
	t := &Teams{clock: cfg.Env.Clock, pool: cfg.Memory.Tops, shards: shards}
	t.byBoard.Store(&map[board.Incarnation][]*tally{})
	return t
}

// Read calls read with the ranking of a segment's teams in some shards, which is held still.
func (t *Teams) Read(
	ctx context.Context, table board.Table, segment int, shards []int, read func(*query.TeamRanking),
) error {
	for range maxTallyBuilds {
		found, isNew := t.findOrAdd(table, segment, shards)
		if isNew {
			t.build(found, table)
		}
		select {
		case <-found.built:
		case <-ctx.Done():
			return ctx.Err()
		}
		if found.buildErr != nil {
			return found.buildErr
		}
		// Holding the shards shows that they are loaded and fit the definition, and that no write is half applied.
		var wasRead bool
		err := t.shards.HoldBoard(table.Def, shards, func([]*shard.State) { wasRead = found.read(read) })
		if wasRead || err != nil {
			return err
		}
	}
	return errTeamsUnsettled
}

func (t *Teams) findOrAdd(table board.Table, segment int, shards []int) (_ *tally, isNew bool) {
	now := t.clock.Now().UnixNano()
	t.mu.Lock()
	defer t.mu.Unlock()
	byBoard := *t.byBoard.Load()
	tallies := byBoard[table.Def.Incarnation]
	for _, known := range tallies {
		if known.table == table.ID() && known.segment == segment && known.converted == table.Def.LastConversion() &&
			slices.Equal(known.shards, shards) {
			known.lastRead.Store(now)
			return known, false
		}
	}
	added := &tally{
		table: table.ID(), segment: segment, shards: shards, converted: table.Def.LastConversion(),
		built: make(chan struct{}), ranking: query.NewTeamRanking(table.Def), follows: make([]bool, t.shards.Count()),
	}
	added.lastRead.Store(now)
	next := maps.Clone(byBoard)
	next[table.Def.Incarnation] = append(slices.Clone(tallies), added)
	t.byBoard.Store(&next)
	return added, true
}

// build holds each shard's lock only while it opens and closes a view.
func (t *Teams) build(added *tally, table board.Table) {
	defer close(added.built)
	totals := map[string]*board.TeamTotal{}
	for _, number := range added.shards {
		if added.buildErr == nil {
			added.buildErr = t.addUpShard(added, table, number, totals)
		}
	}
	for _, total := range totals {
		added.add(t.pool, *total)
	}
	if added.buildErr == nil && t.pool.OverCapacity() {
		added.buildErr = t.pool.Refusal(added.bytes())
	}
	if added.buildErr != nil {
		t.retireIf(func(known *tally) bool { return known == added })
	}
}

func (t *Teams) addUpShard(added *tally, table board.Table, number int, totals map[string]*board.TeamTotal) error {
	count := func(share shard.Share) {
		change, counts := added.changeBy(share, 1)
		if total := totals[change.Value]; total != nil {
			total.Add(change)
		} else if counts {
			totals[change.Value] = &change
		}
	}
	s := t.shards.byNumber[number]
	view, err := s.openView(table, func(state *shard.State) {
		added.follow(number)
		for _, slot := range state.Boards.ErasedSlots(table) {
			count(shard.Share{Segments: slot.Segments, Score: slot.Score})
		}
	})
	if view == nil {
		return err
	}
	defer s.closeView(view)
	order := table.Def.Order()
	for item := range ranking.Scan(view) {
		count(shard.ShareOf(order, item))
	}
	return nil
}

// observer returns what tells the tallies of one shard's changes, or nil if there are none. It is valid while the
// shard holds its write lock once: a tally that is added meanwhile cannot open its view until the lock is free.
func (t *Teams) observer(number int) shard.TeamObserver {
	if len(*t.byBoard.Load()) == 0 {
		return nil
	}
	return teamObserver{teams: t, shard: number}
}

type teamObserver struct {
	teams *Teams
	shard int
}

func (o teamObserver) ShareChanged(table board.TableID, before, after shard.Share) {
	for _, known := range (*o.teams.byBoard.Load())[table.Board] {
		if known.table == table && known.isFollowing(o.shard) {
			known.replaceShare(o.teams.pool, before, after)
		}
	}
}

func (o teamObserver) Reshaped(incarnation board.Incarnation) {
	if len((*o.teams.byBoard.Load())[incarnation]) > 0 {
		o.teams.retireIf(func(known *tally) bool { return known.table.Board == incarnation })
	}
}

// retireIdle also retires all but the latest half if there are too many.
func (t *Teams) retireIdle(now time.Time) {
	var lastReads []int64
	for _, tallies := range *t.byBoard.Load() {
		for _, known := range tallies {
			lastReads = append(lastReads, known.lastRead.Load())
		}
	}
	slices.Sort(lastReads)
	idleSince := now.Add(-tallyIdleAfter).UnixNano()
	if len(lastReads) > maxTallies {
		idleSince = max(idleSince, lastReads[len(lastReads)-maxTallies/2])
	}
	if len(lastReads) > 0 && lastReads[0] < idleSince {
		t.retireIf(func(known *tally) bool { return known.lastRead.Load() < idleSince })
	}
}

func (t *Teams) retireAll() { t.retireIf(func(*tally) bool { return true }) }

func (t *Teams) retireIf(shouldRetire func(*tally) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	next := map[board.Incarnation][]*tally{}
	for incarnation, tallies := range *t.byBoard.Load() {
		for _, known := range tallies {
			if shouldRetire(known) {
				known.retire() // Readers must stop trusting it before the shards stop telling it of changes.
			} else {
				next[incarnation] = append(next[incarnation], known)
			}
		}
	}
	t.byBoard.Store(&next)
}
