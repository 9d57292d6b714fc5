package board

import (
	"math"
	"math/bits"
	"strconv"
	"strings"

	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/ranking"
)

// A board with a window keeps a table for each bucket in each step, whose entries hold a member's
// points as their score and their mass as their tie time. A member's own entry holds the exact sum of
// points × weight, as a rounded score and the rest, so whatever comes and goes leaves no drift. Mass
// bounds every sum that those can come to, and is 0 exactly when no event is left.

// Limits of a window.
const (
	// WeightDecimals is the precision of a step's weight, and of a boost.
	WeightDecimals = 6
	MaxSteps       = 16
	MaxBuckets     = 100_000
	unitWeight     = 1_000_000
)

const stepPrefix = "/step"

var stepOrigins = func() (names [MaxSteps]string) {
	for i := range names {
		names[i] = stepPrefix + strconv.Itoa(i)
	}
	return names
}()

func (k tableKey) step() (int, bool) {
	number, ok := strings.CutPrefix(k.origin, stepPrefix)
	if !ok {
		return 0, false
	}
	step, _ := strconv.Atoi(number)
	return step, true
}

// leaves is when a bucket's points leave a step: when its middle is that old.
func leaves(w *stored.Window, bucket int64, step int) int64 {
	if w.Steps[step].UpTo == 0 {
		return Never
	}
	return bucket*w.Bucket + w.Bucket/2 + w.Steps[step].UpTo
}

// weight is 0 beyond the last step.
func weight(w *stored.Window, step int) int64 {
	if step == len(w.Steps) {
		return 0
	}
	return w.Steps[step].Weight
}

// bucketed is false for a step that points never leave, and beyond the last.
func bucketed(w *stored.Window, step int) bool { return step < len(w.Steps) && w.Steps[step].UpTo != 0 }

func massOf(points int64) int64 { return max(points, -points) + 1 }

func times(a, b int64) wide {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	return wide{int64(hi) - a>>63&b - b>>63&a, lo}
}

// holding is a member's entry on a board with a window.
type holding struct {
	standing   *stored.Standing
	rest, mass int64
}

// plus adds points at a weight. The score is the exact sum rounded half up.
func (h holding) plus(points, weight, mass int64) holding {
	if h.mass += mass; h.mass <= 0 {
		return holding{}
	}
	sum := times(points, weight).plus(wideOf(h.rest + unitWeight/2))
	quotient, remainder := bits.Div64(uint64((sum.hi%unitWeight+unitWeight)%unitWeight), sum.lo, unitWeight)
	return holding{&stored.Standing{Score: h.standing.GetScore() + int64(quotient), Tie: h.standing.GetTie()}, int64(remainder) - unitWeight/2, h.mass}
}

func (b *shardBoard) holding(member string) holding {
	it, ok := b.find(tableKey{}).get(member)
	if !ok {
		return holding{}
	}
	notes := unpack(it.Meta)
	return holding{b.direction.standing(it), notes.rest, notes.mass}
}

func (d *Draft) holding(r *stored.Record) holding {
	key := entryKey{r.Event.Board, 0, r.Event.Member}
	if _, decided := d.entries[key]; !decided {
		return d.state.boards[key.board].holding(key.member)
	} else if t := d.tallies[key]; r.Before != nil {
		return holding{r.Before, t.Rest, t.Mass}
	}
	return holding{}
}

// tally is evaluate for a board with a window. It sets the record's Tally, or else NoEffect.
func (d *Draft) tally(def *Definition, r *stored.Record) (*stored.Standing, *problem.Error) {
	w, e := def.Window, r.Event
	if e.Op == stored.Op_OP_SET || e.Op == stored.Op_OP_BEST {
		return nil, problem.New(problem.WrongOperation, "board %q has a window, and takes only add and action", def.Name)
	}
	if refusal := CheckDelta(def, 0, e.Operand); refusal != nil {
		return nil, refusal
	}
	bucket, step := floorDiv(timeOf(e), w.Bucket), 0
	for step < len(w.Steps) && leaves(w, bucket, step) <= d.now {
		step++
	}
	if r.NoEffect = step == len(w.Steps); r.NoEffect {
		return r.Before, nil
	}
	old, heaviest := d.holding(r), int64(unitWeight)
	for _, s := range w.Steps {
		heaviest = max(heaviest, s.Weight)
	}
	if room := math.MaxInt64/((heaviest+unitWeight-1)/unitWeight) - old.mass; e.Operand >= room || e.Operand <= -room {
		return nil, problem.New(problem.Overflow, "with %s, the member's points in the window could leave the board's range, %s",
			format(def, e.Operand), fixed.Range(int(def.Decimals)))
	}
	h := old.plus(e.Operand, weight(w, step), massOf(e.Operand))
	if refusal := CheckBounds(def, h.standing.Score); refusal != nil {
		return nil, refusal
	}
	r.Tally = &stored.Tally{Bucket: bucket, Step: uint32(step), Rest: h.rest, Mass: h.mass}
	if r.Before != nil && h.standing.Score == r.Before.Score {
		return r.Before, nil
	}
	h.standing.Tie = tieAfter(e, r.Before)
	return h.standing, nil
}

