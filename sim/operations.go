package sim

import (
	"context"
	"fmt"
	"math/bits"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/journal/entry"
	"github.com/rungdb/rung/journal/storage"
)

// The plain board has hides and voids, and the seasonal one has periods. They have different members.
const (
	plainBoard    = "plain"
	seasonalBoard = "seasonal"
)

type operationKind int

const (
	define operationKind = iota
	add
	hide
	void
	closePeriod
	seal
	// The others are decided in games.go.
	takeSeat
	seat
	claim
	setProfile
)

// operation is one call, which its client sends again until it is acknowledged.
type operation struct {
	world *world
	kind  operationKind
	slot  int
	// board is for define, and period for closePeriod and seal.
	board  string
	period int64
	member *member
	// bit is what an add adds, and what a void takes back.
	bit int64
	// cohort is what takeSeat has found for seat.
	cohort board.Cohort

	isSent, isDone bool
	// succeeded is what the last decision has come to, and final says that it is not to be tried again.
	succeeded, final bool
}

func (op *operation) id() string { return fmt.Sprint(op.member.name, "/", op.bit) }

func (op *operation) decideInCatalog(edit *catalog.Edit) {
	if op.kind == takeSeat {
		op.decideTakeSeat(edit)
		return
	}
	var request catalog.Request = catalog.ClosePeriod{Name: seasonalBoard, Period: op.period}
	if op.kind == define {
		request = catalog.Define{Rules: rulesOf(op.board)}
	}
	op.succeeded = edit.Decide(request, "").Err == nil
	op.final = op.succeeded || op.kind != define
}

func (op *operation) decideInShard(s *slot, draft *shard.Draft) {
	name := seasonalBoard
	if op.member != nil {
		name = op.member.board
	}
	def := s.node.boards().Get(board.KindBoard, name)
	op.succeeded = false
	op.final = false
	if def == nil || !draft.Ready(def) {
		return
	}
	event := &stored.Event{Arrival: s.node.now().UnixNano()}
	switch op.kind {
	case add:
		event.Board = def.Incarnation
		event.Member = op.member.name
		event.Id = op.id()
		event.Op = stored.Op_OP_ADD
		event.Operand = op.bit
		if name == plainBoard {
			event.Further = []byte(board.FurtherOf(-op.bit))
			event.Segments = []byte(board.SegmentsOf(teams[bits.TrailingZeros64(uint64(op.bit))%len(teams)]))
		}
		op.succeeded = draft.Decide(def, event).Refusal == nil
	case hide:
		event.Member = op.member.name
		event.Op = stored.Op_OP_HIDE
		if op.member.hidden {
			event.Op = stored.Op_OP_UNHIDE
		}
		op.succeeded = draft.Decide(nil, event).Refusal == nil
	case void:
		op.succeeded = op.decideVoid(s, draft, def)
	case seat, claim, setProfile:
		op.succeeded = op.decideGame(draft, def, event)
	default:
		draft.Advance(def, &stored.Progress{Board: def.Incarnation, Sealed: op.period})
		op.succeeded = true
	}
	op.final = true
}

// decideVoid fails if the member's events have been trimmed, or cannot be read now.
func (op *operation) decideVoid(s *slot, draft *shard.Draft, def *board.Definition) bool {
	sources := s.node.sources()
	if len(sources) == 0 {
		return false
	}
	first, records := op.readRecords(s, sources[0])
	undoing := shard.NewUndoing(def)
	for _, r := range records {
		undoing.Find(r.at, r.record, r.record.Event.Id == op.id() && r.record.Counted())
	}
	if undoing.Target == nil || board.SequenceOf(undoing.Start()) < first {
		return false
	}
	for _, r := range records {
		if !undoing.NoEffect() && r.at >= undoing.Start() && undoing.Replay(r.at, r.record) != nil {
			return false
		}
	}
	_, err := draft.Void(def, undoing, "")
	return err == nil
}

type placedRecord struct {
	at     board.Place
	record *stored.Record
}

// readRecords returns the member's scoring records from a sequence on, or none if the disk lacks some.
func (op *operation) readRecords(s *slot, disk *storage.Disk) (first uint64, records []placedRecord) {
	ctx := context.Background()
	end := s.replica.Position()
	extent, err := disk.Extent(ctx, s.number)
	at := entry.Position{Lineage: end.Lineage, Sequence: extent.First - 1}
	for err == nil && at.Sequence < end.Sequence {
		var messages [][]byte
		messages, err = disk.Read(ctx, s.number, at, end.Sequence)
		for _, message := range messages {
			at.Sequence++
			must(stored.AuditedRecords(message, op.member.name, func(index int, record *stored.Record) error {
				if record.Event.Board != 0 {
					records = append(records, placedRecord{board.PlaceOf(at.Sequence, index), record})
				}
				return nil
			}))
		}
	}
	if err != nil {
		return 0, nil
	}
	return extent.First, records
}

// acknowledge follows the commit of the batch that the operation was decided in.
func (op *operation) acknowledge() {
	op.isSent = false
	op.isDone = op.final
	if op.isDone {
		op.world.model.acknowledge(op)
	}
}
