package board

import (
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/ranking"
)

func wireKey(k ranking.Key, without string) *wire.Key {
	return &wire.Key{Score: k.Score, Tie: k.Tie, Member: []byte(k.Member), Without: without}
}

// Wire is the entry as nodes send it, without ranks.
func (e *Entry) Wire() *wire.Entry {
	return &wire.Entry{Member: e.Member, Score: e.Score, Tie: e.Tie, Meta: []byte(e.Meta)}
}

// EntryOf undoes Wire.
func EntryOf(e *wire.Entry) Entry {
	return Entry{Member: e.Member, Score: e.Score, Tie: e.Tie, Meta: string(e.Meta)}
}

// Answer is this reader's share of one step of a Spread.
func (r Reader) Answer(q *wire.Query) *wire.Answer {
	a := &wire.Answer{Total: uint64(r.Total())}
	add := func(offset, limit int, without string) {
		for _, e := range r.Page(offset, limit).Entries {
			if e.Member != without {
				a.Entries = append(a.Entries, e.Wire())
			}
		}
	}
	for _, s := range r.shards {
		if q.Remains && s != nil {
			if t := s.ranking(r.table); t != nil {
				a.ErasedSlots = append(a.ErasedSlots, t.erasedSlots...)
			}
			a.Evicted = a.Evicted || s.board(r.table.Def.Incarnation).progress().GetEvicted() >= r.table.Period
		}
	}
	if q.CountedAt != 0 {
		a.Censuses = []*wire.Census{{Histogram: make([]uint32, rankBits+2)}}
		for shard, s := range r.shards {
			var visitor *stored.Visits
			if shard == int(q.VisitorShard) {
				visitor = q.Visitor
			}
			s.census(r.table.Def, q.CountedAt, visitor, a.Censuses[0])
		}
	}
	for _, member := range q.Erased {
		if s := r.shards[ShardOf(member, len(r.shards))]; s != nil && s.ErasureIn(EntityOf(r.table.Def), member) != nil {
			a.Erased = append(a.Erased, member)
		}
	}
	for _, member := range q.Find {
		if e, ok := r.find(member); ok {
			a.Entries = append(a.Entries, e.Wire())
		}
	}
	if q.At != nil {
		add(min(int(*q.At), max(r.Total()-1, 0)), 1, "")
	}
	for i, k := range q.Ahead {
		key := ranking.Key{Score: k.Score, Tie: k.Tie, Member: string(k.Member)}
		ahead := r.group.Ahead(key)
		self, ranked := r.find(k.Without)
		if i == 0 && q.Before+q.From > 0 {
			// One more each way makes up for the member who may be left out.
			start := max(ahead-int(q.Before)-1, 0)
			if add(start, ahead-start+int(q.From)+1, k.Without); ranked {
				a.Total--
			}
		}
		if ranked && r.direction.rankKey(&self, Ordinal).Compare(key) < 0 {
			ahead--
		}
		a.Ahead = append(a.Ahead, uint64(ahead))
	}
	return a
}
