package query

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/ranking"
)

const (
	// nearEnough is how many entries are fetched rather than searched through.
	nearEnough = 256
	// maxSearchRounds ends a search that writes keep upsetting.
	maxSearchRounds = 100
	// maxDetour is the most entries that are fetched only to get from a key to the offset that was asked for.
	maxDetour = 20_000
)

var errUnsettled = problem.New(problem.Busy, "the board is changing too fast to find that page; use a cursor")

// Part is some of a table's shards. It answers each call as of one moment, but may change between calls.
type Part interface {
	// Find returns the entries of those members whom the part ranks.
	Find(ctx context.Context, members []string) (board.Page, error)
	// At returns up to limit of the part's entries, after its first offset.
	At(ctx context.Context, offset, limit int) (Run, error)
	// CountAhead counts the part's entries ahead of each place.
	CountAhead(ctx context.Context, places []Place) (Counts, error)
	// Neighbors returns at least the given numbers of entries before a place and from it on, if there are so many.
	Neighbors(ctx context.Context, place Place, before, from int) (Neighbors, error)
}

// Place is a point in a table's order.
type Place struct {
	Key ranking.Key
	// Exclude is a member who was found at the key in an earlier step, or is empty. They may have moved since, and
	// must not be seen a second time.
	Exclude string
}

// Counts is the answer of Part.CountAhead.
type Counts struct {
	// Ahead has a count for each place, without its excluded member.
	Ahead []int
	Total int
}

// Neighbors is the answer of Part.Neighbors. The excluded member is in none of its fields.
type Neighbors struct {
	// Entries are in rank order.
	Entries []board.Entry
	// Ahead counts the entries before the place.
	Ahead, Total int
}

// Merged is a Source whose shards lie in several parts, which it asks at the same time. A step fails if any part
// fails. As parts change between steps, the entries of a run and the counts that place it come from one step.
type Merged struct {
	order board.Order
	parts []Part
}

// NewMerged joins parts that between them have each shard once.
func NewMerged(def *board.Definition, parts []Part) *Merged {
	return &Merged{order: def.Order(), parts: parts}
}

// AskEach puts a question to some parts at the same time, and returns their answers in order. With an error, it
// still returns the answers that came.
func AskEach[P, Answer any](parts []P, ask func(P) (Answer, error)) ([]Answer, error) {
	answers := make([]Answer, len(parts))
	var group errgroup.Group
	for i, part := range parts {
		group.Go(func() (err error) {
			answers[i], err = ask(part)
			return err
		})
	}
	return answers, group.Wait()
}

// Find implements Source.
func (m *Merged) Find(ctx context.Context, members []string) (board.Page, error) {
	pages, err := AskEach(m.parts, func(part Part) (board.Page, error) { return part.Find(ctx, members) })
	if err != nil {
		return board.Page{}, err
	}
	var all board.Page
	for _, page := range pages {
		all.Entries = append(all.Entries, page.Entries...)
		all.Total += page.Total
	}
	return all, nil
}

// Rank implements Source.
func (m *Merged) Rank(ctx context.Context, entries []board.Entry, ranks board.Ranks) (total int, _ error) {
	places := make([]Place, len(entries))
	for i := range entries {
		places[i] = Place{Key: rankKey(m.order, &entries[i], ranks), Exclude: entries[i].Member}
	}
	answers, err := m.countAhead(ctx, places...)
	if err != nil {
		return 0, err
	}
	for i := range entries {
		entries[i].Ranks[ranks] = 1
	}
	for _, counts := range answers {
		total += counts.Total
		for i, ahead := range counts.Ahead {
			entries[i].Ranks[ranks] += ahead
		}
	}
	return total, nil
}

func (m *Merged) countAhead(ctx context.Context, places ...Place) ([]Counts, error) {
	return AskEach(m.parts, func(part Part) (Counts, error) { return part.CountAhead(ctx, places) })
}

// Scan implements Source.
func (m *Merged) Scan(ctx context.Context, span Span) (Run, error) {
	place := Place{Key: span.key(m.order)}
	before := 0
	if span.Centered {
		// Near an end of the table, the whole page may lie on one side of the anchor.
		before = span.Limit
		place.Exclude = span.Anchor.Member
	}
	w, err := m.fetchWindow(ctx, place, before, span.Limit)
	if err != nil {
		return Run{}, err
	}
	if span.Centered {
		w.entries = slices.Insert(w.entries, w.ahead-w.offset, span.Anchor)
		w.total++
	}
	return w.cut(span.offset(w.ahead, w.total), span.Limit), nil
}

