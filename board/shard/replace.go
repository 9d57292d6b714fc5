package shard

import (
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// A board's scores are replaced at one point, in the catalog. Each shard moves the staged board's table over when it
// journals the new definition. Until then, a reader with that definition reads the staged table.

// ErrReplaced tells a reader to take the board's new definition and start again.
var ErrReplaced = problem.New(problem.Busy, "the board's scores are being replaced, converted or made global")

// AwaitsReplacement reports that the shard has yet to make the replacement that a definition brings.
func (bs *Boards) AwaitsReplacement(def *board.Definition) bool {
	replacement := def.Replacement
	if replacement == nil {
		return false
	}
	b := bs.get(def.Incarnation)
	return b.progress().GetReplaced() < replacement.Version && (b != nil || bs.Holds(replacement.Staged))
}

// CheckReadable returns nil if the shard has a board's scores in the form that a definition expects, and otherwise
// ErrReplaced.
func (bs *Boards) CheckReadable(def *board.Definition) error {
	extras := bs.extrasOf(def.Incarnation)
	if extras.progress.GetReplaced() > def.ReplacementVersion() || extras.converted > def.LastConversion() ||
		bs.awaitsConversion(def) {
		return ErrReplaced
	}
	return nil
}

// Ready reports whether a board's events can be decided in this batch. A replacement or a conversion changes what
// they would start from, so it gets a batch to itself.
func (d *Draft) Ready(def *board.Definition) bool {
	if def == nil || !d.state.Boards.AwaitsReplacement(def) && !d.state.Boards.awaitsConversion(def) {
		return true
	}
	if len(d.batch.Records) == 0 {
		d.Use(def)
	}
	d.bytes = maxBatchBytes
	return false
}

func (bs *Boards) replace(def *board.Definition) {
	replacement := def.Replacement
	b := bs.get(def.Incarnation)
	made := &stored.Progress{Board: def.Incarnation, Replaced: replacement.Version}
	b.ensureExtras().progress = furthest(b.progress(), made)
	key := ownKey(replacement.Period)
	if b.isSealed(key) {
		return
	}
	b.finishRebuilds(board.Never)
	old := b.ensureTable(key)
	fresh := bs.takeStagedTable(replacement.Staged, b, key)
	b.attach(fresh)
	bs.reshaped++
	if b.merge() != board.MergeNone {
		b.beginRebuild(fresh, false)
	}
	old.release()
}

// takeStagedTable drops a staged board, and returns its table as one of another board.
func (bs *Boards) takeStagedTable(incarnation board.Incarnation, to *boardState, key tableKey) *table {
	staged := bs.get(incarnation)
	if staged == nil {
		return newTable(to, key)
	}
	t := staged.ensureTable(tableKey{})
	t.board = to
	t.key = key
	staged.main = nil
	if staged.entity().Name != to.entity().Name {
		t.reapplyHides()
	}
	bs.drop(incarnation)
	// Only a board that was given its entity later is subject to erasures that the staged one was not.
	if to.entity().Since != 0 && bs.erasures.all.Len() > 0 {
		t.removeErased()
	}
	return t
}

func (t *table) removeErased() {
	var erased []string
	for item := range t.all().From(0) {
		if t.board.boards.erasures.Of(t.board.entity(), string(item.Member)) != nil {
			erased = append(erased, string(item.Member))
		}
	}
	for _, member := range erased {
		t.remove(member)
	}
}