// untally takes an event's points back from wherever they are by now. It sets NoEffect if they have left.
func (d *Draft) untally(def *Definition, r, target *stored.Record) {
	w, b, bucket := def.Window, d.state.boards[def.Incarnation], target.Tally.Bucket
	step, points := int(target.Tally.Step), target.Event.Operand
	for ; bucketed(w, step); step++ {
		if it, ok := b.find(tableKey{bucket, stepOrigins[step]}).get(r.Event.Member); ok && it.Tie >= massOf(points) {
			break
		}
	}
	if r.NoEffect = step == len(w.Steps) || r.Before == nil; !r.NoEffect {
		h := d.holding(r).plus(-points, weight(w, step), -massOf(points))
		r.Event.Operand, r.After, r.Tally = points, h.standing, &stored.Tally{Bucket: bucket, Step: uint32(step), Rest: h.rest, Mass: h.mass}
	}
}

// deposit adds to a member's entry in a bucket, or with a negative mass takes from it.
func (s *State) deposit(b *shardBoard, step int, bucket int64, member string, points, mass int64) {
	if !bucketed(b.more.window, step) {
		return
	}
	key := tableKey{bucket, stepOrigins[step]}
	index := &b.tableFor(key).visible
	had := index.Len()
	if it, _ := index.Get(member); it.Tie+mass > 0 {
		index.Set(ranking.Key{Score: it.Score + points, Tie: it.Tie + mass, Member: member}, nil)
	} else {
		index.Delete(member)
	}
	s.count(key, index.Len()-had)
	b.dropIfEmpty(key)
}

func (b *shardBoard) dropIfEmpty(key tableKey) {
	if step, ok := key.step(); ok && b.more.tables[key].len() == 0 {
		b.dropTable(key)
		b.more.buckets[step].Delete(key.period)
	}
}

// applyTally follows an event's change to its member's own entry.
func (s *State) applyTally(b *shardBoard, r *stored.Record) {
	switch e := r.Event; {
	case e.Op == stored.Op_OP_DELETE:
		for key, t := range b.tables() {
			if _, ok := key.step(); ok {
				if _, existed := t.visible.Delete(e.Member); existed {
					s.count(key, -1)
					b.dropIfEmpty(key)
				}
			}
		}
	case r.Tally == nil:
	case e.Op == stored.Op_OP_VOID:
		s.deposit(b, int(r.Tally.Step), r.Tally.Bucket, e.Member, -e.Operand, -massOf(e.Operand))
	default:
		s.deposit(b, int(r.Tally.Step), r.Tally.Bucket, e.Member, e.Operand, massOf(e.Operand))
	}
}

// age moves what a member has in a bucket on to the next step, or out of the window.
func (s *State) age(p place, t *stored.Tally, observe Observer) {
	b, w, step := p.b, p.b.more.window, int(t.Step)
	it, ok := b.find(tableKey{t.Bucket, stepOrigins[step]}).get(p.member)
	if !ok {
		return // an event of the same batch has removed them
	}
	points, mass, lost := it.Score, it.Tie, int64(0)
	s.deposit(b, step, t.Bucket, p.member, -points, -mass)
	if s.deposit(b, step+1, t.Bucket, p.member, points, mass); step+1 == len(w.Steps) {
		lost = mass
	}
	own, _ := b.find(tableKey{}).get(p.member)
	notes := unpack(own.Meta)
	h := holding{b.direction.standing(own), notes.rest, notes.mass}.plus(points, weight(w, step+1)-weight(w, step), -lost)
	notes.rest, notes.mass = h.rest, h.mass
	s.put(p, h.standing, notes.pack(), observe)
	s.combine(p, observe)
}

// Lapsed looks at some of a region's entries on a board with a window, after one if that is not nil.
// It lists those whose last points have left, and returns where to go on, or nil at the end. It is
// for a region that is not there to say so itself.
func (s *State) Lapsed(def *Definition, origin string, after *wire.Mirrored, now int64) (lapsed []*wire.Mirrored, next *wire.Mirrored) {
	b, w, seen := s.boards[def.Incarnation], def.Window, 0
	for _, it := range b.walk(origin, after, 0) {
		if leaves(w, floorDiv(b.direction.tie(it.Tie), w.Bucket), len(w.Steps)-1) <= now {
			lapsed = append(lapsed, &wire.Mirrored{Member: string(it.Member)})
		}
		if seen++; seen == maxToRecheck {
			return lapsed, b.mirrored(tableKey{origin: origin}, it)
		}
	}
	return lapsed, nil
}
