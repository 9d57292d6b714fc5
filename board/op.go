package board

// Op is what an event does.
type Op uint8

// The operations. Only the server itself makes events with OpMirror, OpAge, OpMove, OpSeat and OpRecompute.
const (
	OpUnspecified Op = iota
	OpAdd
	OpSet
	OpBest
	OpDelete
	OpHide
	OpUnhide
	// OpMirror copies a member's entry from another region.
	OpMirror
	// OpVoid takes an earlier event back.
	OpVoid
	OpErase
	// OpAction adds the weight of a named action.
	OpAction
	// OpAge moves a member's points in one bucket of a window on to the next step.
	OpAge
	// OpVisit adds users to a counter.
	OpVisit
	// OpSegments changes an entry's segments, and not its score.
	OpSegments
	// OpProfile sets a member's profile to the event's meta.
	OpProfile
	// OpClaim claims a member's reward for a final period.
	OpClaim
	// OpTier sets a member's tier in a league for the next period.
	OpTier
	// OpMove promotes or demotes a member.
	OpMove
	// OpSeat gives an entry its cohort.
	OpSeat
	// OpDisqualify and OpReinstate put a ruling in its member's audit trail.
	OpDisqualify
	OpReinstate
	// OpRecompute gives a member the score that their events come to under new weights.
	OpRecompute
)

// LeavesScores reports that the operation names a board and a period, and has no part in the member's score there.
func (op Op) LeavesScores() bool {
	return op == OpClaim || op == OpTier || op == OpDisqualify || op == OpReinstate
}

// HasOperand tells the operations of senders, which carry a score, from those of administrators.
func (op Op) HasOperand() bool { return op == OpAdd || op == OpSet || op == OpBest || op == OpAction }

// Outcome is what became of an event.
type Outcome uint8

// With OutcomeUnknown the event may or may not have been journaled.
const (
	OutcomeUnknown Outcome = iota
	OutcomeApplied
	OutcomeUnchanged
	OutcomeDuplicate
	OutcomeRefused

	// Outcomes is the number of outcomes.
	Outcomes = iota
)

var outcomeNames = [...]string{"unknown", "applied", "unchanged", "duplicate", "refused"}

// String is the outcome as the API names it.
func (o Outcome) String() string {
	if int(o) >= len(outcomeNames) {
		return outcomeNames[OutcomeUnknown]
	}
	return outcomeNames[o]
}

// Visits is one shard's share of some users of a counter, in the forms that package counter gives them.
type Visits struct {
	// Registers are updates of a HyperLogLog. Each is a register's index in the shard × 64 + its value.
	Registers []uint32
	// Numbers are numeric ids, divided by the shard count.
	Numbers []uint64
	// Hashes are the keyed hashes of other ids, of HashBytes each.
	Hashes []byte
}

// Hide keeps a member out of the rankings of an entity.
type Hide struct {
	// Entity is empty for DefaultEntity.
	Entity string
	Member string
	Reason string
	Since  int64
	// Until is nil for a hide without an end.
	Until *int64
	// Origin is the region that made the hide, if that was recorded.
	Origin string
	// Lifted says that the hide has ended. It is kept so that an older hide from another region does not return.
	Lifted bool
}
