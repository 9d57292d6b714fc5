package audit

import (
	"cmp"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// Event is a line of the audit trail: an event that was sent for a member, or a change to a board.
type Event struct {
	Ref history.Ref
	// Board is empty for a hide or its end, which covers all boards of an entity.
	Board string
	// Op and Outcome are as users name them.
	Op, Outcome string
	// At is when the event happened, by its sender's word or else its arrival.
	At, Arrival int64
	KeyName     string
	// Region is the other region that the event came from, if any.
	Region      string
	Period      string
	RuleVersion uint32
	// Definition is that of a board after a change, or nil. Previous is the one before, if Trail.List has found it.
	Definition, Previous *board.Definition
	// BoardDeleted says that the board is gone, even if another has its name now.
	BoardDeleted bool

	Member, Entity string
	ID, Source     string
	Seq            uint64
	// Operand, Before and After have a score for each of the Columns. Each is nil if there is none.
	Operand, Before, After *board.Standing
	// Columns are those that the board had at the time.
	Columns []board.Column
	// Segments has the values that the event gave. An empty one was taken out.
	Segments      map[string]string
	IfNewer, Undo bool
	// Blocked says that the event counted nothing, as its user was blocked.
	Blocked bool
	// Tier is the one that an administrator gave the member.
	Tier   string
	Action string
	Count  uint32
	Tags   []string
	// User is a keyed hash.
	User []byte
	Meta []byte
	// Code is that of a refusal. Detail is its cause, or a hide's reason.
	Code   problem.Code
	Detail string
	// Voids is the event that a void took back, or nil.
	Voids *history.Ref
	// Voided says that a later void took this event back. Only Trail.List sets it.
	Voided bool
	// Until is the end of a hide, or nil.
	Until *int64
}

func eventOf(boards *catalog.Catalog, line history.Event) Event {
	event := Event{
		Ref: line.Ref, Board: line.Board, Op: line.Op(), Outcome: line.Outcome(),
		At: line.Arrival(), Arrival: line.Arrival(), KeyName: line.KeyName(),
		Columns: []board.Column{{Decimals: line.Decimals}},
	}
	if line.Change != nil {
		event.addChange(line.Change, boards)
	} else {
		event.addRecord(line.Record, boards.LiveOrDeleted(line.Record.Event.Board))
	}
	incarnation := line.Record.GetEvent().GetBoard() | line.Change.GetDefined().GetIncarnation()
	// A board that is newer than the catalog is not known to it at all.
	if incarnation != 0 && boards.LiveOrDeleted(incarnation) != nil {
		def := boards.ByIncarnation(incarnation)
		event.BoardDeleted = def == nil || def.DeletedAt != 0
	}
	return event
}

func (e *Event) addChange(change *stored.CatalogChange, boards *catalog.Catalog) {
	e.Region = change.Origin
	if ruling := change.GetRuling(); ruling != nil && ruling.Board == 0 {
		e.User = ruling.Subject
	} else if def := boards.LiveOrDeleted(ruling.GetBoard()); def != nil {
		e.Period = calendar.Of(def).ID(ruling.Period)
	}
	def := cmp.Or(change.GetDefined(), change.GetTemplate()).Domain()
	if def == nil || def.Kind != board.KindBoard {
		return
	}
	e.Definition = def
	e.RuleVersion = def.Version
	if e.Op == "close" && def.Seasons != nil && len(def.Seasons.Cuts) > 0 {
		e.Period = calendar.Of(def).ID(def.Seasons.Cuts[len(def.Seasons.Cuts)-1].Period)
	}
	if e.Op == "finalize" {
		e.Period = calendar.Of(def).ID(def.Seasons.Reviewed)
	}
}

// addRecord takes the definition of the record's board, or nil.
func (e *Event) addRecord(record *stored.Record, def *board.Definition) {
	sent := record.Event
	e.At = sent.Time()
	e.Region = record.Origin
	e.RuleVersion = record.RuleVersion
	e.Member = sent.Member
	e.Entity = sent.Entity
	e.ID = sent.Id
	e.Source = sent.SourceAsSent()
	e.Seq = sent.Seq
	e.Action = sent.Action
	e.Count = sent.Count
	e.Tags = sent.Tags
	e.User = sent.User
	e.Meta = sent.Meta
	e.Code = problem.Code(record.Refusal.GetCode())
	e.Detail = record.Refusal.GetDetail() + sent.Reason
	if record.Before != nil {
		e.Before = new(record.Before.Domain())
	}
	if record.After != nil {
		e.After = new(record.After.Domain())
	}
	// An action has an operand only if it was weighed.
	if sent.Op.Domain().HasOperand() && sent.Unusable == nil && (sent.Op != stored.Op_OP_ACTION || record.Counted()) {
		e.Operand = &board.Standing{Score: sent.Operand, Further: board.Further(sent.Further)}
	}
	e.IfNewer = sent.IfNewer
	e.Undo = sent.Undo
	e.Until = sent.Until
	e.Blocked = sent.Blocked
	if def != nil {
		e.addRules(def, sent)
	}
	if def != nil && def.Periods != nil && record.Period > 0 {
		e.Period = calendar.Of(def).ID(record.Period)
	}
	if sent.Op == stored.Op_OP_VOID {
		e.Voids = &history.Ref{Lineage: e.Ref.Lineage, Place: sent.Voids}
	}
}

// addRules adds what only the board's definition can name.
func (e *Event) addRules(def *board.Definition, sent *stored.Event) {
	if len(def.Columns) > 0 {
		e.Columns = def.Columns
	}
	if len(sent.Segments) > 0 {
		e.Segments = def.NameSegments(board.Segments(sent.Segments))
	}
	if sent.Op == stored.Op_OP_TIER && def.League != nil {
		e.Tier = def.League.Tiers[sent.Operand]
	}
}
