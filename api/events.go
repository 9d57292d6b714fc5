package api

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/rungdb/rung/audit"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/strictjson"
)

type auditEvent struct {
	Ref     string  `json:"ref"`
	Board   string  `json:"board,omitempty" doc:"Absent for hiding, which covers all boards of an entity."`
	Member  string  `json:"member,omitempty"`
	Entity  string  `json:"entity,omitempty" doc:"Absent for member."`
	ID      string  `json:"id,omitempty"`
	At      instant `json:"at"`
	Arrival instant `json:"arrival"`
	Op      string  `json:"op" doc:"Such as add, void, hide, profile, claim, define or rename."`
	Operand decimal `json:"operand,omitzero"`
	Outcome string  `json:"outcome" enum:"applied,unchanged,duplicate,refused"`
	Before  decimal `json:"before,omitzero" doc:"Absent while the member had no score."`
	After   decimal `json:"after,omitzero"`
	Key     string  `json:"key,omitempty" doc:"The name of the API key that sent it."`

	Period      string       `json:"period,omitempty"`
	RuleVersion uint32       `json:"ruleVersion,omitzero" required:"false"`
	Action      string       `json:"action,omitempty"`
	Count       uint32       `json:"count,omitzero" required:"false"`
	Tags        []string     `json:"tags,omitempty"`
	User        string       `json:"user,omitempty" doc:"A keyed hash, which differs from board to board."`
	Source      string       `json:"source,omitempty"`
	Seq         uint64       `json:"seq,omitzero" required:"false"`
	Meta        object       `json:"meta,omitempty"`
	Code        problem.Code `json:"code,omitempty"`
	Detail      string       `json:"detail,omitempty" doc:"A refusal's cause, or a hide's reason."`
	Voids       string       `json:"voids,omitempty" doc:"The ref of the event that a void took back."`
	Region      string       `json:"region,omitempty" doc:"The other region that it came from."`
	Definition  *definition  `json:"definition,omitempty" doc:"Of a board, after the change."`
	Previous    *definition  `json:"previous,omitempty" doc:"The definition before the change, if that is held."`
	Until       *instant     `json:"until,omitempty" doc:"Of a hide that ends by itself."`

	Voided bool `json:"voided,omitzero" required:"false" doc:"It was taken back. Told in lists of one member or user."`

	BoardDeleted bool `json:"boardDeleted,omitzero" required:"false" doc:"Another board may have the name now."`

	Operands     []decimal `json:"operands,omitempty" doc:"On a board with columns."`
	BeforeScores []decimal `json:"beforeScores,omitempty"`
	AfterScores  []decimal `json:"afterScores,omitempty"`
	IfNewer      bool      `json:"ifNewer,omitzero" required:"false"`
	Undo         bool      `json:"undo,omitzero" required:"false"`
	Blocked      bool      `json:"blocked,omitzero" required:"false" doc:"Its user was, so it counted nothing."`
	Tier         string    `json:"tier,omitempty"`

	Segments map[string]string `json:"segments,omitzero" required:"false" doc:"An empty value took the member out."`
}

func describeEvent(event audit.Event) auditEvent {
	score := func(standing *board.Standing) decimal {
		if standing == nil {
			return ""
		}
		return strictjson.DecimalOf(standing.Score, event.Columns[0].Decimals)
	}
	row := func(standing *board.Standing) []decimal {
		if standing == nil {
			return nil
		}
		return describeRow(event.Columns, *standing)
	}
	described := auditEvent{
		Ref: event.Ref.String(), Board: event.Board, Member: event.Member, Entity: event.Entity, ID: event.ID,
		At: instant(event.At), Arrival: instant(event.Arrival), Op: event.Op, Outcome: event.Outcome,
		Operand: score(event.Operand), Before: score(event.Before), After: score(event.After),
		Key: event.KeyName, Period: event.Period, RuleVersion: event.RuleVersion,
		Action: event.Action, Count: event.Count, Tags: event.Tags, User: hex.EncodeToString(event.User),
		Source: event.Source, Seq: event.Seq, Meta: event.Meta,
		Code: event.Code, Detail: event.Detail, Region: event.Region,
		Operands: row(event.Operand), BeforeScores: row(event.Before), AfterScores: row(event.After),
		IfNewer: event.IfNewer, Undo: event.Undo, Blocked: event.Blocked, Tier: event.Tier, Segments: event.Segments,
		Voided: event.Voided, BoardDeleted: event.BoardDeleted, Until: (*instant)(event.Until),
	}
	if event.Voids != nil {
		described.Voids = event.Voids.String()
	}
	if event.Definition != nil {
		described.Definition = new(describeBoard(event.Definition))
	}
	if event.Previous != nil {
		described.Previous = new(describeBoard(event.Previous))
	}
	return described
}

