package service

import (
	"context"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/cluster/routing"
	"github.com/rungdb/rung/internal/eventjson"
	"github.com/rungdb/rung/seasons"
)

// Rulings disqualifies members in final periods, and blocks users. Both reach all regions.
type Rulings struct {
	Writer  *routing.Writer
	Catalog Catalog
	Finals  *seasons.Rulings
}

// RulingRequest names a member of a final period. Unless Against is set, it reinstates them.
type RulingRequest struct {
	Board, PeriodID, Member, Reason string
	Against                         bool
}

// Ruled is the outcome of a RulingRequest.
type Ruled struct {
	Table  board.Table
	Period seasons.Period
	// IsApplied is false while the standings are still being amended.
	IsApplied bool
}

// Rule puts the ruling, with its reason, in the member's audit trail first. The catalog then gets it without a name.
func (r *Rulings) Rule(ctx context.Context, caller Caller, request RulingRequest) (ruled Ruled, err error) {
	if err := board.CheckMember(request.Member); err != nil {
		return ruled, err
	}
	if len(request.Reason) > maxReasonBytes {
		return ruled, invalid("reason has %d bytes, and the limit is %d", len(request.Reason), maxReasonBytes)
	}
	if ruled.Table, err = r.Finals.Find(ctx, request.Board, request.PeriodID, request.Member); err != nil {
		return ruled, err
	}
	event := &board.Event{
		Member: request.Member, Op: board.OpReinstate, Period: ruled.Table.Period, Reason: request.Reason,
	}
	if request.Against {
		event.Op = board.OpDisqualify
	}
	write := &board.Write{Def: ruled.Table.Def, KeyName: caller.KeyName, Event: event}
	if err := writeAll(ctx, r.Writer, write); err != nil {
		return ruled, err
	}
	ruled.Period, ruled.IsApplied, err = r.Finals.Rule(
		ctx, ruled.Table, request.Member, request.Against, caller.KeyName)
	return ruled, err
}

// SetBlocked stops or resumes the counting of a user's events, on all boards.
func (r *Rulings) SetBlocked(ctx context.Context, caller Caller, user string, blocked bool) error {
	if err := checkUser(user); err != nil {
		return err
	}
	ruling := board.Ruling{Subject: board.UserSubject(user), Against: blocked}
	_, err := changeCatalog(ctx, r.Catalog, caller, catalog.Rule{Ruling: ruling})
	return err
}

// IsBlocked shows every acknowledged change.
func (r *Rulings) IsBlocked(ctx context.Context, user string) (bool, error) {
	if err := checkUser(user); err != nil {
		return false, err
	}
	boards, err := r.Catalog.Latest(ctx)
	return err == nil && boards.Rulings().IsBlocked(user), err
}

func checkUser(user string) error { return board.CheckText("the user", user, eventjson.MaxLabelBytes) }
