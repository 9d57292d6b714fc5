package audit

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/journal"
)

const (
	// One step copies up to about eventsPerCopy events, or bytesPerCopy of the journal.
	eventsPerCopy   = 20_000
	bytesPerCopy    = 16 << 20
	erasuresPerStep = 500
)

// slotWriter is a historyWriter's work for one slot.
type slotWriter struct {
	cfg                     *Config
	events                  *eventDecoder
	eraser                  *shardEraser
	gaps                    prometheus.Counter
	slot                    int
	ownedSince, lastRestore uint64

	// copied is how far the database has the present journal. Its lineage is 0 until that has been read.
	copied   history.Journal
	lineages []uint64
	// read is ahead of copied by messages that have no events.
	read                 uint64
	writtenAt, expiredAt time.Time

	// inDatabase has the keys of the erasures that the database had at first. It is nil until they have been read.
	inDatabase map[string]bool
	// erased is the number up to which the shard's erasures are done in the database.
	erased uint64
}

func (w *slotWriter) step(ctx context.Context, boards *catalog.Catalog) (more bool, err error) {
	if w.slot != w.cfg.Directory.CatalogSlot() {
		more, err = w.erase(ctx)
	}
	if err != nil || !w.cfg.copiesEvents() {
		return more, err
	}
	end := w.cfg.Replicas.Committed(w.slot)
	if w.copied.Lineage != end.Lineage {
		if err := w.resume(ctx, end.Lineage); err != nil {
			return false, err
		}
	}
	if err := w.copy(ctx, boards, end); err != nil {
		return false, err
	}
	moreToExpire, err := w.expire(ctx)
	return more || moreToExpire || w.read < end.Sequence, err
}

func (w *slotWriter) expire(ctx context.Context) (more bool, err error) {
	interval := min(w.cfg.HistoryMaxAge/10, 6*time.Hour)
	timeIsKnown := w.cfg.Clock.Confirmed() == nil
	if w.cfg.Env.Clock.Since(w.expiredAt) < interval || !timeIsKnown {
		return false, nil
	}
	more, err = w.cfg.History.Expire(ctx, w.lineages, w.cfg.Clock.Settled().Add(-w.cfg.HistoryMaxAge))
	if !more {
		w.expiredAt = w.cfg.Env.Clock.Now()
	}
	return more, err
}

// resume asks the database how far it has a journal.
func (w *slotWriter) resume(ctx context.Context, lineage uint64) error {
	journals, err := w.cfg.History.Journals(ctx, w.cfg.Region, w.slot)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(journals, func(known history.Journal) bool { return known.Lineage == lineage })
	if at < 0 {
		extent, err := w.cfg.Journal.Log(w.slot).Extent(ctx)
		if err != nil {
			return err
		}
		// What was trimmed before there was a database is no gap.
		began := history.Journal{Lineage: lineage, Began: w.cfg.Clock.Now().UnixNano(), Copied: extent.First - 1}
		at = len(journals)
		journals = append(journals, began)
	}
	// The position may rest on stored events alone. Once those expire, what was trimmed would look like a gap.
	if err := w.put(ctx, journals[at], nil); err != nil {
		return err
	}
	w.read = w.copied.Copied
	w.lineages = nil
	for _, known := range journals {
		w.lineages = append(w.lineages, known.Lineage)
	}
	return nil
}

// put stores events and the position after them, and lets the journal be trimmed that far.
func (w *slotWriter) put(ctx context.Context, position history.Journal, lines []history.Event) error {
	if err := w.cfg.History.PutEvents(ctx, w.cfg.Region, w.slot, position, lines); err != nil {
		w.copied = history.Journal{} // The events may have been written.
		return err
	}
	w.copied = position
	w.cfg.Copied(w.slot, position.Copied)
	return nil
}

