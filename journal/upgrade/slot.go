package upgrade

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/journal/storage"
)

// streamsDir has two streams for each slot: journal-NAME and checkpoints-NAME.
const streamsDir = streamsRoot + "/$G/streams/"

// oldSlot is what the old directories together have of one slot.
type oldSlot struct {
	name    string
	lineage uint64
	// first and last bound the newest unbroken run of messages in the blocks. first is beyond last if there are none.
	first, last uint64
	tail        tail
	// checkpoints are whole, and the run goes on from each. The older comes first.
	checkpoints []oldCheckpoint
}

// oldCheckpoint is a run of sections in the checkpoint stream, and the commit that follows it.
type oldCheckpoint struct {
	commit      *stored.Commit
	lastSection uint64
}

func (s *oldSlot) end() uint64 { return s.last + uint64(len(s.tail.frames)) }

func (s *oldSlot) damaged(format string, args ...any) error {
	return fmt.Errorf("the format 1 journal of %s is damaged: %s; "+
		"mend it with the release that wrote it, or restore a backup", s.name, fmt.Sprintf(format, args...))
}

// surveySlot reads a slot's streams once.
func surveySlot(ctx context.Context, nodes []*node, name string) (*oldSlot, error) {
	s := &oldSlot{name: name}
	origin, err := s.readDescription(ctx, nodes)
	if err != nil {
		return nil, err
	}
	if err := s.findCheckpoints(ctx, nodes); err != nil {
		return nil, err
	}
	frames := openUnion(ctx, nodes, "journal-"+name)
	for f, ok := frames.next(); ok; f, ok = frames.next() {
		if f.Lineage != s.lineage {
			continue
		}
		if s.first == 0 || f.Sequence != s.last+1 {
			s.first = f.Sequence
		}
		s.last = f.Sequence
	}
	if s.first == 0 { // All messages have been trimmed, or there never were any.
		s.last = origin
		for _, checkpoint := range s.checkpoints {
			s.last = max(s.last, checkpoint.commit.Sequence)
		}
		s.first = s.last + 1
	}
	return s, frames.err()
}

// readDescription finds the lineage, and returns the sequence at which that began.
func (s *oldSlot) readDescription(ctx context.Context, nodes []*node) (origin uint64, _ error) {
	for _, n := range nodes {
		data, err := n.readFile(ctx, streamsDir+"journal-"+s.name+"/meta.inf")
		if err != nil {
			return 0, err
		}
		var description struct {
			First    uint64            `json:"first_seq"`
			Metadata map[string]string `json:"metadata"`
		}
		if json.Unmarshal(data, &description) != nil {
			continue
		}
		s.lineage, err = strconv.ParseUint(description.Metadata["lineage"], 16, 64)
		if err == nil {
			return max(description.First, 1) - 1, nil
		}
	}
	return 0, s.damaged("its stream is missing")
}

func (s *oldSlot) findCheckpoints(ctx context.Context, nodes []*node) error {
	frames := openUnion(ctx, nodes, "checkpoints-"+s.name)
	var runFirst, runLast uint64
	for f, ok := frames.next(); ok; f, ok = frames.next() {
		if runFirst == 0 || f.Sequence != runLast+1 {
			runFirst = f.Sequence
		}
		runLast = f.Sequence
		commit := new(stored.Commit)
		isCommit := strings.HasSuffix(f.subject, ".commit") && proto.Unmarshal(f.payload, commit) == nil
		if isCommit && commit.Lineage == s.lineage && commit.FirstSection >= runFirst {
			s.checkpoints = append(s.checkpoints, oldCheckpoint{commit: commit, lastSection: f.Sequence - 1})
		}
	}
	// A deposed owner's checkpoint may have been stored after its successor's.
	slices.SortStableFunc(s.checkpoints, func(a, b oldCheckpoint) int {
		return cmp.Compare(a.commit.Sequence, b.commit.Sequence)
	})
	s.checkpoints = s.checkpoints[max(len(s.checkpoints)-2, 0):]
	return frames.err()
}

// checkWhole fails unless the slot's state can be recovered up to a sequence that it is known to have reached.
func (s *oldSlot) checkWhole(reached uint64) error {
	for _, checkpoint := range s.checkpoints {
		reached = max(reached, checkpoint.commit.Sequence)
	}
	if s.end() < reached {
		return s.damaged("it ends at message %d, and reached %d before", s.end(), reached)
	}
	s.checkpoints = slices.DeleteFunc(
		s.checkpoints, func(c oldCheckpoint) bool { return c.commit.Sequence+1 < s.first })
	if len(s.checkpoints) == 0 && s.first > 1 {
		return s.damaged("messages before %d are missing, and no sound checkpoint reaches that far", s.first)
	}
	return nil
}

// readMarks returns, by slot, the highest sequence that any node has recorded as stored. The file has 16 bytes for each
// stream, a sequence and its xxh3, and the catalog's two streams come first.
func readMarks(ctx context.Context, nodes []*node, slots int) ([]uint64, error) {
	reached := make([]uint64, slots)
	for _, n := range nodes {
		data, err := n.readFile(ctx, marksFile)
		if err != nil {
			return nil, err
		}
		for slot := range slots {
			at := 32 * ((slot + 1) % slots)
			if at+16 <= len(data) && le.Uint64(data[at+8:]) == xxh3.Hash(data[at:at+8]) {
				reached[slot] = max(reached[slot], le.Uint64(data[at:]))
			}
		}
	}
	return reached, nil
}

// messages walks through a slot's run and its tail.
type messages struct {
	slot   *oldSlot
	frames *union
	tail   []frame
}

func (s *oldSlot) openMessages(ctx context.Context, nodes []*node) *messages {
	return &messages{slot: s, frames: openUnion(ctx, nodes, "journal-"+s.name), tail: s.tail.frames}
}

// next returns the zero frame at the end.
func (m *messages) next() (f frame) {
	for f, ok := m.frames.next(); ok; f, ok = m.frames.next() {
		if f.Lineage == m.slot.lineage && f.Sequence >= m.slot.first {
			return f
		}
	}
	if len(m.tail) > 0 {
		f = m.tail[0]
		m.tail = m.tail[1:]
	}
	return f
}

// sections returns the function that writes an old checkpoint's sections.
func (s *oldSlot) sections(ctx context.Context, nodes []*node, checkpoint oldCheckpoint) storage.SaveFunc {
	return func(write func([]byte) error) error {
		frames := openUnion(ctx, nodes, "checkpoints-"+s.name)
		for f, ok := frames.next(); ok && f.Sequence <= checkpoint.lastSection; f, ok = frames.next() {
			if f.Sequence < checkpoint.commit.FirstSection {
				continue
			}
			if err := write(f.payload); err != nil {
				return err
			}
		}
		return frames.err()
	}
}
