package board

import (
	"iter"
	"slices"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/ranking"
)

const (
	// nearEnough is how many entries are fetched rather than searched through.
	nearEnough = 256
	// maxSteps ends a search that writes keep upsetting.
	maxSteps = 100
)

var errUnsettled = problem.New(problem.Busy, "the board is changing too fast to find that page; use a cursor")

// Spread answers questions about a board whose shards lie in several parts. Each part answers a
// step as of one moment, but may change between steps; so the entries and the counts that rank
// them come from one step, and a member found in an earlier one is kept out of the later.
type Spread struct {
	Def   *Definition
	Parts int
	// Ask puts a query to one part, or to all if part is All, and returns the answers in order.
	Ask func(part int, q *wire.Query) ([]*wire.Answer, error)
}

// All stands for every part.
const All = -1

// tally is the parts' answers to a step, joined.
type tally struct {
	total   int
	ahead   []int
	entries []Entry // in rank order
	answers []*wire.Answer
}

func (s Spread) ask(part int, q *wire.Query) (t tally, err error) {
	if t.answers, err = s.Ask(part, q); err != nil {
		return t, err
	}
	t.ahead = make([]int, len(q.Ahead))
	for _, a := range t.answers {
		t.total += int(a.Total)
		for i, n := range a.Ahead {
			t.ahead[i] += int(n)
		}
		for _, e := range a.Entries {
			t.entries = append(t.entries, EntryOf(e))
		}
	}
	Sort(s.Def, t.entries, Ordinal)
	return t, nil
}

// Members returns the entries of those who are ranked, with the given kind of rank.
func (s Spread) Members(members []string, ranks Ranks) (Page, error) {
	found, err := s.ask(All, &wire.Query{Find: members})
	if err != nil || len(found.entries) == 0 {
		return Page{Total: found.total}, err
	}
	q := new(wire.Query)
	for _, e := range found.entries {
		q.Ahead = append(q.Ahead, wireKey(directionOf(s.Def).rankKey(&e, ranks), e.Member))
	}
	t, err := s.ask(All, q)
	for i, ahead := range t.ahead {
		found.entries[i].Ranks[ranks], t.total = ahead+1, max(t.total, ahead+1)
	}
	return Page{found.entries, t.total}, err
}

// Count is the number of members with a score from least to most.
func (s Spread) Count(least, most int64) (count, total int, _ error) {
	first, beyond := directionOf(s.Def).scoreRange(least, most)
	t, err := s.ask(All, &wire.Query{Ahead: []*wire.Key{wireKey(first, ""), wireKey(beyond, "")}})
	if err != nil {
		return 0, 0, err
	}
	return t.ahead[1] - t.ahead[0], t.total, nil
}

// window is an unbroken run of a board.
type window struct {
	entries      []Entry
	offset       int // of the first
	ahead, total int // ahead counts the entries before the key that was asked about
}

// window fetches the entries around a key. self, if given, is put at the key.
func (s Spread) window(key ranking.Key, before, from int, self *Entry) (window, error) {
	var without string
	if self != nil {
		without = self.Member
	}
	t, err := s.ask(All, &wire.Query{Ahead: []*wire.Key{wireKey(key, without)}, Before: uint32(before), From: uint32(from)})
	if err != nil {
		return window{}, err
	}
	// Farther out, one part's entries may be missing between another's.
	at, _ := slices.BinarySearchFunc(t.entries, key, func(e Entry, k ranking.Key) int { return e.Key(s.Def).Compare(k) })
	start := max(at-before, 0)
	w := window{t.entries[start:min(at+from, len(t.entries))], t.ahead[0] - (at - start), t.ahead[0], t.total}
	if self != nil {
		w.entries, w.total = slices.Insert(w.entries, at-start, *self), w.total+1
	}
	return w, nil
}

// cut numbers a page of the window.
func (s Spread) cut(w window, offset, limit int, ranks Ranks) (Page, error) {
	page := Page{Total: w.total}
	if offset-w.offset >= len(w.entries) {
		return page, nil
	}
	page.Entries = w.entries[offset-w.offset : min(offset-w.offset+limit, len(w.entries))]
	numbers := numbering{ordinal: offset}
	if first := &page.Entries[0]; ranks == Competition && offset > 0 {
		t, err := s.ask(All, &wire.Query{Ahead: []*wire.Key{wireKey(directionOf(s.Def).rankKey(first, ranks), first.Member)}})
		if err != nil {
			return page, err
		}
		numbers.score, numbers.competition = first.Score, min(t.ahead[0], offset)+1
	}
	for i := range page.Entries {
		page.Entries[i].Ranks = numbers.next(page.Entries[i].Score)
	}
	return page, nil
}

