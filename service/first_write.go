package service

import (
	"context"
	"slices"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/internal/problem"
)

// AutoCreate says which missing boards a first write creates.
type AutoCreate string

// The zero value is the same as AutoCreateAll.
const (
	AutoCreateAll       AutoCreate = "all"
	AutoCreateTemplates AutoCreate = "templates"
	AutoCreateNone      AutoCreate = "none"
)

// firstEventBytes is more than a member takes on a new board, besides their id and meta.
const firstEventBytes = 800

// findBoards gives each write its board or a refusal. A missing board is created, unless no event would be taken on
// it: a refused write must not fix a board's decimals or order, or take memory.
//
// This node's own catalog will do while it has every board. If one of them has been deleted meanwhile, the shard says
// so.
func (s *Scores) findBoards(ctx context.Context, caller Caller, writes []board.Write, latest bool) error {
	var missing []*board.Write
	boards, err := s.cfg.Catalog.Local()
	if err == nil {
		missing = lookUp(boards, writes)
	}
	if latest || err != nil || len(missing) > 0 {
		boards, err = s.cfg.Catalog.Latest(ctx)
		if err != nil {
			return err
		}
		missing = lookUp(boards, writes)
	}
	if len(missing) == 0 {
		return nil
	}
	return s.createBoards(ctx, caller, boards, missing)
}

// lookUp gives each write its board. It returns those that have none, or whose board has a trial that they must end.
func lookUp(boards *catalog.Catalog, writes []board.Write) (missing []*board.Write) {
	var def *board.Definition
	for i := range writes {
		w := &writes[i]
		if i == 0 || w.Event.Board != writes[i-1].Event.Board {
			def = boards.Get(board.KindBoard, w.Event.Board)
		}
		w.Def = def
		w.Blocked = boards.Rulings().IsBlocked(w.Event.User)
		if def == nil || def.NeedsToStayEmpty() {
			missing = append(missing, w)
		}
	}
	return missing
}

func (s *Scores) createBoards(
	ctx context.Context, caller Caller, boards *catalog.Catalog, writes []*board.Write,
) error {
	var requests []catalog.Request
	requestOf := map[string]int{}
	idRefusals := map[int]*problem.Error{}
	bytes := 0
	for _, w := range writes {
		event := w.Event
		var request catalog.Request = catalog.SetTrial{Name: event.Board}
		if w.Def == nil {
			// In a region with peers, a default board might be in the way of a global one that has yet to arrive.
			onlyByTemplate := s.cfg.HasPeers || s.cfg.AutoCreate == AutoCreateTemplates
			ensure := catalog.Ensure{Name: event.Board, OnlyByTemplate: onlyByTemplate}
			w.Refusal = s.refusalOnNewBoard(boards, ensure, event, idRefusals)
			request = ensure
		}
		if _, listed := requestOf[event.Board]; !listed && w.Refusal == nil {
			requestOf[event.Board] = len(requests)
			requests = append(requests, request)
			bytes += board.NewBoardBytes + firstEventBytes + len(event.Member) + len(event.Meta)
		}
	}
	if len(requests) == 0 {
		return nil
	}
	results := slices.Repeat([]catalog.Result{{Err: board.ErrNoRoom}}, len(requests))
	if int64(bytes) <= s.cfg.Memory.Room() {
		var err error
		// If one creation has to be tried again, no event is taken, or a source's seq would pass that board's events.
		results, err = s.cfg.Catalog.Change(ctx, caller.KeyName, requests...)
		if err != nil {
			return err
		}
	}
	for _, w := range writes {
		at, listed := requestOf[w.Event.Board]
		if !listed {
			continue
		}
		w.Def = results[at].Definition
		w.Refusal = nil
		w.CreatedBoard = results[at].Created
		results[at].Created = false // Only the board's first event says so.
		if err := results[at].Err; err != nil {
			w.Refusal = problem.From(err)
		}
	}
	return nil
}

// refusalOnNewBoard returns nil if a board may be created for an event. idRefusals remembers the shards' answers.
func (s *Scores) refusalOnNewBoard(
	boards *catalog.Catalog, ensure catalog.Ensure, event *board.Event, idRefusals map[int]*problem.Error,
) *problem.Error {
	if s.cfg.AutoCreate == AutoCreateNone {
		return problem.New(problem.BoardNotFound,
			"there is no board %q, and --auto-create is none; define it first with PUT", event.Board)
	}
	def, refusal := boards.RulesForNewBoard(ensure)
	if refusal != nil {
		return refusal
	}
	if _, defined := board.FindFactor(def.Actions, event.Action); event.Op == board.OpAction && !defined {
		return board.UnknownAction(def, event.Action)
	}
	if refusal := translate(&board.Write{Event: event}, def, s.cfg.Clock.Now()); refusal != nil || event.ID == "" {
		return refusal
	}
	number := board.ShardOf(event.Member, s.cfg.Shards)
	if _, asked := idRefusals[number]; !asked {
		idRefusals[number] = s.cfg.RoomForID(number)
	}
	return idRefusals[number]
}
