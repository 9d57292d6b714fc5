package seasons

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/clock"
	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/query"
	"github.com/rungdb/rung/query/reads"
)

const (
	// markBytes is the memory of a member's rank in the last snapshot.
	markBytes = 6
	// ranksPerCall keeps one call's batch well under the journal's limit.
	ranksPerCall = 2000
	// A snapshot that is taken within onTime of its time is dated at that.
	onTime = time.Minute
)

func hasSnapshots(def *board.Definition) bool { return def.Snapshots != nil && def.DeletedAt == 0 }

// snapshotter records everybody's rank at the times that boards ask for. One reading of a table gives the shards each
// member's rank, for previousRank, and the history database all the entries, for members' histories. The first does
// not depend on the second.
type snapshotter struct {
	cfg      *Config
	schedule *schedule
}

func (s *snapshotter) work(ctx context.Context, defs []*board.Definition) (errs error) {
	for _, def := range defs {
		errs = errors.Join(errs, s.takeIfDue(ctx, def))
	}
	return errs
}

func (s *snapshotter) takeIfDue(ctx context.Context, def *board.Definition) error {
	boards, err := s.cfg.Catalog.Local()
	if err != nil {
		return err
	}
	now := s.cfg.Clock.Settled().UnixNano()
	times := calendar.OfSnapshots(def.Snapshots)
	span := times.Span(times.At(now))
	s.schedule.dueBy(def.Incarnation, span.End)
	last := max(boards.Periods().Status(def.Incarnation).Snapshot, def.Snapshots.Since)
	lastIsFromFastClock := last > now+int64(clock.Tolerance)
	if last >= span.Start && (!lastIsFromFastClock || now-span.Start > int64(onTime)) {
		return nil
	}
	at := span.Start
	if now-at > int64(onTime) {
		at = now
	}
	if err := s.take(ctx, def, false, at); err != nil {
		return err
	}
	if def.Sharing != nil {
		if err := s.take(ctx, def, true, at); err != nil {
			return err
		}
	}
	return updateStatus(ctx, s.cfg.Catalog, board.PeriodStatus{Board: def.Incarnation, Snapshot: at})
}

func (s *snapshotter) take(ctx context.Context, def *board.Definition, global bool, at int64) error {
	view, err := s.cfg.Reader.Open(ctx, def.Name, reads.Need{Global: global})
	if err != nil || view.Final || view.Def.Incarnation != def.Incarnation {
		return err
	}
	marks := newMarker(s.cfg, view.Table)
	if err := marks.begin(ctx); err != nil {
		return err
	}
	export, err := view.ExportInBackground(ctx)
	if err != nil {
		return err
	}
	defer export.Close()
	switch {
	case view.Stale:
		return unavailable("this node's copies are not confirmed as current")
	case export.Total == 0:
		return nil
	case int64(export.Total)*markBytes > s.cfg.Room():
		return board.ErrNoRoom
	}
	next, stop := iter.Pull(export.Entries)
	defer stop()
	// The entries can be ranged over again after a break, and go on where they were.
	entries := func(yield func(board.Entry) bool) {
		for entry, more := next(); more && marks.add(ctx, &entry); entry, more = next() {
			bare := board.Entry{Member: entry.Member, Ranks: entry.Ranks}
			bare.SetStanding(entry.Standing())
			if !yield(bare) {
				return
			}
		}
	}
	record := &board.FinalPeriod{
		Board: def.Incarnation, Global: global, Period: at, Start: at, End: at, Entity: def.Entity.Name, Snapshot: true,
		RuleVersion: view.Def.Version,
	}
	storeErr := s.storeEntries(ctx, view.Def, record, entries)
	for range entries { // The shards get the ranks that the database has not asked for.
	}
	erasures, err := marks.finish(ctx)
	if err = cmp.Or(err, export.Err); err != nil {
		return err
	}
	if storeErr == nil {
		record.Total = uint64(export.Total)
		storeErr = s.complete(ctx, view.Def, record, erasures)
	}
	if storeErr != nil && ctx.Err() == nil {
		s.schedule.failures.Inc()
		s.cfg.Logger.Warn("a snapshot is missing from members' histories", "board", def.Name, "err", storeErr)
	}
	return nil
}

// storeEntries first removes the snapshots that were left incomplete, or that the new one pushes out.
func (s *snapshotter) storeEntries(
	ctx context.Context, def *board.Definition, record *board.FinalPeriod, entries iter.Seq[board.Entry],
) error {
	earlier, err := s.cfg.History.Snapshots(ctx, def.Incarnation)
	if err != nil {
		return err
	}
	kept := 1
	for _, old := range slices.Backward(earlier) {
		isComplete := old.Total > 0 && old.Period != record.Period
		switch {
		case old.Global != record.Global:
		case isComplete && (kept < def.Snapshots.Keep || s.cfg.BackupUnderWay()):
			kept++
		default:
			if err := s.cfg.History.DropTable(ctx, old.Table()); err != nil {
				return err
			}
		}
	}
	if err := s.cfg.History.PutFinal(ctx, def, record); err != nil {
		return err
	}
	return s.cfg.History.PutEntries(ctx, record.Table(), entries)
}

// complete repeats the erasures, by shard, that came while the entries were stored. They may have been carried out in
// the database before their members were written to it.
func (s *snapshotter) complete(
	ctx context.Context, def *board.Definition, record *board.FinalPeriod, erasures [][]*stored.Erasure,
) error {
	boards, err := s.cfg.Catalog.Local()
	for number, ofShard := range erasures {
		if err == nil && len(ofShard) > 0 {
			err = s.cfg.History.Erase(ctx, boards, number, ofShard)
		}
	}
	if err != nil {
		return err
	}
	return s.cfg.History.PutFinal(ctx, def, record)
}

// Snapshot is where a member stood at one time.
type Snapshot struct {
	At    int64
	Entry board.Entry
}

// Snapshots returns a member's places in the snapshots of a view's board and scope, oldest first.
func (p *Periods) Snapshots(ctx context.Context, view *reads.View, member string) (places []Snapshot, _ error) {
	// The database loses the name of an erased member only some time later.
	if erased, err := view.Erased(ctx, []string{member}); err != nil || len(erased) > 0 {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, query.HistoryTimeout)
	defer cancel()
	records, err := p.cfg.History.Snapshots(ctx, view.Def.Incarnation)
	if err != nil {
		return nil, err
	}
	wanted := map[board.TableID]*board.FinalPeriod{}
	for _, record := range records {
		if record.Total > 0 && record.Global == view.Global {
			wanted[record.Table()] = record
		}
	}
	placings, err := p.cfg.History.Placings(ctx, member, func(id board.TableID) bool { return wanted[id] != nil })
	for _, placing := range placings {
		entry := placing.Entry
		added := view.Def.ConversionSince(wanted[placing.Table].RuleVersion).AddedDecimals
		if score, fits := fixed.AddDecimals(entry.Score, added); fits {
			entry.Score = score
			places = append(places, Snapshot{At: placing.Table.Period, Entry: entry})
		}
	}
	return places, err
}
