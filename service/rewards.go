package service

import (
	"context"
	"slices"
	"strings"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/cluster/routing"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/query/reads"
)

// Rewards gives out what members have earned: the rewards of final periods, and tiers of leagues.
type Rewards struct {
	Writer  *routing.Writer
	Catalog Catalog
	Reader  *reads.Reader
	Clock   Clock
	// Region is this region's name, and Peers are the names of the others.
	Region string
	Peers  []string
}

// ClaimRequest names a member's place in final standings. ID may be empty.
type ClaimRequest struct {
	Board, PeriodID, Member, ID string
	Global                      bool
}

// Claim is a reward that has been claimed.
type Claim struct {
	Table board.Table
	// Entry has the member's ordinal rank and band.
	Entry board.Entry
	// IsFirst is false if the same id has made the claim before.
	IsFirst bool
}

// Claim succeeds for one id only, for each member and final period. The member's shard decides that.
func (r *Rewards) Claim(ctx context.Context, caller Caller, request ClaimRequest) (Claim, error) {
	// Regions cannot agree on a claim, so one of them takes all those on global standings.
	if first := slices.Min(append([]string{r.Region}, r.Peers...)); request.Global && first != r.Region {
		return Claim{}, problem.New(problem.BoardConflict,
			"rewards of global standings are claimed in region %s, which is the first by name", first)
	}
	members := []string{request.Member}
	need := reads.Need{Strong: true, Members: members, Global: request.Global, Period: request.PeriodID}
	view, err := r.Reader.Open(ctx, request.Board, need)
	if err != nil {
		return Claim{}, err
	}
	periods := calendar.Of(view.Def)
	switch {
	case !view.Final:
		return Claim{}, problem.New(problem.PeriodNotFinal, "period %s is not final yet", periods.ID(view.Period))
	case view.Period <= periods.LastOver(r.Clock.Now().Add(-board.ClaimsLast).UnixNano()):
		return Claim{}, shard.ClaimsClosed(view.Def, view.Period)
	}
	page, err := view.Members(ctx, members, board.Ordinal)
	if err == nil {
		err = view.Describe(ctx, page)
	}
	if err != nil {
		return Claim{}, err
	}
	if len(page.Entries) == 0 {
		return Claim{}, problem.New(problem.MemberNotFound,
			"member %q is not ranked in period %s", request.Member, periods.ID(view.Period))
	}
	write := &board.Write{Def: view.Def, KeyName: caller.KeyName, Event: &board.Event{
		Member: request.Member, Op: board.OpClaim, ID: request.ID, Period: view.Period, Global: request.Global,
	}}
	err = writeAll(ctx, r.Writer, write)
	return Claim{Table: view.Table, Entry: page.Entries[0], IsFirst: write.Result.Outcome == board.OutcomeApplied}, err
}

// SetTier gives a member a tier from the next period on, whatever their rank in this one. It returns that period's id.
func (r *Rewards) SetTier(ctx context.Context, caller Caller, name, member, tier string) (periodID string, _ error) {
	def, err := findLatest(ctx, r.Catalog, board.KindBoard, name)
	if err != nil {
		return "", err
	}
	if def.League == nil {
		return "", board.NoLeague(def)
	}
	number := slices.Index(def.League.Tiers, tier)
	if number < 0 {
		return "", invalid("tier must be one of %s; found %.70q", strings.Join(def.League.Tiers, ", "), tier)
	}
	periods := calendar.Of(def)
	next := max(periods.At(r.Clock.Now().UnixNano()), 0) + 1
	event := &board.Event{Member: member, Op: board.OpTier, Period: next}
	write := &board.Write{Def: def, KeyName: caller.KeyName, Event: event, Operand: int64(number)}
	return periods.ID(next), writeAll(ctx, r.Writer, write)
}
