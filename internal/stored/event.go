package stored

import (
	"strconv"
	"strings"

	"github.com/rungdb/rung/board"
)

// EventOf returns the stored form of a write.
func EventOf(w *board.Write) *Event {
	sent := w.Event
	event := &Event{Member: sent.Member, Arrival: w.Arrival}
	if w.Refusal != nil {
		event.Unusable = RefusalOf(w.Refusal)
	}
	if w.Def == nil && sent.Hide == nil {
		// The board is missing, so the shard needs only the source. That of an import is known by its board, and a
		// sender that stops after a refusal keeps its refusals itself.
		if !sent.IsImported() && !sent.SourceIsPerBoard && !w.StopAfterRefusal {
			event.Source = sent.Source
			event.Seq = sent.Seq
		}
		return event
	}
	event.Op = OpOf(sent.Op)
	event.KeyName = w.KeyName
	if hide := sent.Hide; hide != nil {
		event.Entity = hide.Entity
		event.Reason = hide.Reason
		event.Until = hide.Until
		event.Meta = sent.Meta
		return event
	}
	event.Board = w.Def.Incarnation
	event.Operand = w.Operand
	event.Further = bytesOf(w.Further)
	event.AddedDecimals = uint32(w.Def.ConversionSince(0).AddedDecimals)
	event.IfNewer = sent.IfNewer
	event.Segments = bytesOf(w.Segments)
	event.Undo = sent.Undo
	event.Blocked = w.Blocked
	event.Reason = sent.Reason
	event.Period = sent.Period
	event.Global = sent.Global
	event.At = sent.At
	event.Id = sent.ID
	event.Source = sent.Source
	event.Seq = sent.Seq
	event.Meta = sent.Meta
	event.Action = sent.Action
	event.Count = sent.Count
	event.Tags = sent.Tags
	event.Visits = VisitsOf(sent.Visits)
	event.StopAfterRefusal = w.StopAfterRefusal
	if sent.User != "" {
		event.User = board.HashUser(w.Def, sent.User)
	}
	if sent.IsImported() || sent.SourceIsPerBoard && sent.Source != "" {
		event.Source += sourceSuffix(event.Board)
	}
	return event
}

func sourceSuffix(of board.Incarnation) string { return "@" + strconv.FormatUint(of, 36) }

// SourceAsSent returns an event's source without what EventOf adds to it.
func (e *Event) SourceAsSent() string { return strings.TrimSuffix(e.Source, sourceSuffix(e.Board)) }

// Result returns what a record says of its event, without the board's definition.
func (r *Record) Result() board.Result {
	if r.Refusal != nil {
		return board.Refused(r.Refusal.Problem())
	}
	return board.Result{
		Outcome: r.Outcome.Domain(), HasScore: r.After != nil, Standing: r.After.Domain(), Period: r.Period,
		Attempts: int(r.GetAttempts()), Unseated: r.Unseated,
	}
}

// RecordOf undoes Record.Result, for a result that goes to another node.
func RecordOf(result board.Result) *Record {
	if result.Refusal != nil {
		return &Record{Refusal: RefusalOf(result.Refusal)}
	}
	record := &Record{Outcome: OutcomeOf(result.Outcome), Period: result.Period, Unseated: result.Unseated}
	if result.HasScore {
		record.After = StandingOf(result.Standing)
	}
	if result.Attempts > 0 {
		record.Attempts = new(uint32(result.Attempts))
	}
	return record
}