func (w *slotWriter) copy(ctx context.Context, boards *catalog.Catalog, end journal.Position) error {
	lines, through, err := w.readEvents(ctx, boards, end)
	if through == w.read && journal.IsDamage(err) {
		through, err = w.skipGap(ctx, err)
	}
	if through == w.read && err != nil {
		return err
	}
	lines, err = w.events.withoutErased(ctx, w.slot, lines)
	if err != nil {
		return err
	}
	// An idle journal still gets empty messages, which are not worth a row each.
	positionIsDue := w.cfg.Env.Clock.Since(w.writtenAt) >= min(w.cfg.Journal.MaxAge()/4, time.Minute)
	if len(lines) > 0 || through > w.copied.Copied && positionIsDue {
		position := w.copied
		position.Copied = through
		if err := w.put(ctx, position, lines); err != nil {
			return err
		}
		w.writtenAt = w.cfg.Env.Clock.Now()
	}
	w.read = through
	return nil
}

// readEvents returns the events of the next messages, and the last of those, even with an error.
func (w *slotWriter) readEvents(
	ctx context.Context, boards *catalog.Catalog, end journal.Position,
) (lines []history.Event, through uint64, _ error) {
	bytes := 0
	start := journal.Position{Lineage: end.Lineage, Sequence: w.read}
	reached, err := w.cfg.Journal.Log(w.slot).Read(ctx, start, end.Sequence, func(sequence uint64, data []byte) error {
		m := message{slot: w.slot, at: journal.Position{Lineage: end.Lineage, Sequence: sequence}, data: data}
		err := w.events.decode(boards, m, nil, func(line history.Event) error {
			lines = append(lines, line)
			return nil
		})
		bytes += len(data)
		if err == nil && (len(lines) >= eventsPerCopy || bytes >= bytesPerCopy) {
			return journal.ErrEnough
		}
		return err
	})
	return lines, reached.Sequence, err
}

// skipGap returns the sequence after which to go on, if the journal has been trimmed past the copying.
func (w *slotWriter) skipGap(ctx context.Context, damage error) (uint64, error) {
	extent, err := w.cfg.Journal.Log(w.slot).Extent(ctx)
	if err != nil || extent.First <= w.read+1 {
		return w.read, errors.Join(damage, err)
	}
	gap := history.Gap{First: w.read + 1, Last: extent.First - 1}
	if err := w.cfg.History.PutGap(ctx, extent.Lineage, gap); err != nil {
		return w.read, err
	}
	w.gaps.Inc()
	w.cfg.Logger.Error("events reached the journal's size limit before they were copied, and are missing from history",
		"log", w.cfg.Directory.SlotName(w.slot), "firstMessage", gap.First, "lastMessage", gap.Last)
	w.writtenAt = time.Time{}
	return gap.Last, nil
}

// erase takes the shard's next erasures to the database.
func (w *slotWriter) erase(ctx context.Context) (more bool, _ error) {
	var next []*stored.Erasure
	err := w.cfg.Shards.Inspect(w.slot, func(state *shard.State) {
		for erasure := range state.Erasures.After(w.erased) {
			next = append(next, erasure)
			if len(next) == erasuresPerStep {
				break
			}
		}
	})
	// A shared database may know of erasures that the shard has lost to a restore.
	if err == nil && w.inDatabase == nil && (len(next) > 0 || w.cfg.copiesEvents()) {
		err = w.recall(ctx)
	}
	if err != nil || len(next) == 0 {
		return false, err
	}
	last := next[len(next)-1].Number
	next = slices.DeleteFunc(next, func(erasure *stored.Erasure) bool { return w.inDatabase[string(erasure.Key)] })
	if len(next) > 0 {
		boards, err := w.cfg.Catalog.Latest(ctx)
		if err != nil {
			return false, err
		}
		if err := w.cfg.History.Erase(ctx, boards, w.slot, next); err != nil {
			return false, err
		}
	}
	w.erased = last
	return true, nil
}

func (w *slotWriter) recall(ctx context.Context) error {
	erasures, err := w.eraser.recall(ctx, w.slot)
	if err != nil {
		return err
	}
	w.inDatabase = make(map[string]bool, len(erasures))
	for _, erasure := range erasures {
		w.inDatabase[string(erasure.Key)] = true
	}
	return nil
}
