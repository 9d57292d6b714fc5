package board

import (
	"math"
	"strings"
	"time"

	"github.com/tidwall/btree"

	"github.com/rungdb/rung/internal/pb"
)

// Limits of ordered senders.
const (
	SourceLifetime = 30 * 24 * time.Hour
	MaxSources     = 1_000_000
	// sourceSweep spaces out the scans for expired sources.
	sourceSweep = time.Hour
)

// sources holds the highest seq taken from each ordered sender.
type sources struct {
	marks  *btree.Map[string, *pb.Source]
	oldest int64 // no source was last heard from before this
	bytes  int
}

func newSources() sources {
	return sources{marks: new(btree.Map[string, *pb.Source]), oldest: math.MaxInt64}
}

// Sources returns up to limit of the shard's sources whose names begin with prefix. They must not be changed.
func (s *State) Sources(prefix string, limit int) []*pb.Source {
	var found []*pb.Source
	s.sources.marks.Ascend(prefix, func(name string, mark *pb.Source) bool {
		if len(found) == limit || !strings.HasPrefix(name, prefix) {
			return false
		}
		found = append(found, mark)
		return true
	})
	return found
}

// SourceSection encodes a source as a checkpoint section, which State.Load adds to a shard.
func SourceSection(source *pb.Source) []byte {
	return encode(&pb.Section{Parts: []*pb.Part{{Kind: &pb.Part_Source{Source: source}}}})
}

func (s *sources) advance(mark *pb.Source) {
	// An event that was refused may be taken after later ones.
	if old, replaced := s.marks.Set(mark.Name, mark); replaced {
		mark.Seq = max(mark.Seq, old.Seq)
	} else {
		s.bytes += sourceBytes + len(mark.Name)
	}
	s.oldest = min(s.oldest, mark.Heard)
}

func (s *sources) forget(before int64) {
	if before <= s.oldest {
		return
	}
	s.oldest = math.MaxInt64
	var expired []string
	s.marks.Scan(func(name string, mark *pb.Source) bool {
		if mark.Heard < before {
			expired = append(expired, name)
		} else {
			s.oldest = min(s.oldest, mark.Heard)
		}
		return true
	})
	for _, name := range expired {
		s.marks.Delete(name)
		s.bytes -= sourceBytes + len(name)
	}
}
