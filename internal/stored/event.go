package stored

import (
	"strconv"
	"strings"

	"github.com/rungdb/rung/board"
)

// Fill makes an empty event the stored form of a write.
func (e *Event) Fill(w *board.Write) {
	sent := w.Event
	e.Member = sent.Member
	e.Arrival = w.Arrival
	if w.Refusal != nil {
		e.Unusable = RefusalOf(w.Refusal)
	}
	if w.Def == nil && sent.Hide == nil {
		// The board is missing, so the shard needs only the source. That of an import is known by its board, and a
		// sender that stops after a refusal keeps its refusals itself.
		if !sent.IsImported() && !sent.SourceIsPerBoard && !w.StopAfterRefusal {
			e.Source = sent.Source
			e.Seq = sent.Seq
		}
		return
	}
	e.Op = OpOf(sent.Op)
	e.KeyName = w.KeyName
	if hide := sent.Hide; hide != nil {
		e.Entity = hide.Entity
		e.Reason = hide.Reason
		e.Until = hide.Until
		e.Meta = sent.Meta
		return
	}
	e.Board = w.Def.Incarnation
	e.Operand = w.Operand
	e.Further = bytesOf(w.Further)
	e.AddedDecimals = uint32(w.Def.ConversionSince(0).AddedDecimals)
	e.IfNewer = sent.IfNewer
	e.Segments = bytesOf(w.Segments)
	e.Undo = sent.Undo
	e.Blocked = w.Blocked
	e.Reason = sent.Reason
	e.Period = sent.Period
	e.Global = sent.Global
	e.At = sent.At
	e.Id = sent.ID
	e.Source = sent.Source
	e.Seq = sent.Seq
	e.Meta = sent.Meta
	e.Action = sent.Action
	e.Count = sent.Count
	e.Tags = sent.Tags
	e.Visits = VisitsOf(sent.Visits)
	e.StopAfterRefusal = w.StopAfterRefusal
	if sent.User != "" {
		e.User = board.HashUser(w.Def, sent.User)
	}
	if sent.IsImported() || sent.SourceIsPerBoard && sent.Source != "" {
		e.Source += sourceSuffix(e.Board)
	}
}

func sourceSuffix(of board.Incarnation) string { return "@" + strconv.FormatUint(of, 36) }

// SourceAsSent returns an event's source without what Fill adds to it.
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
