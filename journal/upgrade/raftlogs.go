package upgrade

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/klauspost/compress/s2"
)

// A cluster synced a write only in JetStream's Raft logs, and put it into the stream's blocks afterwards. So after a
// crash the last acknowledged writes may be only there.
const (
	raftLogsDir = streamsRoot + "/$SYS/_js_/"
	// These are the kinds of entry, and of operation within one, that hold a message.
	normalEntry         = 0
	messageOp           = 4
	compressedMessageOp = 14
)

// tail is what one Raft log has of a stream beyond the stream's blocks.
type tail struct {
	// term and index are those of the log's last record, by which Raft would choose among logs.
	term, index uint64
	frames      []frame
}

// readTails gives each slot the frames that follow its blocks, from the Raft log that would have won an election.
func readTails(ctx context.Context, nodes []*node, slots []*oldSlot) error {
	bySubject := map[string]*oldSlot{}
	for _, slot := range slots {
		bySubject["journal-"+slot.name+".data"] = slot
	}
	for _, n := range nodes {
		for _, dir := range slices.Sorted(maps.Keys(n.blocks)) {
			if !strings.HasPrefix(dir, raftLogsDir) {
				continue
			}
			records := n.openCursor(ctx, dir)
			slot, found := readTail(records, bySubject)
			if records.err != nil {
				return records.err
			}
			if slot != nil &&
				cmp.Or(cmp.Compare(found.term, slot.tail.term), cmp.Compare(found.index, slot.tail.index)) > 0 {
				slot.tail = found
			}
		}
	}
	return nil
}

// readTail returns no slot if the log has nothing new. Of two frames for one sequence the first counts, as JetStream
// refused the second.
func readTail(records *cursor, bySubject map[string]*oldSlot) (owner *oldSlot, found tail) {
	for r, ok := records.nextRecord(); ok; r, ok = records.nextRecord() {
		// A record is a leader (8 bytes), a term, three more numbers (8 each), a count (2), and that many entries.
		fields := fieldReader{rest: r.message}
		fields.take(8)
		term := fields.number(8)
		fields.take(24)
		count := fields.number(2)
		if count > 0 {
			found.term = term
			found.index = r.sequence
		}
		for range count {
			f, ok := frameInEntry(fields.takeCounted(4))
			slot := bySubject[f.subject]
			if ok && slot != nil && f.Lineage == slot.lineage && f.Sequence == slot.last+1+uint64(len(found.frames)) {
				owner = slot
				found.frames = append(found.frames, f)
			}
		}
	}
	return owner, found
}

func frameInEntry(data []byte) (_ frame, ok bool) {
	if len(data) < 2 || data[0] != normalEntry || data[1] != messageOp && data[1] != compressedMessageOp {
		return frame{}, false
	}
	fields := fieldReader{rest: data[2:]}
	if data[1] == compressedMessageOp {
		fields.rest, _ = s2.Decode(nil, fields.rest) // What cannot be decoded gives no frame.
	}
	fields.take(8)
	r := record{time: int64(fields.number(8)), subject: string(fields.takeCounted(2))}
	fields.takeCounted(2) // the reply subject
	fields.takeCounted(2) // the header
	r.message = fields.takeCounted(4)
	return decodeFrame(r)
}
