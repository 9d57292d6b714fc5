package api

import (
	"time"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wire"
)

// firstEventBytes is more than a member takes on a new board, besides their id and meta.
const firstEventBytes = 800

// findBoards gives each write its board or a refusal. A missing board is created, unless no event
// would be taken on it: a refused write must not fix a board's decimals or order, or take memory.
func (c *call) findBoards(list []event, writes []actors.Write, now time.Time) error {
	catalog, err := c.region.BoardsToWrite()
	if err != nil {
		return err
	}
	var def *board.Definition
	var missing []int
	for i := range list {
		if i == 0 || list[i].Board != list[i-1].Board {
			def = catalog.Get(list[i].Board)
		}
		writes[i].Board = def
		if def == nil {
			missing = append(missing, i)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return c.createBoards(list, writes, missing, now)
}

// createBoards takes the indexes of the events whose boards are missing.
func (c *call) createBoards(list []event, writes []actors.Write, missing []int, now time.Time) error {
	var requests []*wire.CatalogRequest
	var eventBytes int
	requestOf := map[string]int{}
	idRefusals := map[int]*problem.Error{}
	for _, i := range missing {
		e := &list[i]
		refusal := c.refusalOnNewBoard(e, now)
		if refusal == nil && e.ID != "" {
			shard := board.ShardOf(string(e.Member), c.region.Shards())
			if _, asked := idRefusals[shard]; !asked {
				idRefusals[shard] = c.region.RoomForID(shard)
			}
			refusal = idRefusals[shard]
		}
		writes[i].Result.Refusal = refusal
		if _, listed := requestOf[e.Board]; !listed && refusal == nil {
			requestOf[e.Board] = len(requests)
			requests = append(requests, &wire.CatalogRequest{Request: &wire.CatalogRequest_Ensure{Ensure: e.Board}})
			eventBytes += firstEventBytes + len(e.Member) + len(e.Meta)
		}
	}
	if len(requests) == 0 {
		return nil
	}
	var created []*wire.CatalogResult
	noRoom := c.region.RoomForBoards(len(requests), eventBytes)
	if noRoom == nil {
		var err error
		// If one is to be tried again, no event is taken: a source's mark would pass it.
		created, err = c.region.Change(c.keyName, requests...)
		if err != nil {
			return err
		}
	}
	for _, i := range missing {
		at, listed := requestOf[list[i].Board]
		switch {
		case !listed:
		case noRoom != nil:
			writes[i].Result.Refusal = noRoom
		default:
			writes[i].Board, writes[i].Result.Refusal = created[at].Definition, created[at].Refusal.Problem()
		}
	}
	return nil
}

// refusalOnNewBoard returns nil if a board with the default rules may be created for an event.
func (c *call) refusalOnNewBoard(e *event, now time.Time) *problem.Error {
	switch {
	case c.region.HasPeers():
		// It may be a global board that has yet to arrive, and a default one would be in its way.
		return problem.New(problem.BoardNotFound,
			"there is no board %q; in a region with peers, define it first with PUT", e.Board)
	case e.Action != "":
		return board.UnknownAction(board.Default(e.Board), string(e.Action))
	}
	return e.record(board.Default(e.Board), "", now).Unusable.Problem()
}
