package seasons

import (
	"cmp"
	"context"
	"encoding/hex"
	"slices"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/internal/problem"
)

// The states of a period.
const (
	StateOpen    = "open"
	StateClosing = "closing"
	StateReview  = "review"
	StateFinal   = "final"
)

// Period describes one of a board's periods in one scope, as the API and the webhook show it.
type Period struct {
	Number     int64     `json:"-"`
	ID         string    `json:"id"`
	Start      time.Time `json:"start"`
	End        time.Time `json:"end,omitzero" required:"false" doc:"Absent while a manual period is open."`
	State      string    `json:"state" enum:"open,closing,review,final"`
	Total      *int      `json:"total,omitempty" doc:"When final."`
	Checksum   string    `json:"checksum,omitempty" doc:"When final."`
	Stored     bool      `json:"stored,omitzero" required:"false" doc:"The history database has a checked copy of it."`
	Archived   bool      `json:"archived,omitzero" required:"false" doc:"It is read from the history database."`
	WaitingFor []string  `json:"waitingFor,omitempty" doc:"Regions that seem to keep it from becoming final."`
	Without    []string  `json:"without,omitempty" doc:"Regions whose last scores the final global standings may lack."`

	Revision int `json:"revision,omitzero" required:"false" doc:"When final: 1, and one more with each amendment."`

	Revisions []Revision `json:"revisions,omitempty" doc:"Once amended: the first revision, and the latest ones."`

	NextPeriod *NextPeriod `json:"nextPeriod,omitempty" doc:"While it is open: the one that closing it would open."`
}

// NextPeriod is the one after the open period.
type NextPeriod struct {
	ID  string    `json:"id"`
	End time.Time `json:"end,omitzero" required:"false" doc:"Absent for a manual period."`
}

// nextAfter returns nil for a tournament.
func nextAfter(table board.Table) *NextPeriod {
	if table.Def.Periods.Every == board.EveryOnce {
		return nil
	}
	periods := calendar.Of(table.Def)
	number := table.Period + 1
	for periods.Skipped(number) {
		number++
	}
	next := &NextPeriod{ID: periods.ID(number)}
	if end := periods.End(number); end != board.Never {
		next.End = time.Unix(0, end).UTC()
	}
	return next
}

// Periods lists boards' periods, and closes them by hand.
type Periods struct {
	cfg    *Config
	shards *shardClient
}

// List describes up to limit periods, from that of a table on. It returns the next number, or 0 at the end.
func (p *Periods) List(ctx context.Context, from board.Table, limit int) (list []Period, next int64, _ error) {
	def := from.Def
	if def.Periods == nil {
		return nil, 0, board.NoPeriods(def)
	}
	boards, err := p.cfg.Catalog.Local()
	if err != nil {
		return nil, 0, err
	}
	from.Period = p.firstToList(ctx, from, boards.Periods().Status(def.Incarnation).Scope(from.Global))
	current := calendar.Of(def).Current(p.cfg.Clock.Now().UnixNano())
	last := min(current, from.Period+int64(limit)-1)
	list, err = p.describe(ctx, boards, from, last)
	for i := range list {
		if list[i].State == StateClosing && from.Global {
			list[i].WaitingFor = p.awaitedRegions(def, list[i].Number)
		}
	}
	if last < current {
		next = last + 1
	}
	return list, next, err
}

// ListBackwards is List from the period of a table back, or from the current one if that is 0.
func (p *Periods) ListBackwards(ctx context.Context, from board.Table, limit int) (_ []Period, next int64, _ error) {
	last := calendar.Of(from.Def).Current(p.cfg.Clock.Now().UnixNano())
	if from.Period != 0 {
		last = min(last, from.Period)
	}
	// One period more shows whether any is older. A second makes up for one that the clock has skipped.
	from.Period = max(last-int64(limit)-1, 1)
	list, _, err := p.List(ctx, from, int(last-from.Period)+1)
	list = slices.DeleteFunc(list, func(period Period) bool { return period.Number > last })
	slices.Reverse(list)
	if len(list) > limit {
		return list[:limit], list[limit].Number, err
	}
	return list, 0, err
}

// firstToList is the period of a table, or the board's first if that is later.
func (p *Periods) firstToList(ctx context.Context, from board.Table, status board.ScopeStatus) int64 {
	def := from.Def
	periods := calendar.Of(def)
	first := cmp.Or(status.First, periods.First())
	if from.Period >= first {
		return from.Period
	}
	// Events may lie in a period that was in its grace when the board was created.
	previous := periods.First() - 1
	if def.Periods.Every != board.EveryManual && periods.GraceEnd(previous) > def.Seasons.Began &&
		status.Final < previous {
		byBoard, _ := p.shards.survey(ctx, def) // Without an answer, the list begins later.
		first = slices.Min(append(byBoard[0].periodsToRecord(def, from.Global), first))
	}
	return max(first, from.Period)
}

func (p *Periods) awaitedRegions(def *board.Definition, period int64) (names []string) {
	for _, region := range p.cfg.RegionFreshness(def) {
		if region.Stale && def.WaivedThrough(region.Region) < period {
			names = append(names, region.Region)
		}
	}
	return names
}

