package shard

import (
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/window"
	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/ranking"
)

// A board with a window has a table for each bucket in each step. A member's own entry holds the window.Balance of
// all their buckets.

// evaluateInWindow is evaluate for a board with a window. It sets the record's Tally, or else its NoEffect.
func (s *scoreDecision) evaluateInWindow() (*stored.Standing, *problem.Error) {
	w := window.Of(s.def)
	event := s.event
	if event.Op == stored.Op_OP_SET || event.Op == stored.Op_OP_BEST {
		return nil, problem.New(problem.WrongOperation,
			"board %q has a window, and takes only add and action", s.def.Name)
	}
	if refusal := board.CheckDelta(s.def, 0, event.Operand); refusal != nil {
		return nil, refusal
	}
	before := s.before.standing
	bucket := w.BucketAt(event.Time())
	step := w.StepAt(bucket, s.draft.now)
	if step == len(w.Steps) {
		s.record.NoEffect = true
		return before, nil
	}
	if !w.Fits(s.before.balance(), event.Operand) {
		return nil, problem.New(problem.Overflow,
			"with %s, the member's points in the window could leave the board's range, %s",
			s.def.FormatScore(event.Operand), fixed.Range(s.def.Decimals))
	}
	balance := s.before.balance().Plus(event.Operand, w.Weight(step), window.MassOf(event.Operand))
	if refusal := board.CheckBounds(s.def, balance.Score); refusal != nil {
		return nil, refusal
	}
	s.record.Tally = tallyOf(bucket, step, balance)
	switch {
	case before == nil:
		return standingOf(balance, updateOf(event).TieAfter(nil)), nil
	case balance.Score == before.Score:
		return before, nil
	}
	return standingOf(balance, updateOf(event).TieAfter(new(before.Domain()))), nil
}

func tallyOf(bucket int64, step int, balance window.Balance) *stored.Tally {
	return &stored.Tally{Bucket: bucket, Step: uint32(step), Rest: balance.Rest, Mass: balance.Mass}
}

// standingOf returns nil if none of the member's events is left.
func standingOf(balance window.Balance, tie int64) *stored.Standing {
	if balance.Mass == 0 {
		return nil
	}
	return &stored.Standing{Score: balance.Score, Tie: tie}
}

// stepOf finds the step that an event's points have reached, from the one that they went to. It is the number of steps
// if they have left the window.
func (b *boardState) stepOf(member string, bucket int64, step int, points int64) int {
	for ; b.window().KeepsBuckets(step); step++ {
		held, found := b.find(bucketKey(bucket, step)).get(member)
		if found && held.Tie >= window.MassOf(points) {
			break
		}
	}
	return step
}

// voidInWindow takes an event's points back from the step that they have reached. If they have left the window, it
// sets the void's NoEffect.
func (d *Draft) voidInWindow(def *board.Definition, void, target *stored.Record, points int64, current draftEntry) {
	w := window.Of(def)
	bucket := target.Tally.Bucket
	step := d.state.Boards.get(def.Incarnation).stepOf(void.Event.Member, bucket, int(target.Tally.Step), points)
	if step == len(w.Steps) || current.standing == nil {
		void.NoEffect = true
		return
	}
	balance := current.balance().Plus(-points, w.Weight(step), -window.MassOf(points))
	void.Event.Operand = points
	void.After = standingOf(balance, current.standing.Tie)
	void.Tally = tallyOf(bucket, step, balance)
}

// applyToBuckets follows a record's change to its member's own entry.
func (b *boardState) applyToBuckets(record *stored.Record) {
	event := record.Event
	if event.Op == stored.Op_OP_DELETE {
		b.removeFromBuckets(event.Member)
		return
	}
	if event.Op == stored.Op_OP_RECOMPUTE {
		b.removeFromBuckets(event.Member)
		for _, total := range record.Buckets {
			b.addToBucket(bucketKey(total.Bucket, int(total.Step)), event.Member, total.Points, total.Mass)
		}
		return
	}
	if record.Tally == nil {
		return
	}
	key := bucketKey(record.Tally.Bucket, int(record.Tally.Step))
	points, mass := changeOfBucket(event)
	b.addToBucket(key, event.Member, points, mass)
}

// changeOfBucket is what an event that has a Tally adds to its bucket.
func changeOfBucket(event *stored.Event) (points, mass int64) {
	switch {
	case event.Op == stored.Op_OP_VOID:
		return -event.Operand, -window.MassOf(event.Operand)
	case event.Undo:
		return event.Operand, -window.MassOf(event.Operand)
	}
	return event.Operand, window.MassOf(event.Operand)
}

// addToBucket adds to a member's entry in a bucket or, with a negative mass, takes from it.
func (b *boardState) addToBucket(key tableKey, member string, points, mass int64) {
	if !b.window().KeepsBuckets(int(key.step)) {
		return
	}
	bucket := b.ensureTable(key)
	held, _ := bucket.get(member)
	if held.Tie+mass > 0 {
		bucket.set(ranking.Key{Score: held.Score + points, Tie: held.Tie + mass, Member: member}, nil, false)
	} else {
		b.removeFromBucket(bucket, member)
	}
}

func (b *boardState) removeFromBucket(bucket *table, member string) {
	bucket.remove(member)
	if bucket.len() == 0 {
		b.dropTable(bucket)
	}
}

func (b *boardState) removeFromBuckets(member string) {
	for t := range b.tables() {
		if t.key.kind == kindBucket {
			b.removeFromBucket(t, member)
		}
	}
}

// applyAge moves what a member has in a bucket on to the next step, or out of the window.
func (b *boardState) applyAge(record *stored.Record) {
	w := b.window()
	member := record.Event.Member
	step := int(record.Tally.Step)
	from := b.find(bucketKey(record.Tally.Bucket, step))
	held, found := from.get(member)
	if !found {
		return // An event of the same batch has removed the member.
	}
	points, mass := held.Score, held.Tie
	b.removeFromBucket(from, member)
	b.addToBucket(bucketKey(record.Tally.Bucket, step+1), member, points, mass)
	var lostMass int64
	if step+1 == len(w.Steps) {
		lostMass = mass
	}
	scores := b.ensureTable(ownKey(0))
	entry, _ := scores.get(member)
	notes := unpack(entry.Meta)
	balance := window.Balance{Score: b.order.Score(entry.Score), Rest: notes.rest, Mass: notes.mass}
	balance = balance.Plus(points, w.Weight(step+1)-w.Weight(step), -lostMass)
	notes.rest = balance.Rest
	notes.mass = balance.Mass
	scores.put(member, standingOf(balance, b.order.Standing(entry).Tie), notes.pack())
	b.combine(0, member)
}
