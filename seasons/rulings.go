package seasons

import (
	"context"
	"slices"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/problem"
)

const (
	// rulingTimeout is how long a caller waits for the standings to be amended. Large ones take longer.
	rulingTimeout = 20 * time.Second
	rulingPoll    = 20 * time.Millisecond
)

// Rulings disqualifies and reinstates the members of final periods.
type Rulings struct {
	cfg     *Config
	shards  *shardClient
	periods *Periods
}

// Find returns the regional table of a final period in which a member was ranked or hidden, in any scope.
func (r *Rulings) Find(ctx context.Context, name, periodID, member string) (board.Table, error) {
	table, err := r.periods.find(ctx, name, periodID)
	if err != nil {
		return table, err
	}
	def := table.Def
	view, err := r.cfg.Reader.OpenMember(ctx, def.Entity.Name, member, true)
	switch {
	case err != nil:
		return table, err
	case table.Period > view.Boards.Periods().Status(def.Incarnation).Scope(false).Final:
		return table, problem.New(problem.PeriodNotFinal,
			"period %s is not final yet; until then, hide the member or void their events", periodID)
	case view.IsErased:
		return table, shard.ErrErased
	}
	isOfPeriod := func(id board.TableID) bool {
		return id.Board == def.Incarnation && id.Period == table.Period && !id.Snapshot
	}
	if slices.ContainsFunc(view.Entries, func(held shard.HeldEntry) bool { return isOfPeriod(held.Table) }) {
		return table, nil
	}
	placings, err := r.cfg.History.Placings(ctx, member, isOfPeriod)
	if err == nil && len(placings) == 0 {
		err = problem.New(problem.MemberNotFound, "member %q had no score in period %s", member, periodID)
	}
	return table, err
}

// Rule records a ruling on a member of a table that Find has returned. It waits a while for this region's standings to
// show it, and reports whether they do. Global standings that are not final yet will show it when they are.
func (r *Rulings) Rule(
	ctx context.Context, table board.Table, member string, against bool, keyName string,
) (_ Period, isApplied bool, _ error) {
	ruling := board.RulingOnMember(table.Def, table.Period, member, against)
	if _, err := r.periods.change(ctx, keyName, catalog.Rule{Ruling: ruling}); err != nil {
		return Period{}, false, err
	}
	for deadline := r.cfg.Env.Clock.Now().Add(rulingTimeout); ; {
		boards, err := r.cfg.Catalog.Latest(ctx)
		if err != nil {
			return Period{}, false, err
		}
		isApplied = showsRuling(boards, table.Def, ruling)
		if isApplied || r.cfg.Env.Clock.Now().After(deadline) || !r.cfg.Env.Sleep(ctx, rulingPoll) {
			break
		}
	}
	period, err := r.periods.describeOne(ctx, table)
	return period, isApplied, err
}

func showsRuling(boards *catalog.Catalog, def *board.Definition, ruling board.Ruling) bool {
	_, revision := boards.Rulings().Latest(ruling)
	return !slices.ContainsFunc(scopesOf(def, ruling.Period), func(table board.Table) bool {
		amendment := boards.Rulings().Amendment(table.ID())
		isFinal := table.Period <= boards.Periods().Status(def.Incarnation).Scope(table.Global).Final
		return isFinal && (amendment == nil || amendment.Applied < revision)
	})
}

// Claim is a reward that has been claimed.
type Claim struct {
	Member string    `json:"member"`
	ID     string    `json:"id,omitempty"`
	At     time.Time `json:"at"`
}

// ClaimsPlace is where a list of claims goes on. The zero value is its beginning.
type ClaimsPlace struct{ Shard, Offset int }

// Claims lists up to limit of the claims that this region has taken for a table. next is nil at the end.
func (r *Rulings) Claims(
	ctx context.Context, table board.Table, from ClaimsPlace, limit int,
) (claims []Claim, next *ClaimsPlace, _ error) {
	for ; from.Shard < r.cfg.Directory.Shards(); from = (ClaimsPlace{Shard: from.Shard + 1}) {
		entries, err := r.shards.listAside(ctx, from.Shard, table, true, from.Offset, limit-len(claims)+1)
		if err != nil {
			return nil, nil, err
		}
		for _, entry := range entries {
			if len(claims) == limit {
				return claims, &from, nil
			}
			claims = append(claims, Claim{Member: entry.Member, ID: entry.Meta, At: time.Unix(0, entry.Score).UTC()})
			from.Offset++
		}
	}
	return claims, nil, nil
}
