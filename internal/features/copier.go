package features

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

const (
	copyEvery        = time.Second
	eventsPerCopy    = 20_000
	erasuresPerScrub = 500
)

// scribe keeps the history database up with one slot that this node owns. One goroutine does both
// the copying and the erasing, so that no event of an erased member is written after their erasure.
type scribe struct {
	*Region
	slot            int
	since, restored uint64 // what it was begun under

	journal   history.Journal
	lineages  []uint64
	read      uint64 // ahead of the journal's Copied by messages without events
	writtenAt time.Time
	expiredAt time.Time

	recalled map[string]bool // nil until the database's erasures have been read
	erased   uint64          // the number up to which the shard's are done there
}

func (r *Region) keepHistory(ctx context.Context) {
	scribes := make([]*scribe, r.c.Directory.Slots())
	var failing bool
	r.env.Every(ctx, copyEvery, func(time.Time) {
		for more := true; more && ctx.Err() == nil; {
			catalog, err := r.node.Catalog.Boards()
			if more = false; err != nil {
				return
			}
			var lag uint64
			for slot, s := range scribes {
				c := r.node.Replicas.Copy(slot)
				if c.Role != wire.Role_ROLE_OWNER {
					scribes[slot] = nil
					continue
				} else if s == nil || s.since != c.Since || s.restored != catalog.Restored() {
					s = &scribe{Region: r, slot: slot, since: c.Since, restored: catalog.Restored()}
				}
				if scribes[slot] = s; err == nil {
					var again bool
					again, err = s.step(ctx, catalog)
					more = more || again
				}
				if !r.history.Embedded() {
					lag += c.Sequence - min(s.read, c.Sequence)
				}
			}
			r.historyLag.Set(float64(lag))
			if more = more && err == nil; err != nil && ctx.Err() == nil {
				r.dutyFailures.WithLabelValues("copy history").Inc()
				if !failing {
					r.logger.Warn("history is delayed", "err", err)
				}
			}
			failing = err != nil
		}
	})
}

func (s *scribe) step(ctx context.Context, catalog *board.Catalog) (more bool, err error) {
	if s.slot != s.catalogSlot() {
		more, err = s.erase(ctx)
	}
	if err != nil || s.history.Embedded() {
		return more, err
	}
	end := s.node.Replicas.Committed(s.slot)
	if s.journal.Lineage != end.Lineage {
		if err := s.resume(ctx, end.Lineage); err != nil {
			return false, err
		}
	}
	if err := s.copy(ctx, catalog, end); err != nil {
		return false, err
	}
	if time.Since(s.expiredAt) >= min(s.cfg.HistoryMaxAge/10, 6*time.Hour) && s.clock.Confirmed() == nil {
		var unfinished bool
		unfinished, err = s.history.Expire(ctx, s.lineages, s.clock.Settled().Add(-s.cfg.HistoryMaxAge))
		more = more || unfinished
		if !unfinished {
			s.expiredAt = time.Now()
		}
	}
	return more || s.read < end.Sequence, err
}

func (s *scribe) resume(ctx context.Context, lineage uint64) error {
	journals, err := s.history.Journals(ctx, s.cfg.Region, s.slot)
	if err != nil {
		return err
	}
	j := history.Journal{Lineage: lineage, Began: s.Now().UnixNano()}
	if i := slices.IndexFunc(journals, func(known history.Journal) bool { return known.Lineage == lineage }); i >= 0 {
		j = journals[i]
	} else { // what was trimmed before there was a database is no gap
		ext, err := s.store.Log(s.slot).Extent(ctx)
		if err != nil {
			return err
		}
		j.Copied, journals = ext.First-1, append(journals, j)
	}
	// Nothing is trimmed on the word of events alone: once they expire, it would look like a gap.
	if err := s.history.PutEvents(ctx, s.cfg.Region, s.slot, j, nil); err != nil {
		return err
	}
	s.journal, s.read, s.lineages = j, j.Copied, nil
	for _, known := range journals {
		s.lineages = append(s.lineages, known.Lineage)
	}
	s.node.Upkeep.Copied(s.slot, j.Copied)
	return nil
}

func (s *scribe) copy(ctx context.Context, catalog *board.Catalog, end journal.Position) error {
	var events []history.Event
	log, bytes := s.store.Log(s.slot), 0
	at, err := log.Read(ctx, journal.Position{Lineage: end.Lineage, Sequence: s.read}, end.Sequence, func(sequence uint64, message []byte) error {
		err := s.eachEvent(catalog, s.slot, journal.Position{Lineage: end.Lineage, Sequence: sequence}, message, "", func(e history.Event) error {
			events = append(events, e)
			return nil
		})
		if bytes += len(message); err == nil && (len(events) >= eventsPerCopy || bytes >= 16<<20) {
			return journal.ErrEnough
		}
		return err
	})
	if journal.IsDamage(err) && at.Sequence == s.read {
		at.Sequence, err = s.passGap(ctx, err)
	}
	if err != nil && at.Sequence == s.read {
		return err
	}
	if events, err = s.withoutErased(s.slot, events); err != nil {
		return err
	}
	// Leases add empty messages to an idle journal, and are worth no row each.
	if len(events) > 0 || at.Sequence > s.journal.Copied && time.Since(s.writtenAt) >= min(s.store.MaxAge()/4, time.Minute) {
		j := s.journal
		j.Copied = at.Sequence
		if err := s.history.PutEvents(ctx, s.cfg.Region, s.slot, j, events); err != nil {
			s.journal.Lineage = 0 // they may have been written
			return err
		}
		s.journal, s.writtenAt = j, time.Now()
		s.node.Upkeep.Copied(s.slot, j.Copied)
	}
	s.read = at.Sequence
	return nil
}

// passGap returns where to go on, if the journal has been trimmed past the copying.
func (s *scribe) passGap(ctx context.Context, damage error) (uint64, error) {
	ext, err := s.store.Log(s.slot).Extent(ctx)
	if err != nil || ext.First <= s.read+1 {
		return s.read, errors.Join(damage, err)
	}
	if err := s.history.PutGap(ctx, ext.Lineage, history.Gap{First: s.read + 1, Last: ext.First - 1}); err != nil {
		return s.read, err
	}
	s.historyGaps.Inc()
	s.logger.Error("events reached the journal's size limit before they were copied, and are missing from history",
		"log", s.slotName(s.slot), "firstMessage", s.read+1, "lastMessage", ext.First-1)
	s.writtenAt = time.Time{}
	return ext.First - 1, nil
}

// erase takes the shard's next erasures to the database.
func (s *scribe) erase(ctx context.Context) (more bool, err error) {
	var next []*stored.Erasure
	err = s.node.Shards.Inspect(s.slot, func(state *board.State) {
		for e := range state.ErasuresAfter(s.erased) {
			if next = append(next, e); len(next) == erasuresPerScrub {
				break
			}
		}
	})
	if err == nil && s.recalled == nil && (len(next) > 0 || !s.history.Embedded()) {
		var recalled map[string]bool
		if recalled, err = s.recallHere(ctx, s.slot); err == nil {
			s.recalled = recalled
		}
	}
	if err != nil || len(next) == 0 {
		return false, err
	}
	last := next[len(next)-1].Number
	if next = slices.DeleteFunc(next, func(e *stored.Erasure) bool { return s.recalled[string(e.Key)] }); len(next) > 0 {
		var catalog *board.Catalog
		catalog, err = s.BoardsToWrite()
		if err == nil {
			err = s.history.Erase(ctx, catalog, s.slot, next)
		}
	}
	if err == nil {
		s.erased = last
	}
	return true, err
}
