package shard

import (
	"slices"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/ranking"
)

// When a board is made global, or a global board's scores are replaced, each member's global entry must be worked out.
// For a large board that is done a step at a time, between batches, so that writes go on. It is not journaled: each
// copy of the shard does it at its own pace.
//
// The outcome is the same as if it had been done at once. A member's entry is worked out before anything else happens
// to them, and the whole table before anything happens to that. Until it is done, the table cannot be read.

// membersPerRebuildStep take well under a millisecond.
const membersPerRebuildStep = 128

// rebuild is the work on one global table.
type rebuild struct {
	own, global *table
	// copies says that the board has just become global, so that its own entries can be taken as they are.
	copies bool
	// pending has the indexes whose members are still to be gone through. In the first, those before next have been.
	pending []*ranking.Index
	next    ranking.Key
}

// beginRebuild finishes that of a small table at once.
func (b *boardState) beginRebuild(own *table, copies bool) {
	if b.isSealed(globalKey(own.key.period)) && !copies {
		return
	}
	global := b.ensureTable(globalKey(own.key.period))
	global.notifyTeamsReshaped()
	r := &rebuild{own: own, global: global, copies: copies, next: ranking.First}
	r.pending = slices.Concat(global.all(), own.all())
	if own.len()+global.len() <= membersPerRebuildStep {
		r.finish()
		return
	}
	b.boards.rebuilds = append(b.boards.rebuilds, r)
}

// settle works one member's entry out. Doing so again changes nothing.
func (r *rebuild) settle(member string) {
	if !r.copies {
		r.own.board.combine(r.own.key.period, member)
		return
	}
	if _, isThere := r.global.get(member); isThere {
		return
	}
	if item, found := r.own.get(member); found {
		r.global.set(item.Key(), item.Meta, r.own.isHidden(member))
	}
}

func (r *rebuild) step() (done bool) {
	members := make([]string, 0, membersPerRebuildStep)
	spot := ranking.Group{r.pending[0]}.SpotBefore(r.next)
	for item := range spot.From(spot.Ahead) {
		key := item.Key()
		members = append(members, key.Member)
		if len(members) == cap(members) {
			r.next = key.Next()
			break
		}
	}
	if len(members) < cap(members) {
		r.pending = r.pending[1:]
		r.next = ranking.First
	}
	for _, member := range members {
		r.settle(member)
	}
	return len(r.pending) == 0
}

func (r *rebuild) finish() {
	for done := false; !done; {
		done = r.step()
	}
}

// Rebuilding reports that ContinueRebuilding has work to do.
func (bs *Boards) Rebuilding() bool { return len(bs.rebuilds) > 0 }

// ContinueRebuilding takes one step. Like Apply, it needs the state to itself.
func (bs *Boards) ContinueRebuilding() {
	if bs.Rebuilding() && bs.rebuilds[0].step() {
		bs.rebuilds = slices.Delete(bs.rebuilds, 0, 1)
	}
}

// settleMember must come before any change to a member.
func (bs *Boards) settleMember(member string) {
	for _, r := range bs.rebuilds {
		r.settle(member)
	}
}

// finishRebuilds must come before a change to the whole of some of a board's tables, up to a period.
func (b *boardState) finishRebuilds(lastPeriod int64) {
	b.boards.rebuilds = slices.DeleteFunc(b.boards.rebuilds, func(r *rebuild) bool {
		isConcerned := r.own.board == b && r.own.key.period <= lastPeriod
		if isConcerned {
			r.finish()
		}
		return isConcerned
	})
}

// abandonRebuilds is for a board that is being let go.
func (b *boardState) abandonRebuilds() {
	b.boards.rebuilds = slices.DeleteFunc(b.boards.rebuilds, func(r *rebuild) bool { return r.own.board == b })
}

// CheckTable is CheckReadable for one table, which must neither be being rebuilt nor be about to be.
func (bs *Boards) CheckTable(wanted board.Table) error {
	if wanted.Global && bs.AwaitsReplacement(wanted.Def) {
		return ErrReplaced
	}
	if bs.Rebuilding() {
		t := bs.readable(wanted)
		if slices.ContainsFunc(bs.rebuilds, func(r *rebuild) bool { return r.global == t }) {
			return ErrReplaced
		}
	}
	return bs.CheckReadable(wanted.Def)
}
