package board

import (
	"math"
	"strings"
	"time"

	"github.com/tidwall/btree"

	"github.com/rungdb/rung/internal/stored"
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
	marks  *btree.Map[string, *stored.Source]
	oldest int64 // no source was last heard from before this
	bytes  int
}

func newSources() sources {
	return sources{marks: new(btree.Map[string, *stored.Source]), oldest: math.MaxInt64}
}

// Sources returns up to limit of the shard's sources whose names begin with prefix. They must not be changed.
func (s *State) Sources(prefix string, limit int) []*stored.Source {
	var found []*stored.Source
	s.sources.marks.Ascend(prefix, func(name string, mark *stored.Source) bool {
		if len(found) == limit || !strings.HasPrefix(name, prefix) {
			return false
		}
		found = append(found, mark)
		return true
	})
	return found
}

// SourceSection encodes a source as a checkpoint section, which State.Load adds to a shard.
func SourceSection(source *stored.Source) []byte {
	return encode(&stored.Section{Parts: []*stored.Part{{Kind: &stored.Part_Source{Source: source}}}})
}

func (s *sources) advance(mark *stored.Source) {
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
	s.marks.Scan(func(name string, mark *stored.Source) bool {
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
