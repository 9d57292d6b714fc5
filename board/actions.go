package board

import (
	"encoding/binary"
	"math/big"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// MaxFactors is the most actions of a board, and the most boosts.
const MaxFactors = 200

// HashUser is all that is stored of a user. It differs from board to board.
func HashUser(def *Definition, user string) []byte {
	if def.Key == nil {
		return keyed(binary.LittleEndian.AppendUint64(nil, def.Incarnation), user)
	}
	return keyed(def.Key, user)
}

func factor(list []*stored.Factor, name string) *stored.Factor {
	if at, found := slices.BinarySearchFunc(list, name, func(f *stored.Factor, name string) int { return strings.Compare(f.Name, name) }); found {
		return list[at]
	}
	return nil
}

// UnknownAction refuses an action that a board does not have.
func UnknownAction(def *Definition, name string) *problem.Error {
	return problem.New(problem.UnknownAction, "board %q has no weight for action %q; define it in the board's actions", def.Name, name)
}

// onceID stands for an event's member, action and user.
func onceID(e *stored.Event) []byte {
	id := xxh3.Hash128(append(append(binary.AppendUvarint(slices.Clone(e.User), uint64(len(e.Member))), e.Member...), e.Action...)).Bytes()
	return id[:]
}

// weigh sets an action's operand, and the record's NoEffect if its user has counted already. It
// reports whether the action counts once.
func (d *Draft) weigh(def *Definition, r *stored.Record) (once bool, _ *problem.Error) {
	e := r.Event
	action := factor(def.Actions, e.Action)
	if e.Operand = 0; action == nil {
		return false, UnknownAction(def, e.Action)
	}
	count := int64(max(e.Count, 1))
	if action.Once {
		if len(e.User) == 0 {
			return true, problem.New(problem.WrongOperation, "action %q counts once for each user, so it needs user", e.Action)
		}
		key := tableKey{r.Period, onceKey.origin}
		held, ok := d.state.boards[e.Board].find(key).get(string(onceID(e)))
		if r.NoEffect = ok && held.Score > d.now || d.onces[entryKey{e.Board, r.Period, string(onceID(e))}]; r.NoEffect {
			return true, nil
		}
		count = 1
	}
	amount, unit := new(big.Int).Mul(big.NewInt(action.Value), big.NewInt(count)), big.NewInt(1)
	for i, tag := range e.Tags {
		if boost := factor(def.Boosts, tag); boost != nil && !slices.Contains(e.Tags[:i], tag) {
			amount.Mul(amount, big.NewInt(boost.Value))
			unit.Mul(unit, big.NewInt(unitWeight))
		}
	}
	// Half away from zero, so that an action and its opposite cancel out.
	half := new(big.Int).Rsh(unit, 1)
	if amount.Quo(amount.Add(amount, half.Mul(half, big.NewInt(int64(amount.Sign())))), unit); !amount.IsInt64() {
		return action.Once, problem.New(problem.Overflow, "action %q comes to more than the board's range, %s", e.Action, fixed.Range(int(def.Decimals)))
	}
	e.Operand = amount.Int64()
	return action.Once, nil
}

// markOnce has a user count for as long as their points do.
func (d *Draft) markOnce(def *Definition, r *stored.Record) {
	if r.Once = Never; r.Tally != nil {
		r.Once = leaves(def.Window, r.Tally.Bucket, len(def.Window.Steps)-1)
	}
	d.onces[entryKey{r.Event.Board, r.Period, string(onceID(r.Event))}] = true
}

func (s *State) applyOnce(b *shardBoard, r *stored.Record) {
	key, id := tableKey{r.Period, onceKey.origin}, onceID(r.Event)
	if r.Event.Op != stored.Op_OP_VOID {
		s.stamp(b, key, id, r.Once)
	} else if it, ok := b.find(key).get(string(id)); ok && it.Score == r.Once { // not the mark of a later window
		b.find(key).visible.Delete(string(id))
		s.count(key, -1)
	}
}
