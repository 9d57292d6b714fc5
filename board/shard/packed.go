package shard

import (
	"hash/maphash"
	"iter"
	"slices"
	"unique"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/slots"
)

// A board of 50 members has about three in each shard, and the objects that hold them would take several times their
// size. So a small plain board that has not been changed lately is packed into one object.
//
// Boards.get hides that. While the state is being changed it unpacks the board for good. Otherwise it returns a
// stand-in, which must only be read.

// keptUnpacked spares the boards that are being written to from being packed after each batch.
const keptUnpacked = 256

// packedBoard is never changed, so a snapshot can share it.
type packedBoard struct {
	rules unique.Handle[sharedRules]
	index []byte
}

func (p packedBoard) incarnation() board.Incarnation { return p.rules.Value().incarnation }

// packedBoards holds a shard's packed boards. Each keeps the number of its table in the directory.
type packedBoards struct {
	byNumber []packedBoard
	// numbers finds a board by its incarnation.
	numbers slots.Table
	// candidates are the boards that may be packed, oldest first.
	candidates []board.Incarnation
	// keepUnpacked is how many of the newest of those are left alone.
	keepUnpacked int
}

func hashOfIncarnation(incarnation board.Incarnation) uint64 {
	return maphash.Comparable(directorySeed, incarnation)
}

func (ps *packedBoards) hashOf(number uint32) uint64 {
	return hashOfIncarnation(ps.byNumber[number].incarnation())
}

func (ps *packedBoards) find(incarnation board.Incarnation) (number uint32, found bool) {
	return ps.numbers.Find(hashOfIncarnation(incarnation), func(number uint32) bool {
		return ps.byNumber[number].incarnation() == incarnation
	})
}

// all yields the boards in no order.
func (ps *packedBoards) all() iter.Seq[packedBoard] {
	return func(yield func(packedBoard) bool) {
		for _, p := range ps.byNumber {
			if p.index != nil && !yield(p) {
				return
			}
		}
	}
}

// standIn returns the board in a form that shares its bytes, and counts against nothing. boards may be nil.
func (p packedBoard) standIn(boards *Boards, number uint32) *boardState {
	both := new(struct {
		board boardState
		table table
	})
	both.board = boardState{boards: boards, main: &both.table}
	both.board.setRules(p.rules)
	both.table.board = &both.board
	both.table.number = number
	both.table.visible.Unpack(p.index)
	return &both.board
}

// getPacked returns the board that has a number, as get does.
func (bs *Boards) getPacked(number uint32) *boardState {
	ps := &bs.packed
	p := ps.byNumber[number]
	if !bs.isChanging {
		return p.standIn(bs, number)
	}
	ps.numbers.Remove(ps.hashOf(number), number, ps.hashOf)
	ps.byNumber[number] = packedBoard{}
	bs.meter.Add(-packedBoardBytes - cap(p.index))

	p.index = slices.Clone(p.index)
	b := p.standIn(bs, number)
	b.main.visible.CountIn(bs.meter)
	bs.meter.Add(boardBytes + tableBytes + b.main.visible.Bytes())
	bs.directory.listed[number] = b.main
	bs.add(b)
	return b
}

// packIdle follows a change to the state.
func (bs *Boards) packIdle() {
	ps := &bs.packed
	for range len(ps.candidates) - ps.keepUnpacked {
		b := bs.byIncarnation[ps.candidates[0]]
		ps.candidates = ps.candidates[1:]
		switch {
		case b == nil || !b.isPlain():
		case b.main.visible.HasViews():
			ps.candidates = append(ps.candidates, b.incarnation)
		default:
			bs.packIfSmall(b)
		}
	}
}

// isPlain reports that the board is nothing but the visible members of one listed table.
func (b *boardState) isPlain() bool {
	t := b.main
	return b.extras == nil && t != nil && t.number != 0 && t.hidden == nil && len(t.erasedSlots) == 0
}

func (bs *Boards) packIfSmall(b *boardState) {
	ps := &bs.packed
	p := packedBoard{rules: b.rules, index: b.main.visible.Pack()}
	if p.index == nil {
		return
	}
	number := b.main.number
	if lacking := int(number) + 1 - len(ps.byNumber); lacking > 0 {
		ps.byNumber = append(ps.byNumber, make([]packedBoard, lacking)...)
	}
	ps.byNumber[number] = p
	ps.numbers.Add(ps.hashOf(number), number, ps.hashOf)
	bs.meter.Add(packedBoardBytes + cap(p.index) - boardBytes - tableBytes - b.main.visible.Bytes())
	bs.directory.listed[number] = nil
	delete(bs.byIncarnation, b.incarnation)
}