// describe covers the periods from that of a table up to and including last.
func (p *Periods) describe(
	ctx context.Context, boards *catalog.Catalog, from board.Table, last int64,
) ([]Period, error) {
	def := from.Def
	status := boards.Periods().Status(def.Incarnation)
	archived := map[int64]*board.FinalPeriod{}
	if lastArchived := min(last, status.Evicted); from.Period <= lastArchived {
		finals, err := p.cfg.Reader.ArchivedFinals(ctx, def, from.Period, lastArchived)
		if err != nil {
			return nil, err
		}
		for _, final := range finals {
			if final.Global == from.Global {
				archived[final.Period] = final
			}
		}
	}
	now := p.cfg.Clock.Now().UnixNano()
	var list []Period
	for table := from; table.Period <= last; table.Period++ {
		if !calendar.Of(def).Skipped(table.Period) {
			final := cmp.Or(boards.Periods().Final(table.ID()), archived[table.Period])
			period := describePeriod(table, status, final, now)
			list = append(list, period.amendedBy(boards.Rulings().Amendment(table.ID())))
		}
	}
	return list, nil
}

// describePeriod takes the period's record, which is nil unless it is final and needed one.
func describePeriod(table board.Table, status board.PeriodStatus, final *board.FinalPeriod, now int64) Period {
	periods := calendar.Of(table.Def)
	number := table.Period
	period := Period{Number: number, ID: periods.ID(number), State: StateOpen, Archived: number <= status.Evicted}
	span := periods.Span(number)
	switch scope := status.Scope(table.Global); {
	case number <= scope.Final && final == nil:
		period.State = StateFinal
		period.Revision = 1
		period.Total = new(0)
		period.Checksum = hex.EncodeToString(board.NewChecksum(table, nil).Sum())
	case number <= scope.Final:
		period.State = StateFinal
		period.Revision = 1
		period.Total = new(int(final.Total))
		period.Checksum = hex.EncodeToString(final.Checksum)
		period.Without = final.Without
		period.Stored = number <= scope.Stored
		span.Start = final.Start
		span.End = final.End
	case periods.GraceEnd(number) <= now && now < periods.Deadline(number):
		period.State = StateReview
	case span.End <= now:
		period.State = StateClosing
	default:
		period.NextPeriod = nextAfter(table)
	}
	period.Start = time.Unix(0, span.Start).UTC()
	if span.End != board.Never {
		period.End = time.Unix(0, span.End).UTC()
	}
	return period
}

// CloseRequest asks for a period to end now.
type CloseRequest struct {
	Board, PeriodID string
	// Without names the regions that the period's global standings are not to wait for.
	Without []string
	KeyName string
}

// Close ends a period, and returns once its end has come.
func (p *Periods) Close(ctx context.Context, request CloseRequest) (Period, error) {
	table, err := p.find(ctx, request.Board, request.PeriodID)
	if err != nil {
		return Period{}, err
	}
	def := table.Def
	for _, region := range request.Without {
		if def.Sharing == nil || !slices.Contains(p.cfg.Peers, region) {
			return Period{}, problem.New(problem.InvalidRequest,
				"without: %.130q is not a peer that the board is shared with", region)
		}
	}
	table.Def, err = p.change(ctx, request.KeyName,
		catalog.ClosePeriod{Name: def.Name, Period: table.Period, Without: request.Without})
	if err != nil {
		return Period{}, err
	}
	end := time.Unix(0, calendar.Of(table.Def).End(table.Period))
	p.cfg.Env.Sleep(ctx, min(end.Sub(p.cfg.Clock.Now()), time.Second))
	return p.describeOne(ctx, table)
}

// Finalize ends a period's review. The period becomes final a moment later.
func (p *Periods) Finalize(ctx context.Context, name, periodID, keyName string) (Period, error) {
	table, err := p.find(ctx, name, periodID)
	if err != nil {
		return Period{}, err
	}
	if table.Def, err = p.change(ctx, keyName, catalog.EndReview{Name: name, Period: table.Period}); err != nil {
		return Period{}, err
	}
	return p.describeOne(ctx, table)
}

// find returns the regional table of a period. Only an id will do: sent twice, "current" could mean two periods.
func (p *Periods) find(ctx context.Context, name, periodID string) (table board.Table, _ error) {
	boards, err := p.cfg.Catalog.Latest(ctx)
	if err != nil {
		return table, err
	}
	if table.Def, err = boards.Find(board.KindBoard, name); err != nil {
		return table, err
	}
	if table.Def.Periods == nil {
		return table, board.NoPeriods(table.Def)
	}
	table.Period, err = calendar.Of(table.Def).Parse(periodID, p.cfg.Clock.Now().UnixNano())
	return table, err
}

func (p *Periods) change(ctx context.Context, keyName string, request catalog.Request) (*board.Definition, error) {
	results, err := p.cfg.Catalog.Change(ctx, keyName, request)
	if err != nil {
		return nil, err
	}
	return results[0].Definition, results[0].Err
}

func (p *Periods) describeOne(ctx context.Context, table board.Table) (Period, error) {
	boards, err := p.cfg.Catalog.Local()
	if err != nil {
		return Period{}, err
	}
	list, err := p.describe(ctx, boards, table, table.Period)
	if err != nil {
		return Period{}, err
	}
	if len(list) == 0 {
		return Period{}, problem.New(problem.PeriodNotFound,
			"the clock skipped period %s", calendar.Of(table.Def).ID(table.Period))
	}
	return list[0], nil
}
