package audit

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/query"
)

const eventsPerQuery = 5000

// walk goes through one slot's events: first those that only the history database has, and then the journal's.
type walk struct {
	cfg         *Config
	events      *eventDecoder
	slot        int
	end         journal.Position
	useDatabase bool
	// member is empty for everybody's events.
	member string
	// needles spare a walk through everybody's events the decoding of most that take would pass over.
	needles stored.Needles
	// after is the last event that has been passed on, or that is to be skipped.
	after history.Ref
	// Unless since is 0, most events that arrived before it are skipped.
	since int64
	// onlyRecent lets the walk pass on nothing if a copy of the journal, which may lag, has nothing since then.
	onlyRecent bool
	// take is nil for a walk that only finds out what is missing.
	take func(history.Event) error

	// The walk sets the remaining fields. first is the journal's first sequence, as it was last seen.
	first     uint64
	firstTime time.Time
	// isCopied says that the database has been given the present journal's events.
	isCopied bool
	missing  Missing
}

func (w *walk) pass(line history.Event) error {
	isOthers := w.member != "" && line.Record.GetEvent().GetMember() != w.member
	if isOthers || line.Lineage == w.after.Lineage && line.Place <= w.after.Place {
		return nil
	}
	w.after = line.Ref
	return w.take(line)
}

func (w *walk) run(ctx context.Context) error {
	boards, err := w.cfg.Catalog.Local()
	if err != nil {
		return err
	}
	// The journal may be trimmed under the walk, which then goes on from the database.
	var readErr error
	for {
		extent, err := w.cfg.Journal.Log(w.slot).Extent(ctx)
		if err != nil || extent.First <= w.first {
			return journal.ReadProblem(cmp.Or(err, readErr))
		}
		w.first = extent.First
		w.firstTime = extent.FirstTime
		if w.useDatabase && w.cfg.copiesEvents() {
			if err := w.readDatabase(ctx); err != nil {
				return err
			}
		}
		if w.take == nil {
			return nil
		}
		readErr, err = w.readJournal(ctx, boards)
		if err != nil || readErr == nil {
			return err
		}
	}
}

// readJournal returns the journal's error apart from that of the events' receiver.
func (w *walk) readJournal(ctx context.Context, boards *catalog.Catalog) (readErr, takeErr error) {
	log := w.cfg.Journal.Log(w.slot)
	lineage := w.end.Lineage
	from := w.first
	if w.after.Lineage == lineage {
		from = max(from, board.SequenceOf(w.after.Place))
	}
	if w.since != 0 {
		sequence, err := log.Seek(ctx, time.Unix(0, w.since))
		if err == nil && sequence == 0 && w.onlyRecent {
			return nil, nil
		}
		if err == nil {
			from = max(from, sequence)
		}
	}
	needles := w.needles
	if w.member != "" {
		needles = stored.Needles{[]byte(w.member)}
	}
	start := journal.Position{Lineage: lineage, Sequence: from - 1}
	_, readErr = log.Read(ctx, start, w.end.Sequence, func(sequence uint64, data []byte) error {
		m := message{slot: w.slot, at: journal.Position{Lineage: lineage, Sequence: sequence}, data: data}
		takeErr = w.events.decode(boards, m, needles, w.pass)
		return takeErr
	})
	return readErr, takeErr
}

// readDatabase fails only if take does. A database that is down is noted as missing.
func (w *walk) readDatabase(ctx context.Context) error {
	journals, databaseErr := w.listJournals(ctx)
	for _, copied := range journals {
		for more := w.take != nil; more && databaseErr == nil; {
			var lines []history.Event
			lines, databaseErr = w.nextFromDatabase(ctx, copied.Lineage)
			for _, line := range lines {
				if err := w.pass(line); err != nil {
					return err
				}
			}
			more = len(lines) == eventsPerQuery
		}
	}
	if databaseErr != nil {
		detail := fmt.Sprintf("events older than the journal are left out: %v", databaseErr)
		w.missing = Missing{Detail: detail, DatabaseDown: true, lastLost: w.first - 1}
	}
	return nil
}

// listJournals returns the lineages that are left to read from the database, and notes the gaps in the present one.
func (w *walk) listJournals(ctx context.Context) ([]history.Journal, error) {
	ctx, cancel := context.WithTimeout(ctx, query.HistoryTimeout)
	defer cancel()
	journals, err := w.cfg.History.Journals(ctx, w.cfg.Region, w.slot)
	if err != nil {
		return nil, err
	}
	indexOf := func(lineage uint64) int {
		return slices.IndexFunc(journals, func(j history.Journal) bool { return j.Lineage == lineage })
	}
	present := indexOf(w.end.Lineage)
	w.isCopied = present >= 0
	gaps, err := w.cfg.History.Gaps(ctx, w.end.Lineage)
	if w.isCopied && journals[present].Copied+1 < w.first {
		gaps = append(gaps, history.Gap{First: journals[present].Copied + 1, Last: w.first - 1})
	}
	for _, gap := range gaps {
		w.missing = Missing{
			Detail:   "some events were trimmed from the journal before the history database had them",
			lastLost: max(w.missing.lastLost, gap.Last),
		}
	}
	if w.after.Lineage == w.end.Lineage {
		return slices.DeleteFunc(journals, func(j history.Journal) bool { return j.Lineage != w.end.Lineage }), err
	}
	return journals[max(indexOf(w.after.Lineage), 0):], err
}

func (w *walk) nextFromDatabase(ctx context.Context, lineage uint64) ([]history.Event, error) {
	after := history.Ref{Lineage: lineage}
	if w.after.Lineage == lineage {
		after = w.after
	}
	before := board.Place(math.MaxInt64)
	if lineage == w.end.Lineage {
		before = board.PlaceOf(w.first, 0)
	}
	ctx, cancel := context.WithTimeout(ctx, query.HistoryTimeout)
	defer cancel()
	return w.cfg.History.Events(ctx, after, before, w.member, eventsPerQuery)
}

// checkTrimBySize follows run. It notes events that a walk from some place would have passed on, had the journal had
// room to keep them.
func (w *walk) checkTrimBySize(ctx context.Context, start history.Ref) error {
	if w.first <= 1 || w.isCopied || w.missing.Detail != "" {
		return nil
	}
	resumesWithin := start.Lineage == w.end.Lineage && start.Place >= board.PlaceOf(w.first, 0)
	beginsWithin := w.first <= w.end.Sequence && w.since > w.firstTime.UnixNano()
	if resumesWithin || beginsWithin {
		return nil
	}
	trimmed, err := w.cfg.Journal.Log(w.slot).TrimmedBySize(ctx, w.cfg.Clock.Now())
	if err != nil {
		return journal.ReadProblem(err)
	}
	if trimmed {
		w.missing.Detail = "older events were trimmed from the journal before --journal-max-age, " +
			"to keep it within --journal-max-bytes"
	}
	return nil
}
