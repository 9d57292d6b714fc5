package seasons

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/clock"
	"github.com/rungdb/rung/internal/duequeue"
	"github.com/rungdb/rung/internal/retry"
	"github.com/rungdb/rung/regions"
)

const (
	scheduleInterval = 100 * time.Millisecond
	// boardsPerCall is how many boards a job usually takes at a time, which a call to a shard can carry.
	boardsPerCall = 128
	// A job that fails is tried again after a pause that grows from the first of these to the second.
	firstRetry, lastRetry = 250 * time.Millisecond, 30 * time.Second
)

// schedule holds some boards by when one job next needs to look at them. It is only in memory: a new
// owner of the catalog begins by looking at every board.
type schedule struct {
	cfg *Config
	job string
	// concerns picks the job's boards.
	concerns     func(*board.Definition) bool
	failures     prometheus.Counter
	boardsPerRun int

	mu    sync.Mutex
	queue *duequeue.Queue[board.Incarnation]

	// Only run uses the remaining fields. The boards that changed up to seenRevision have been put in the queue.
	seenRevision, lastRestore uint64
	lastTime                  time.Time
}

// workFunc does a job for some boards, and puts each in the schedule again as needed.
type workFunc func(ctx context.Context, defs []*board.Definition) error

func hasPeriods(def *board.Definition) bool { return def.Periods != nil }

func newSchedule(cfg *Config, job string, concerns func(*board.Definition) bool) *schedule {
	return &schedule{
		cfg:          cfg,
		job:          job,
		concerns:     concerns,
		boardsPerRun: boardsPerCall,
		failures:     cfg.Failures.WithLabelValues(job),
		queue:        duequeue.New[board.Incarnation](),
	}
}

// dueBy has a board looked at no later than a time.
func (s *schedule) dueBy(incarnation board.Incarnation, due int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue.Set(incarnation, min(due, s.queue.TimeOf(incarnation)))
}

func (s *schedule) dueNow(incarnation board.Incarnation) { s.dueBy(incarnation, 0) }

// takeDue removes some boards whose time has come, and returns those that still exist.
func (s *schedule) takeDue(boards *catalog.Catalog, now int64) (defs []*board.Definition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var taken []board.Incarnation
	for incarnation := range s.queue.Due(now) {
		taken = append(taken, incarnation)
		if def := boards.ByIncarnation(incarnation); def != nil && !def.Partial && s.concerns(def) {
			defs = append(defs, def)
		}
		if len(defs) == s.boardsPerRun {
			break
		}
	}
	for _, incarnation := range taken {
		s.queue.Set(incarnation, duequeue.Never)
	}
	return defs
}

// run has the work done on the boards that are due, while this node owns the catalog.
func (s *schedule) run(ctx context.Context, work workFunc) {
	pauses := retry.Doubling(firstRetry, lastRetry)
	s.cfg.Env.Every(ctx, scheduleInterval, func(time.Time) {
		if s.cfg.Clock.Confirmed() != nil {
			return
		}
		now := s.cfg.Clock.Settled()
		boards := s.addChangedBoards(now)
		for boards != nil && ctx.Err() == nil {
			defs := s.takeDue(boards, now.UnixNano())
			if len(defs) == 0 {
				return
			}
			if err := work(ctx, defs); err != nil && ctx.Err() == nil {
				s.retryLater(defs, pauses.NextBackOff(), err)
			} else {
				pauses.Reset()
			}
		}
	})
}

// addChangedBoards returns the catalog, or nil if it is not this node's turn to work.
func (s *schedule) addChangedBoards(now time.Time) *catalog.Catalog {
	boards, err := s.cfg.Catalog.Local()
	if err != nil || !s.cfg.Directory.Owns(s.cfg.Directory.CatalogSlot()) {
		s.seenRevision = 0
		return nil
	}
	// After a restore, or when the clock has been set back, any board's time may be off.
	if boards.LastRestore() != s.lastRestore || s.lastTime.Sub(now) > clock.Tolerance {
		s.seenRevision = 0
	}
	for def := range boards.Periods().ChangedAfter(s.seenRevision) {
		s.dueNow(def.Incarnation)
	}
	for incarnation := range boards.Rulings().BoardsRuledAfter(s.seenRevision) {
		s.dueNow(incarnation)
	}
	s.seenRevision = boards.Revision()
	s.lastRestore = boards.LastRestore()
	s.lastTime = now
	return boards
}

func (s *schedule) retryLater(defs []*board.Definition, pause time.Duration, cause error) {
	s.failures.Inc()
	if pause > time.Second {
		s.cfg.Logger.Warn("cannot "+s.job+"; trying again", "err", cause)
	}
	for _, def := range defs {
		s.dueBy(def.Incarnation, s.cfg.Clock.Settled().Add(pause).UnixNano())
	}
}

// nextLook spaces out the looks at a board that has been waiting for another region.
func nextLook(now, waitingSince int64) int64 {
	return now + min(max((now-waitingSince)/20, int64(regions.RequestInterval)), int64(30*time.Second))
}
