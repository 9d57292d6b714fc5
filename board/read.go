package board

import (
	"iter"
	"math"
	"slices"

	"github.com/rungdb/rung/ranking"
)

// Ranks is a way to number tied members.
type Ranks int

// Ordinal ranks run 1, 2, 3, 4 and Competition ranks 1, 2, 2, 4.
const (
	Ordinal Ranks = iota
	Competition
)

// Entry is a ranked member.
type Entry struct {
	Member string
	Score  int64
	Tie    int64
	Meta   string // a JSON object, or empty
	Ranks  [2]int // by Ranks
	// Token stands for the member in final standings. It is all that an erased one has; their Member is empty.
	Token uint64
}

// Key is the entry's place in its board's order.
func (e *Entry) Key(def *Definition) ranking.Key {
	return directionOf(def).key(e.Score, e.Tie, e.Member)
}

// Page is a run of entries, and the number of members on the board.
type Page struct {
	Entries []Entry
	Total   int
}

// Reader answers questions about one board from all its shards, none of which may change meanwhile.
type Reader struct {
	shards    []*State
	table     Table
	direction direction
	group     ranking.Group
}

// NewReader reads a table from the region's shards, in order. Those that another node answers
// for are nil.
func NewReader(t Table, shards []*State) Reader {
	r := Reader{shards, t, directionOf(t.Def), make(ranking.Group, 0, min(len(shards), 64))}
	for _, s := range shards {
		if held := s.ranking(t); held != nil {
			r.group = append(r.group, &held.visible)
		}
	}
	return r
}

// Outdated reports that a shard has newer scores than the reader's definition knows of.
func (r Reader) Outdated() bool {
	return slices.ContainsFunc(r.shards, func(s *State) bool { return s.Replaced(r.table.Def) })
}

// Total is the number of ranked members.
func (r Reader) Total() int { return r.group.Len() }

// find returns a ranked member's entry, without ranks.
func (r Reader) find(member string) (Entry, bool) {
	t := r.shards[ShardOf(member, len(r.shards))].ranking(r.table)
	if t == nil {
		return Entry{}, false
	}
	it, ok := t.visible.Get(member)
	return r.direction.entry(it, member), ok
}

// Member returns a ranked member's entry, with only the given kind of rank filled in.
func (r Reader) Member(member string, ranks Ranks) (Entry, bool) {
	e, ok := r.find(member)
	if ok {
		e.Ranks[ranks] = r.group.Ahead(r.direction.rankKey(&e, ranks)) + 1
	}
	return e, ok
}

// rankKey is the place whose count of entries ahead gives an entry's rank.
func (d direction) rankKey(e *Entry, ranks Ranks) ranking.Key {
	if ranks == Competition {
		return firstWith(d.score(e.Score))
	}
	return d.key(e.Score, e.Tie, e.Member)
}

// Page returns up to limit entries, after the first offset.
func (r Reader) Page(offset, limit int) Page {
	page := Page{Total: r.Total()}
	if limit = min(limit, page.Total-offset); limit <= 0 {
		return page
	}
	page.Entries = make([]Entry, 0, limit)
	numbers := numbering{ordinal: offset}
	for it := range r.group.From(offset) {
		if len(page.Entries) == 0 && offset > 0 {
			numbers.score, numbers.competition = it.Score, r.group.Ahead(firstWith(it.Score))+1
		}
		e := r.direction.entry(it, string(it.Member))
		e.Ranks = numbers.next(it.Score)
		if page.Entries = append(page.Entries, e); len(page.Entries) == limit {
			break
		}
	}
	return page
}

// After returns up to limit entries that follow a key, whether or not an entry still has it.
func (r Reader) After(key ranking.Key, limit int) Page {
	return r.Page(r.group.Ahead(following(key)), limit)
}

// following is the first place after a key.
func following(key ranking.Key) ranking.Key {
	key.Member += "\x00"
	return key
}

// Around returns limit entries with the member in the middle, or as near it as the ends allow.
func (r Reader) Around(member string, limit int) (Page, bool) {
	e, ok := r.Member(member, Ordinal)
	if !ok {
		return Page{}, false
	}
	return r.Page(AroundOffset(e.Ranks[Ordinal], limit, r.Total()), limit), true
}

// AroundOffset is where the page around a rank begins.
func AroundOffset(rank, limit, total int) int { return max(min(rank-1-limit/2, total-limit), 0) }

// Count is the number of members with a score from least to most.
func (r Reader) Count(least, most int64) int {
	first, beyond := r.direction.scoreRange(least, most)
	return r.group.Ahead(beyond) - r.group.Ahead(first)
}

// scoreRange returns the places before and after all entries with a score from least to most.
func (d direction) scoreRange(least, most int64) (first, beyond ranking.Key) {
	a, b := d.score(least), d.score(most)
	return firstWith(min(a, b)), ranking.Key{Score: max(a, b), Tie: math.MaxInt64, Member: "\xff"} // no UTF-8 has that byte
}

// Sort puts entries of one board in rank order, and returns their ranks among themselves.
func Sort(def *Definition, entries []Entry, ranks Ranks) (positions []int) {
	slices.SortFunc(entries, func(a, b Entry) int { return a.Key(def).Compare(b.Key(def)) })
	var numbers numbering
	for _, e := range entries {
		positions = append(positions, numbers.next(e.Score)[ranks])
	}
	return positions
}

// View is one shard's part of a board as it was at one moment, or nil if it has none. It needs
// the state to itself, and so does closing it.
func (s *State) View(t Table) *ranking.View {
	if held := s.ranking(t); held != nil {
		return held.visible.View()
	}
	return nil
}

// Export yields a whole board from views of its shards.
func Export(def *Definition, views []*ranking.View) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		var numbers numbering
		dir := directionOf(def)
		for it := range ranking.Scan(views...) {
			e := dir.entry(it, string(it.Member))
			if e.Ranks = numbers.next(it.Score); !yield(e) {
				return
			}
		}
	}
}

func firstWith(score int64) ranking.Key { return ranking.Key{Score: score, Tie: math.MinInt64} }

func (d direction) entry(it ranking.Item, member string) Entry {
	e := Entry{Member: member, Score: d.score(it.Score), Tie: d.tie(it.Tie)}
	if len(it.Meta) > 0 {
		e.Meta = string(unpack(it.Meta).meta.json)
	}
	return e
}

// numbering ranks scores that come in order.
type numbering struct {
	ordinal, competition int // of the last one
	score                int64
}

func (n *numbering) next(score int64) [2]int {
	if n.ordinal++; n.competition == 0 || score != n.score {
		n.competition, n.score = n.ordinal, score
	}
	return [2]int{Ordinal: n.ordinal, Competition: n.competition}
}