// After returns up to limit entries that follow a key.
func (s Spread) After(key ranking.Key, limit int, ranks Ranks) (Page, error) {
	w, err := s.window(following(key), 0, limit, nil)
	if err != nil {
		return Page{}, err
	}
	return s.cut(w, w.ahead, limit, ranks)
}

// Around returns limit entries with the member in the middle, or none if they are not ranked.
func (s Spread) Around(member string, limit int, ranks Ranks) (Page, error) {
	found, err := s.ask(All, &wire.Query{Find: []string{member}})
	if err != nil || len(found.entries) == 0 {
		return Page{}, err
	}
	self := &found.entries[0]
	w, err := s.window(self.Key(s.Def), limit, limit, self)
	if err != nil {
		return Page{}, err
	}
	return s.cut(w, AroundOffset(w.ahead+1, limit, w.total), limit, ranks)
}

// Page returns up to limit entries, after the first offset.
func (s Spread) Page(offset, limit int, ranks Ranks) (Page, error) {
	key, ahead, err := s.near(offset)
	// Writes may shift the board under the key, so each try takes a wider margin.
	for margin := 0; err == nil; margin = 8*margin + 32 {
		if margin > 20_000 || max(ahead-offset, offset-ahead) > 20_000 {
			return Page{}, errUnsettled
		}
		var w window
		if w, err = s.window(key, max(ahead-offset, 0)+margin, max(offset-ahead, 0)+limit+margin, nil); err != nil {
			break
		}
		if w.offset <= offset && w.offset+len(w.entries) >= min(offset+limit, w.total) || offset >= w.total {
			return s.cut(w, offset, limit, ranks)
		}
		ahead = w.ahead
	}
	return Page{}, err
}

// near finds a key with about offset entries ahead. It is Group's selection, over parts.
func (s Spread) near(offset int) (key ranking.Key, ahead int, _ error) {
	key = ranking.First
	if offset <= nearEnough {
		return key, 0, nil
	}
	t, err := s.ask(All, new(wire.Query))
	if err != nil || offset >= t.total {
		return key, offset, err
	}
	lo, hi := make([]int, s.Parts), make([]int, s.Parts)
	for i, a := range t.answers {
		hi[i] = int(a.Total)
	}
	for range maxSteps {
		part, at, open := ranking.Pivot(lo, hi, offset)
		if !open {
			break
		}
		if t, err = s.ask(part, &wire.Query{At: new(uint64(at))}); err != nil || len(t.entries) == 0 {
			break
		}
		key = t.entries[0].Key(s.Def)
		if t, err = s.ask(All, &wire.Query{Ahead: []*wire.Key{wireKey(key, "")}}); err != nil {
			break
		}
		if ahead = t.ahead[0]; max(ahead-offset, offset-ahead) <= nearEnough {
			break
		}
		for i, a := range t.answers {
			if n := min(max(int(a.Ahead[0]), lo[i]), hi[i]); ahead > offset {
				hi[i] = n
			} else {
				lo[i] = n
			}
		}
		if ahead < offset {
			lo[part] = min(lo[part]+1, hi[part])
		}
	}
	return key, ahead, err
}

// Merge joins the exports of a board's parts, and numbers the entries afresh.
func Merge(def *Definition, parts []iter.Seq[Entry]) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		type head struct {
			entry Entry
			next  func() (Entry, bool)
		}
		var heads []head
		for _, part := range parts {
			next, stop := iter.Pull(part)
			defer stop()
			if e, ok := next(); ok {
				heads = append(heads, head{e, next})
			}
		}
		for numbers := (numbering{}); len(heads) > 0; {
			best := 0
			for i := 1; i < len(heads); i++ {
				if heads[i].entry.Key(def).Compare(heads[best].entry.Key(def)) < 0 {
					best = i
				}
			}
			h, more := &heads[best], false
			if h.entry.Ranks = numbers.next(h.entry.Score); !yield(h.entry) {
				return
			}
			if h.entry, more = h.next(); !more {
				heads = slices.Delete(heads, best, best+1)
			}
		}
	}
}
