package audit

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/internal/stored"
)

// recentSpans are searched before the whole trail, which can only be read forwards, so that the newest events of a busy
// member come quickly.
var recentSpans = []time.Duration{time.Minute, time.Hour}

// Page is some events of the audit trail.
type Page struct {
	Events []Event
	// More says that further events follow the last.
	More    bool
	Missing Missing
}

// List returns up to limit events. Among those of one member or one user, it marks the ones that were voided. It gives
// each change the definition that its board had before.
func (t *Trail) List(ctx context.Context, q Query, limit int) (page Page, err error) {
	if q.NewestFirst {
		page, err = t.listNewest(ctx, q, limit+1)
	} else {
		page, err = t.listOldest(ctx, q, limit+1)
	}
	if len(page.Events) > limit {
		page.Events = page.Events[:limit]
		page.More = true
	}
	switch {
	case err != nil || len(page.Events) == 0:
		return page, err
	case q.Changes:
		return page, t.addPrevious(ctx, page.Events)
	case q.Member != "" || q.User != "":
		return page, t.markVoided(ctx, q, page.Events)
	}
	return page, nil
}

func (t *Trail) listOldest(ctx context.Context, q Query, limit int) (page Page, err error) {
	page.Missing, err = t.Search(ctx, q, func(event Event) error {
		page.Events = append(page.Events, event)
		if len(page.Events) == limit {
			return ErrEnough
		}
		return nil
	})
	return page, err
}

// listNewest takes q.After for the event that the page comes before.
func (t *Trail) listNewest(ctx context.Context, q Query, limit int) (Page, error) {
	before := q.After
	q.After = history.Ref{}
	for _, span := range recentSpans {
		recent := q
		recent.onlySince = t.cfg.Clock.Now().Add(-span).UnixNano()
		page, err := t.lastBefore(ctx, recent, before, limit)
		if err != nil || len(page.Events) == limit {
			return Page{Events: page.Events}, err // What is missing would be older than these.
		}
	}
	return t.lastBefore(ctx, q, before, limit)
}

// lastBefore returns the last events before one, or the last of all for the zero Ref, newest first. It returns none if
// the search does not come by that event's journal, as it then cannot tell which are earlier.
func (t *Trail) lastBefore(ctx context.Context, q Query, before history.Ref, limit int) (page Page, err error) {
	isPlaced := before == history.Ref{}
	page.Missing, err = t.Search(ctx, q, func(event Event) error {
		if before != (history.Ref{}) {
			isInJournal := event.Ref.Lineage == before.Lineage
			isLater := isInJournal && event.Ref.Place >= before.Place || !isInJournal && isPlaced
			isPlaced = isPlaced || isInJournal
			if isLater {
				return ErrEnough
			}
		}
		page.Events = append(page.Events[max(len(page.Events)+1-limit, 0):], event)
		return nil
	})
	if !isPlaced {
		page.Events = nil
	}
	slices.Reverse(page.Events)
	return page, err
}

// oldestFirst returns some listed events in the order in which they were journaled.
func oldestFirst(q Query, events []Event) (ordered []*Event) {
	for i := range events {
		ordered = append(ordered, &events[i])
	}
	if q.NewestFirst {
		slices.Reverse(ordered)
	}
	return ordered
}

// markVoided reads each shard's voids from the first of its listed events on, whatever the query left out.
func (t *Trail) markVoided(ctx context.Context, q Query, events []Event) error {
	byRef := map[history.Ref]*Event{}
	firstOfShard := map[int]history.Ref{}
	for _, event := range oldestFirst(q, events) {
		byRef[event.Ref] = event
		number := board.ShardOf(event.Member, t.cfg.Directory.Shards())
		if _, isKnown := firstOfShard[number]; !isKnown && event.Operand != nil {
			firstOfShard[number] = event.Ref
		}
	}
	mark := func(line history.Event) error {
		sent := line.Record.Event
		voided := byRef[history.Ref{Lineage: line.Lineage, Place: sent.Voids}]
		if voided != nil && sent.Op == stored.Op_OP_VOID && line.Record.Taken() {
			voided.Voided = true
		}
		return nil
	}
	for number, first := range firstOfShard {
		w := walk{slot: number, member: q.Member, needles: stored.Needles{stored.NeedleOfVoids()}, after: first}
		if err := t.walkAgain(ctx, w, mark); err != nil {
			return err
		}
	}
	return nil
}

// addPrevious reads the changes from the first on, and keeps the latest definition of only the listed boards.
func (t *Trail) addPrevious(ctx context.Context, events []Event) error {
	// A template has no incarnation, and a board may change its name.
	type subject struct {
		board    board.Incarnation
		template string
	}
	byRef := map[history.Ref]*Event{}
	latest := map[subject]*stored.Definition{}
	for i, event := range events {
		byRef[event.Ref] = &events[i]
		if def := event.Definition; def != nil && def.Incarnation == 0 {
			latest[subject{template: def.Name}] = nil
		} else if def != nil {
			latest[subject{board: def.Incarnation}] = nil
		}
	}
	return t.walkAgain(ctx, walk{slot: t.cfg.Directory.CatalogSlot()}, func(line history.Event) error {
		change := line.Change
		def := change.GetDefined()
		of := subject{board: def.GetIncarnation()}
		if def == nil {
			def = change.GetTemplate()
			of.template = def.GetName() + change.GetDeletedTemplate()
		}
		previous, isListed := latest[of]
		if isListed {
			latest[of] = def
		}
		if event := byRef[line.Ref]; event != nil && event.Definition != nil {
			event.Previous = previous.Domain()
		}
		delete(byRef, line.Ref)
		if len(byRef) == 0 {
			return ErrEnough
		}
		return nil
	})
}

// walkAgain completes a walk that says only what to read, and runs it.
func (t *Trail) walkAgain(ctx context.Context, w walk, take func(history.Event) error) (err error) {
	if err := t.searches.begin(ctx); err != nil {
		return err
	}
	defer t.searches.end()
	w.cfg = t.cfg
	w.events = t.events
	w.useDatabase = true
	w.take = take
	if w.end, err = t.cfg.Router.End(ctx, w.slot); err != nil {
		return err
	}
	if err := w.run(ctx); !errors.Is(err, ErrEnough) {
		return err
	}
	return nil
}
