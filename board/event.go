package board

import (
	"strings"

	"github.com/rungdb/rung/internal/problem"
)

// Event is what a caller asks to have done to a member, as it was sent.
type Event struct {
	// Board is a board's name. It is empty for a hide or its end, which covers all boards of an entity.
	Board  string
	Member string
	Op     Op
	// Amount is the decimal number of an add, set or best. Only the board can say what score it stands for.
	Amount string
	// Row takes the place of Amount if an array was sent.
	Row []string
	// IfNewer has a set leave a score alone that was written at a later time.
	IfNewer bool
	// Segments has the values to give the entry, by the names of the board's segments. An empty one takes it out.
	Segments map[string]string
	// Action names the weight to add. With any other operation it is only recorded.
	Action string
	// Count is how many times the action happened. 0 stands for once.
	Count uint32
	Tags  []string
	// User is who caused the event. It is stored only as a keyed hash.
	User string
	// Undo takes back the user's action, which must be one that counts once.
	Undo bool
	// An event counts once by its ID, or by its Source and Seq.
	ID, Source string
	Seq        uint64
	// SourceIsPerBoard has the source remembered for each board, as that of an import is.
	SourceIsPerBoard bool
	// At is nil for an event that happened when it arrives.
	At *int64
	// Meta is a JSON object, or empty.
	Meta []byte
	// Hide has the entity of a hide, its end or a profile, and a hide's reason and end.
	Hide *Hide
	// Visits is set for OpVisit.
	Visits *Visits
	// Period is the one that a claim or a ruling is for, or from which a tier holds. Global is the scope of a claim.
	Period int64
	Global bool
	// Reason is that of a ruling.
	Reason string
}

// ImportSource begins the name of a source that is remembered for each incarnation of a board. A file can thus be
// imported into another board, or into a board that was deleted and created again.
const ImportSource = "import:"

// IsImported reports that the event comes from a file.
func (e *Event) IsImported() bool { return strings.HasPrefix(e.Source, ImportSource) }

// Write is an event on its way to its shard.
type Write struct {
	Event *Event
	// Def is nil for a hide, and for an event whose board is missing.
	Def *Definition
	// Operand and Further are the event's amounts in the board's units, and Segments its changes of segments.
	Operand  int64
	Further  Further
	Segments Segments
	KeyName  string
	// Refusal is why the event cannot be taken. It goes to its shard all the same: only that knows whether it was
	// taken before, and can remember that it was not.
	Refusal *problem.Error
	// StopAfterRefusal keeps the later events for the same shard from being taken if this one is refused.
	StopAfterRefusal bool
	// Shard is needed only for a counter's visits, which have no member to place them.
	Shard int
	// CreatedBoard says that the board was made for this event.
	CreatedBoard bool
	// Blocked says that the event's user is blocked.
	Blocked bool

	// Arrival and Result are set on the way.
	Arrival int64
	Result  Result
}

// Result is what became of an event.
type Result struct {
	Outcome Outcome
	// Refusal is set exactly if the outcome is OutcomeRefused or OutcomeUnknown.
	Refusal *problem.Error
	// Def is the definition of the event's board, or nil.
	Def *Definition
	// Standing has the member's scores after the event, if they have any.
	HasScore bool
	Standing Standing
	// Period is the one that the event went to.
	Period int64
	// Attempts is how many the member has used, on a board that limits them.
	Attempts int
	// Unseated says that the member waits for a cohort of the board's league.
	Unseated bool
	// Created says that the event created its board.
	Created bool
	// Rank is 0 unless it was asked for, and the member is ranked, and the board could be read fresh. PreviousRank is
	// likewise that before the request.
	Rank, PreviousRank int
}

// AttemptsLeft is known on a board that limits attempts, unless the event was refused for another cause.
func (r *Result) AttemptsLeft() (left int, known bool) {
	switch {
	case r.Def == nil || r.Def.Attempts == 0:
		return 0, false
	case r.Refusal != nil:
		return 0, r.Refusal.Code == problem.NoAttempts
	}
	return max(int(r.Def.Attempts)-r.Attempts, 0), true
}

// Refused returns the result of an event that was not taken. Every failure of a node counts as unknown, even where
// the event was surely not taken, so that senders have one rule for those: send the event again.
func Refused(refusal *problem.Error) Result {
	if refusal.Code.NodeFailure() {
		return Result{Outcome: OutcomeUnknown, Refusal: refusal}
	}
	return Result{Outcome: OutcomeRefused, Refusal: refusal}
}
