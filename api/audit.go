package api

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"io"
	"math"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/internal/features"
	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/when"
	"github.com/rungdb/rung/internal/wire"
)

type auditEvent struct {
	Ref     string  `json:"ref"`
	Board   string  `json:"board,omitempty" doc:"Absent for hiding, which covers all boards of an entity."`
	Member  string  `json:"member,omitempty"`
	Entity  string  `json:"entity,omitempty" doc:"Absent for member."`
	ID      string  `json:"id,omitempty"`
	At      instant `json:"at"`
	Arrival instant `json:"arrival"`
	Op      string  `json:"op" doc:"add, set, best, action, delete, void, hide or unhide; of a board define, delete, close or replace."`
	Operand decimal `json:"operand,omitzero"`
	Outcome string  `json:"outcome" enum:"applied,unchanged,duplicate,refused"`
	Before  decimal `json:"before,omitzero" doc:"Absent while the member had no score."`
	After   decimal `json:"after,omitzero"`
	Key     string  `json:"key,omitempty" doc:"The name of the API key that sent it."`

	Period      string      `json:"period,omitempty"`
	RuleVersion uint32      `json:"ruleVersion,omitzero" required:"false"`
	Action      string      `json:"action,omitempty"`
	Count       uint32      `json:"count,omitzero" required:"false"`
	Tags        []string    `json:"tags,omitempty"`
	User        string      `json:"user,omitempty" doc:"A keyed hash, which differs from board to board."`
	Source      string      `json:"source,omitempty"`
	Seq         uint64      `json:"seq,omitzero" required:"false"`
	Meta        object      `json:"meta,omitempty"`
	Code        string      `json:"code,omitempty" doc:"Of a refusal."`
	Detail      string      `json:"detail,omitempty" doc:"A refusal's cause, or a hide's reason."`
	Voids       string      `json:"voids,omitempty" doc:"The ref of the event that a void took back."`
	Region      string      `json:"region,omitempty" doc:"The other region that it came from."`
	Definition  *definition `json:"definition,omitempty" doc:"Of a board, after the change."`
}

func describeEvent(catalog *board.Catalog, e history.Event) auditEvent {
	a := auditEvent{
		Ref: e.String(), Board: e.Board, At: instant(e.Arrival()), Arrival: instant(e.Arrival()), Op: e.Op(), Outcome: e.Outcome(), Key: e.KeyName(),
	}
	if def := e.Change.GetDefined(); e.Change != nil {
		if a.Region = e.Change.Origin; def != nil && def.Counter == nil {
			a.Definition, a.RuleVersion = new(describe(def)), def.Version
		}
		if cuts := def.GetSeasons().GetCuts(); a.Op == "close" && len(cuts) > 0 {
			a.Period = board.CalendarOf(def).ID(cuts[len(cuts)-1].Period)
		}
		return a
	}
	r, sent := e.Record, e.Record.Event
	score := func(st *stored.Standing) decimal {
		if st == nil {
			return ""
		}
		return decimal(fixed.Format(st.Score, e.Decimals))
	}
	a.Member, a.ID, a.At, a.Before, a.After = sent.Member, sent.Id, cmp.Or(instant(sent.GetAt()), a.At), score(r.Before), score(r.After)
	a.RuleVersion, a.Action, a.Source, a.Seq, a.Meta, a.Region = r.RuleVersion, sent.Action, sent.Source, sent.Seq, sent.Meta, r.Origin
	a.Entity, a.Count, a.Tags, a.User = sent.Entity, sent.Count, sent.Tags, hex.EncodeToString(sent.User)
	a.Code, a.Detail = r.Refusal.GetCode(), r.Refusal.GetDetail()+sent.Reason
	if at := strings.LastIndexByte(a.Source, '@'); at > 0 && strings.HasPrefix(a.Source, importSource) {
		a.Source = a.Source[:at]
	}
	if board.HasOperand(sent.Op) && sent.Unusable == nil && (sent.Op != stored.Op_OP_ACTION || board.Counted(r)) {
		a.Operand = score(&stored.Standing{Score: sent.Operand})
	}
	if def := catalog.Named(sent.Board); def.GetPeriods() != nil && r.Period > 0 {
		a.Period = board.CalendarOf(def).ID(r.Period)
	}
	if sent.Op == stored.Op_OP_VOID {
		a.Voids = history.Ref{Lineage: e.Lineage, Place: sent.Voids}.String()
	}
	return a
}

// search walks the audit trail, and passes on the events that the query asks for.
type search func(ctx context.Context, take func(auditEvent) error) (features.Lacks, error)

type trailWalk func(context.Context, features.Trail, func(history.Event) error) (features.Lacks, error)

// search does not use the call afterwards, so it can outlive it.
func (c *call) search(walk trailWalk) (search, error) {
	catalog, err := c.boards()
	if err != nil {
		return nil, err
	}
	trail, name, bounds := features.Trail{Member: c.member}, c.text(paramBoard), [2]int64{math.MinInt64, math.MaxInt64}
	for i, p := range []param{paramFrom, paramTo} {
		if c.text(p) != "" {
			t, err := when.Parse(c.text(p))
			if bounds[i] = t.UnixNano(); err != nil {
				return nil, invalid("%s: %v", p.name, err)
			}
		}
	}
	entity, err := entityOf(c)
	if err != nil {
		return nil, err
	}
	oneEntity := trail.Member != "" || c.text(paramEntity) != ""
	if oneEntity {
		if err := checkEntity(catalog.Get(name), entity); err != nil {
			return nil, err
		}
	}
	if bounds[0] > 0 {
		trail.Since = bounds[0] - 2*int64(board.MaxAhead)
	}
	after, err := c.after(eventListSeed)
	if after != "" {
		trail.After, err = history.ParseRef(after)
	}
	return func(ctx context.Context, take func(auditEvent) error) (features.Lacks, error) {
		return walk(ctx, trail, func(e history.Event) error {
			at := cmp.Or(e.Record.GetEvent().GetAt(), e.Arrival())
			if name != "" && e.Board != name && e.Board != "" || at < bounds[0] || at > bounds[1] || e.Board == "" && name != "" && trail.Member == "" {
				return nil
			}
			if oneEntity && e.Record.GetEvent().GetEntity() != entity {
				return nil
			}
			return take(describeEvent(catalog, e))
		})
	}, err
}