// At implements Source.
func (m *Merged) At(ctx context.Context, offset, limit int) (Run, error) {
	key, ahead, err := m.findKeyNear(ctx, offset)
	if err != nil {
		return Run{}, err
	}
	// Writes may shift the table under the key, so each try takes a wider margin.
	for margin := 0; margin <= maxDetour && distance(ahead, offset) <= maxDetour; margin = 8*margin + 32 {
		before := max(ahead-offset, 0) + margin
		from := max(offset-ahead, 0) + limit + margin
		w, err := m.fetchWindow(ctx, Place{Key: key}, before, from)
		if err != nil {
			return Run{}, err
		}
		if w.covers(offset, limit) {
			return w.cut(offset, limit), nil
		}
		ahead = w.ahead
	}
	return Run{}, errUnsettled
}

func distance(a, b int) int { return max(a-b, b-a) }

// findKeyNear finds a key with about offset entries ahead of it, and says how many there were.
func (m *Merged) findKeyNear(ctx context.Context, offset int) (key ranking.Key, ahead int, err error) {
	key = ranking.First
	if offset <= nearEnough {
		return key, 0, nil
	}
	sizes, err := m.countAhead(ctx)
	if err != nil {
		return key, 0, err
	}
	total := 0
	for _, size := range sizes {
		total += size.Total
	}
	if offset >= total {
		return key, offset, nil // At then fetches one page, learns the total again, and returns nothing.
	}

	rounds := 0
	sizeOf := func(part int) int { return sizes[part].Total }
	ranking.Select(len(m.parts), sizeOf, offset, func(part, at int, counts []int) (goOn bool) {
		var pivot Run
		pivot, err = m.parts[part].At(ctx, at, 1)
		if err == nil && len(pivot.Entries) == 0 && pivot.Total > 0 { // The part has shrunk.
			pivot, err = m.parts[part].At(ctx, pivot.Total-1, 1)
		}
		if err != nil || len(pivot.Entries) == 0 {
			return false
		}
		key = rankKey(m.order, &pivot.Entries[0], board.Ordinal)
		var answers []Counts
		answers, err = m.countAhead(ctx, Place{Key: key})
		if err != nil {
			return false
		}
		ahead = 0
		for i, answer := range answers {
			counts[i] = answer.Ahead[0]
			ahead += counts[i]
		}
		rounds++
		return distance(ahead, offset) > nearEnough && rounds < maxSearchRounds
	})
	return key, ahead, err
}

// window is an unbroken run of the table on both sides of a place, as of one step.
type window struct {
	entries []board.Entry
	offset  int // counts the entries before the first
	ahead   int // counts the entries before the place
	total   int
}

func (m *Merged) fetchWindow(ctx context.Context, place Place, before, from int) (window, error) {
	answers, err := AskEach(m.parts, func(part Part) (Neighbors, error) {
		return part.Neighbors(ctx, place, before, from)
	})
	if err != nil {
		return window{}, err
	}
	var w window
	for _, answer := range answers {
		w.entries = append(w.entries, answer.Entries...)
		w.ahead += answer.Ahead
		w.total += answer.Total
	}
	sortEntries(m.order, w.entries)
	at, _ := slices.BinarySearchFunc(w.entries, place.Key, func(entry board.Entry, key ranking.Key) int {
		return rankKey(m.order, &entry, board.Ordinal).Compare(key)
	})
	// Farther out than was asked for, one part's entries may be missing between another's.
	start := max(at-before, 0)
	w.entries = w.entries[start:min(at+from, len(w.entries))]
	w.offset = w.ahead - (at - start)
	return w, nil
}

// covers reports that the window has all the entries that a page should have.
func (w window) covers(offset, limit int) bool {
	return offset >= w.total || w.offset <= offset && w.offset+len(w.entries) >= min(offset+limit, w.total)
}

func (w window) cut(offset, limit int) Run {
	run := Run{Page: board.Page{Total: w.total}, Offset: offset}
	if start := offset - w.offset; offset < w.total && start < len(w.entries) {
		run.Entries = w.entries[start:min(start+limit, len(w.entries))]
	}
	return run
}
