package shard

import (
	"errors"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/counter"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/ranking"
)

// Load takes the next section of a checkpoint.
func (s *State) Load(section []byte) error {
	defer s.Boards.beginChange()()
	return stored.EachPart(section, s.loadPart)
}

func (s *State) loadPart(part *stored.Part) error {
	switch kind := part.Kind.(type) {
	case *stored.Part_LastArrival:
		s.lastArrival = kind.LastArrival
	case *stored.Part_Definition:
		_, err := s.Boards.define(kind.Definition)
		return err
	case *stored.Part_Entries:
		return loadEntries(s.Boards.get(kind.Entries.Board), kind.Entries)
	case *stored.Part_Sketch:
		return loadSketch(s.Boards.get(kind.Sketch.Board), kind.Sketch)
	case *stored.Part_ErasedSlot:
		s.Boards.addErasedSlot(kind.ErasedSlot)
	case *stored.Part_Progress:
		if b := s.Boards.get(kind.Progress.Board); b != nil {
			b.ensureExtras().progress = kind.Progress
		}
	case *stored.Part_Followed:
		s.Boards.setFollowed(kind.Followed)
	case *stored.Part_Cursor:
		s.cursors[kind.Cursor.Region] = kind.Cursor
	case *stored.Part_Erasure:
		s.Erasures.set(kind.Erasure)
	case *stored.Part_Scrub:
		s.Erasures.addScrub(kind.Scrub)
	case *stored.Part_Hide:
		s.Hides.set(kind.Hide)
	case *stored.Part_Profile:
		s.Profiles.set(kind.Profile)
	case *stored.Part_ClosedThrough:
		s.closedThrough = kind.ClosedThrough
	case *stored.Part_Source:
		s.Sources.advance(kind.Source)
	case *stored.Part_Ids:
		s.IDs.load(kind.Ids)
	default:
		return fmt.Errorf("a shard checkpoint has a part of unknown kind %T", kind)
	}
	return nil
}

var errUnevenRun = errors.New("the columns of a run of entries differ in length")

func loadEntries(b *boardState, run *stored.Entries) error {
	if b == nil {
		return fmt.Errorf("entries of board %#x come before its definition", run.Board)
	}
	count := len(run.Ties)
	if len(run.ScoreSteps) != count || len(run.MemberLengths) != count || len(run.MetaLengths) != count {
		return errUnevenRun
	}
	key, err := parseKey(run.Period, run.Origin)
	if err != nil {
		return err
	}
	t := b.ensureTable(key)
	order := key.orderWithin(b.order)
	furtherBytes := len(run.Further) / max(count, 1)
	members := string(run.Members)
	metas := run.Metas
	loaded := make([]ranking.Appended, count)
	var score int64
	for i := range count {
		memberLength := int(run.MemberLengths[i])
		metaLength := int(run.MetaLengths[i])
		if memberLength > len(members) || metaLength > len(metas) {
			return errUnevenRun
		}
		score += run.ScoreSteps[i]
		further := board.Further(run.Further[i*furtherBytes:][:furtherBytes])
		standing := board.Standing{Score: score, Tie: run.Ties[i], Further: further}
		loaded[i] = ranking.Appended{Key: order.Key(standing, members[:memberLength]), Meta: metas[:metaLength]}
		if i < len(run.PreviousRanks) {
			loaded[i].Mark = run.PreviousRanks[i]
		}
		members = members[memberLength:]
		metas = metas[metaLength:]
	}
	t.load(loaded, run.Hidden)
	t.index(run.Hidden).Reserve(int(run.Total))
	b.reschedule()
	return nil
}

func loadSketch(b *boardState, sketch *stored.Sketch) error {
	buckets := b.readExtras().counterBuckets
	if buckets == nil {
		return errors.New("a counter's bucket comes before its definition")
	}
	numbers := roaring64.New()
	if err := numbers.UnmarshalBinary(sketch.Numbers); err != nil {
		return err
	}
	buckets.Load(counter.Bucket{Time: sketch.Time, Registers: sketch.Registers, Numbers: numbers})
	b.reschedule()
	return nil
}