type eventList struct {
	Events     []auditEvent `json:"events" doc:"Oldest first."`
	Next       string       `json:"next,omitempty" doc:"The cursor of the next page, while more follow."`
	Incomplete string       `json:"incomplete,omitempty" doc:"Why some events that should be held are missing."`
}

func (c *call) memberEvents() error { return c.listEvents(c.region.Events) }
func (c *call) listChanges() error  { return c.listEvents(c.region.Changes) }

func (c *call) listEvents(walk trailWalk) error {
	find, err := c.search(walk)
	if err != nil {
		return err
	}
	var list eventList
	lacks, err := find(context.Background(), func(e auditEvent) error {
		if n := len(list.Events); n == c.number(paramListLimit) {
			list.Next = nameCursor(list.Events[n-1].Ref, eventListSeed)
			return features.ErrEnough
		}
		list.Events = append(list.Events, e)
		return nil
	})
	if list.Incomplete = strings.ToValidUTF8(lacks.Detail, "?"); err != nil {
		return err
	}
	return reply(c, http.StatusOK, list)
}

// exportEvents breaks off if the database is down, rather than pass a part for the whole.
func (c *call) exportEvents() error {
	c.member = c.text(paramMember)
	if c.member != "" {
		if err := board.CheckMember(c.member); err != nil {
			return err
		}
	}
	find, err := c.search(c.region.Events)
	if err != nil {
		return err
	}
	if err := c.region.HistoryUp(); err != nil {
		return err
	}
	if err := c.noteIncomplete(); err != nil {
		return err
	}
	all := func(ctx context.Context, take func(auditEvent) error) error {
		lacks, err := find(ctx, take)
		if lacks.Down {
			return errors.New(lacks.Detail)
		}
		return err
	}
	if c.text(paramEventFormat) == "parquet" {
		return pipeParquet(c, func(ctx context.Context, take func(eventRow) error) error {
			return all(ctx, func(e auditEvent) error { return take(eventRowOf(e)) })
		})
	}
	return c.pipe(linesType, func(ctx context.Context, to io.Writer) error {
		return all(ctx, func(e auditEvent) error {
			line, err := json.Marshal(e)
			if err == nil {
				_, err = to.Write(append(line, '\n'))
			}
			return err
		})
	})
}

// noteIncomplete looks for missing events before an export begins, as the stream has no place to say so.
func (c *call) noteIncomplete() error {
	probe, err := c.search(func(ctx context.Context, t features.Trail, _ func(history.Event) error) (features.Lacks, error) {
		return c.region.MissingEvents(ctx, t)
	})
	if err != nil {
		return err
	}
	lacks, err := probe(context.Background(), nil)
	if lacks.Detail != "" && !lacks.Down {
		c.setHeader("Rung-Incomplete", lacks.Detail)
	}
	return err
}

type voidRequest struct {
	Member label  `json:"member"`
	ID     label  `json:"id,omitempty" doc:"The event's id. Give this or ref."`
	Ref    string `json:"ref,omitempty" doc:"As the member's events list it."`
}

func (c *call) void() error {
	body, err := decodeBody[voidRequest](c)
	if err == nil {
		err = board.CheckMember(string(body.Member))
	}
	if err != nil {
		return err
	} else if (body.ID == "") == (body.Ref == "") || len(body.ID) > maxLabelBytes {
		return invalid("give either the event's id, of at most %d bytes, or its ref", maxLabelBytes)
	}
	req := &wire.VoidRequest{Member: string(body.Member), Id: string(body.ID), KeyName: c.keyName}
	if body.Ref != "" {
		ref, err := history.ParseRef(body.Ref)
		if req.Ref = (&wire.Position{Lineage: ref.Lineage, Sequence: ref.Place}); err != nil {
			return err
		}
	}
	if req.Board, err = c.boardToWrite(); err != nil {
		return err
	}
	r, err := c.region.Void(context.Background(), req)
	if err != nil {
		return err
	}
	w := &actors.Write{Board: req.Board, Event: &stored.Event{Member: req.Member}, Result: actors.Result{Outcome: r.Outcome, Standing: r.After}}
	return c.send(http.StatusOK, appendResult(c.out, w, 0))
}

func (c *call) erase() error {
	entity, err := entityOf(c)
	if err != nil {
		return err
	}
	receipt, err := c.region.Erase(context.Background(), entity, c.member, c.keyName)
	if err != nil {
		return err
	}
	c.setHeader("Location", "/v1/erasures/"+receipt.ID)
	return reply(c, http.StatusAccepted, receipt)
}

func (c *call) getReceipt() error {
	receipt, err := c.region.Receipt(context.Background(), c.id)
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, receipt)
}
