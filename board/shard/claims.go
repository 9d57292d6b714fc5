package shard

import (
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/when"
	"github.com/rungdb/rung/ranking"
)

type claimKey struct {
	entryKey
	global bool
}

// decideClaim takes a claim whose period is final, and whose member is ranked in it.
func (d *Draft) decideClaim(def *board.Definition, record *stored.Record) (stored.Outcome, *problem.Error) {
	event := record.Event
	record.Period = event.Period
	b := d.state.Boards.get(event.Board)
	if event.Period <= b.progress().GetClaimsClosed() {
		return 0, ClaimsClosed(def, event.Period)
	}
	key := claimKey{entryKey{event.Board, event.Period, event.Member}, event.Global}
	id, claimed := d.claims[key]
	if item, found := b.find(claimsKey(event.Period, event.Global)).get(event.Member); found {
		id = string(item.Meta)
		claimed = true
	}
	switch {
	case claimed && id != "" && id == event.Id:
		return stored.Outcome_OUTCOME_DUPLICATE, nil
	case claimed:
		return 0, problem.New(problem.AlreadyClaimed, "member %q has claimed the reward of period %s already",
			event.Member, calendar.Of(def).ID(event.Period))
	}
	if refusal := d.Room.Take(entryBytes + len(event.Member) + len(event.Id)); refusal != nil {
		return 0, refusal
	}
	if d.claims == nil {
		d.claims = map[claimKey]string{}
	}
	d.claims[key] = event.Id
	return stored.Outcome_OUTCOME_APPLIED, nil
}

// ClaimsClosed refuses a claim that comes too late.
func ClaimsClosed(def *board.Definition, period int64) *problem.Error {
	return problem.New(problem.Late, "the rewards of period %s could be claimed for %s, and that time is over",
		calendar.Of(def).ID(period), when.Duration(board.ClaimsLast))
}

// Claims returns some of the claims of a period, oldest first. Each has its time for a score, and its id for meta.
func (bs *Boards) Claims(wanted board.Table, offset, limit int) (claims []board.Entry) {
	for item := range bs.get(wanted.Def.Incarnation).find(claimsKey(wanted.Period, wanted.Global)).all().From(offset) {
		if len(claims) == limit {
			break
		}
		claims = append(claims, board.Entry{Member: string(item.Member), Score: item.Score, Meta: string(item.Meta)})
	}
	return claims
}

func (b *boardState) applyClaim(event *stored.Event) {
	key := ranking.Key{Score: event.Arrival, Member: event.Member}
	b.ensureTable(claimsKey(event.Period, event.Global)).set(key, []byte(event.Id), false)
}