// trailQuery reads a request's search of the audit trail. member may be empty.
func trailQuery(r *request, member string) (q audit.Query, _ error) {
	boards, err := readCatalog(r)
	if err != nil {
		return q, err
	}
	q = audit.Query{
		Member: member, Board: r.query.text(paramBoard), User: r.query.text(paramEventUser),
		Period: r.query.text(paramEventPeriod), ID: r.query.text(paramEventID), NewestFirst: r.query.isNewestFirst(),
	}
	if scope := r.scope(); scope != nil {
		q.Allows = scope.Allows
	}
	if q.Board != "" {
		if err := checkScope(r.scope(), q.Board); err != nil {
			return q, err
		}
	}
	if q.From, err = r.query.time(paramFrom); err != nil {
		return q, err
	}
	if q.To, err = r.query.time(paramTo); err != nil {
		return q, err
	}
	entity, err := r.query.entity()
	if err != nil {
		return q, err
	}
	if member != "" || r.query.has(paramEntity) {
		q.Entity = &entity
		if def := boards.Get(board.KindBoard, q.Board); def != nil && def.Entity.Name != entity {
			return q, invalid("the ids of board %q stand for %s, not %s; give entity=%[2]s",
				def.Name, def.Entity, board.Entity{Name: entity})
		}
	}
	after, err := r.query.after(eventListSeed)
	if after != "" {
		// Among all members' events, a cursor also has the shard.
		ref, shard, _ := strings.Cut(after, " ")
		q.FirstShard, _ = strconv.Atoi(shard)
		q.FirstShard = max(q.FirstShard, 0)
		q.After, err = history.ParseRef(ref)
	}
	return q, err
}

type eventList struct {
	Events     []auditEvent `json:"events" doc:"Oldest first, unless order=newest."`
	Next       string       `json:"next,omitempty" doc:"The cursor of the next page, while more follow."`
	Incomplete string       `json:"incomplete,omitempty" doc:"Why some events that should be held are missing."`
}

func memberEvents(r *request) error {
	q, err := trailQuery(r, r.path.member)
	if err != nil {
		return err
	}
	return listEvents(r, q)
}

func listAllEvents(r *request) error {
	q, err := trailQuery(r, "")
	if err != nil {
		return err
	}
	return listEvents(r, q)
}

func listChanges(r *request) error {
	q, err := trailQuery(r, "")
	if err != nil {
		return err
	}
	q.Changes = true
	return listEvents(r, q)
}

func listEvents(r *request, q audit.Query) error {
	page, err := r.service.Trail.List(r.ctx, q, r.query.number(paramListLimit))
	if err != nil {
		return err
	}
	list := eventList{Incomplete: strings.ToValidUTF8(page.Missing.Detail, "?")}
	for _, event := range page.Events {
		list.Events = append(list.Events, describeEvent(event))
	}
	if page.More {
		last := page.Events[len(page.Events)-1]
		shard := board.ShardOf(last.Member, r.service.Shards)
		list.Next = nameCursor(fmt.Sprint(last.Ref, " ", shard), eventListSeed)
	}
	return reply(r, http.StatusOK, list)
}

// exportEvents breaks off if the database is down, rather than pass a part for the whole.
func exportEvents(r *request) error {
	member := r.query.text(paramMember)
	if member != "" {
		if err := board.CheckMember(member); err != nil {
			return err
		}
	}
	q, err := trailQuery(r, member)
	if err != nil {
		return err
	}
	// Missing events are looked for first, as the stream has no place to tell of them.
	trail := r.service.Trail
	missing, err := trail.FindMissing(r.ctx, q)
	if err != nil {
		return err
	}
	if missing.Detail != "" && !missing.DatabaseDown {
		r.setHeader("Rung-Incomplete", missing.Detail)
	}
	if r.query.text(paramEventFormat) == "parquet" {
		return sendParquet(r, func(ctx context.Context, take func(eventRow) error) error {
			return eachEvent(ctx, trail, q, func(event auditEvent) error { return take(eventRowOf(event)) })
		})
	}
	format := slices.Clone(r.query).formatScores
	return sendStream(r, stream{contentType: linesType, write: func(ctx context.Context, to io.Writer) error {
		return eachEvent(ctx, trail, q, func(event auditEvent) error {
			line, err := json.Marshal(event)
			if err == nil {
				_, err = to.Write(append(format(line), '\n'))
			}
			return err
		})
	}})
}

// eachEvent fails if the database is down.
func eachEvent(ctx context.Context, trail *audit.Trail, q audit.Query, take func(auditEvent) error) error {
	missing, err := trail.Search(ctx, q, func(event audit.Event) error { return take(describeEvent(event)) })
	if missing.DatabaseDown {
		return errors.New(missing.Detail)
	}
	return err
}
