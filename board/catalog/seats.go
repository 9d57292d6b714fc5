package catalog

import (
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// The catalog counts the seats that each tier of a league has given out in a period. Shards take runs of them for
// their members, so that cohorts fill up across shards, and none gets more than its size.

// seatsKey sorts by board, then by period, and then by tier.
func seatsKey(incarnation board.Incarnation, period int64, tier uint32) string {
	return finalKey(board.TableID{Board: incarnation, Period: period}) + string([]byte{byte(tier)})
}

func (e *Edit) takeSeats(r TakeSeats) (first int, _ error) {
	if e.Catalog.ByIncarnation(r.Board) == nil {
		return 0, problem.New(problem.BoardNotFound, "the board was deleted")
	}
	seats := &stored.Seats{Board: r.Board, Period: r.Period, Tier: uint32(r.Tier)}
	before, _ := e.Catalog.periods.seats.Get(seatsKey(seats.Board, seats.Period, seats.Tier))
	seats.Taken = before.GetTaken() + uint64(r.Count)
	e.record(seatsChange(seats))
	return int(before.GetTaken()), nil
}

// Seats returns how many a tier has given out in a table's period. That is forgotten when the period is archived.
func (p *Periods) Seats(table board.TableID, tier int) (taken int, isKnown bool) {
	seats, _ := p.seats.Get(seatsKey(table.Board, table.Period, uint32(tier)))
	return int(seats.GetTaken()), table.Period > p.Status(table.Board).Evicted
}

func seatsChange(seats *stored.Seats) *stored.CatalogChange {
	return &stored.CatalogChange{Change: &stored.CatalogChange_Seats{Seats: seats}}
}

func (p *Periods) setSeats(seats *stored.Seats) {
	p.seats.Set(seatsKey(seats.Board, seats.Period, seats.Tier), seats)
}

func (p *Periods) dropSeatsThrough(incarnation board.Incarnation, period int64) {
	var keys []string
	p.seats.Ascend(seatsKey(incarnation, 0, 0), func(key string, seats *stored.Seats) bool {
		isDropped := seats.Board == incarnation && seats.Period <= period
		if isDropped {
			keys = append(keys, key)
		}
		return isDropped
	})
	for _, key := range keys {
		p.seats.Delete(key)
	}
}
