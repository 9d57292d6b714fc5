package shard

import (
	"strings"
	"time"

	"github.com/tidwall/btree"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
)

const (
	// SourceLifetime is how long a shard remembers an ordered sender that sends nothing.
	SourceLifetime = 30 * 24 * time.Hour
	// MaxSources is the most ordered senders that one shard remembers.
	MaxSources = 1_000_000
	// sourceSweepEvery spaces out the scans for expired sources.
	sourceSweepEvery = time.Hour
)

// Sources holds the highest seq that has been taken from each ordered sender.
type Sources struct {
	byName *btree.Map[string, *stored.Source]
	// oldest is a time before which no source was last heard from.
	oldest int64
	bytes  int
}

func newSources() *Sources {
	return &Sources{byName: new(btree.Map[string, *stored.Source]), oldest: board.Never}
}

// List returns up to limit of the sources whose names begin with prefix. They must not be changed.
func (s *Sources) List(prefix string, limit int) []*stored.Source {
	var found []*stored.Source
	s.byName.Ascend(prefix, func(name string, source *stored.Source) bool {
		if len(found) == limit || !strings.HasPrefix(name, prefix) {
			return false
		}
		found = append(found, source)
		return true
	})
	return found
}

// SourceSection encodes a source as a checkpoint section, which State.Load adds to a shard.
func SourceSection(source *stored.Source) []byte {
	return stored.Marshal(&stored.Section{Parts: []*stored.Part{{Kind: &stored.Part_Source{Source: source}}}})
}

func (s *Sources) due() int64 {
	if s.byName.Len() == 0 {
		return board.Never
	}
	return s.oldest + int64(SourceLifetime+sourceSweepEvery)
}

func (s *Sources) advance(source *stored.Source) {
	if old, known := s.byName.Set(source.Name, source); known {
		source.Seq = max(source.Seq, old.Seq) // An event that was refused may be taken after later ones.
	} else {
		s.bytes += sourceBytes + len(source.Name)
	}
	s.oldest = min(s.oldest, source.Heard)
}

func (s *Sources) forget(before int64) {
	if before <= s.oldest {
		return
	}
	s.oldest = board.Never
	for _, source := range s.byName.Values() {
		if source.Heard >= before {
			s.oldest = min(s.oldest, source.Heard)
			continue
		}
		s.byName.Delete(source.Name)
		s.bytes -= sourceBytes + len(source.Name)
	}
}
