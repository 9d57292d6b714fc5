package seasons

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/throttle"
	"github.com/rungdb/rung/query"
)

// mismatch is a finding of a comparison, as opposed to a failure to compare.
type mismatch string

func (m mismatch) Error() string { return string(m) }

func isMismatch(err error) bool { return errors.As(err, new(mismatch)) }

func newMismatch(table board.Table, format string, args ...any) error {
	scope := "regional"
	if table.Global {
		scope = "global"
	}
	return mismatch(fmt.Sprintf("the %s standings of board %q in period %s: %s",
		scope, table.Def.Name, calendar.Of(table.Def).ID(table.Period), fmt.Sprintf(format, args...)))
}

// storedCopies writes final standings to the history database, and checks them there.
type storedCopies struct {
	cfg       *Config
	standings *standings
}

// repair compares a period that is in memory with its stored copy, and stores it again if they differ. It returns
// the difference that it found, if any.
func (c *storedCopies) repair(ctx context.Context, table board.Table, final *board.FinalPeriod) (found, _ error) {
	wasAmended := c.isAmended(table)
	if wasAmended { // Memory has the standings as they became final.
		final = inVariant(final, board.VariantOriginal)
		table.Variant = final.Variant
	}
	found = c.standings.read(ctx, table, func(entries iter.Seq[board.Entry]) error {
		return c.check(ctx, table, final, entries)
	})
	if !isMismatch(found) {
		return nil, found
	}
	if c.isAmended(table) != wasAmended {
		return nil, unavailable("the period was amended while it was being compared")
	}
	c.cfg.Logger.Error("storing a period again", "cause", found)
	return found, c.store(ctx, period{table, final})
}

func (c *storedCopies) isAmended(table board.Table) bool {
	boards, err := c.cfg.Catalog.Local()
	return err == nil && boards.Rulings().Amendment(table.ID()).Revision() > 1
}

func inVariant(final *board.FinalPeriod, variant board.Variant) *board.FinalPeriod {
	other := *final
	other.Variant = variant
	return &other
}

// period is a final period that is in memory.
type period struct {
	table board.Table
	final *board.FinalPeriod
}

// store writes periods from memory, and reads them back. They share their transactions, and an error fails them all.
func (c *storedCopies) store(ctx context.Context, periods ...period) error {
	writer := c.cfg.History.NewWriter()
	for _, p := range periods {
		if err := c.clear(ctx, p); err != nil {
			return err
		}
		err := c.standings.read(ctx, p.table, func(entries iter.Seq[board.Entry]) error {
			return writer.AddEntries(ctx, p.table.ID(), withTokens(p, entries))
		})
		if err != nil {
			return err
		}
	}
	if err := writer.Flush(ctx); err != nil {
		return err
	}
	for _, p := range periods {
		if err := c.blankErased(ctx, p.table); err != nil {
			return err
		}
		if err := writer.AddFinal(ctx, p.table.Def, p.final); err != nil {
			return err
		}
	}
	if err := writer.Flush(ctx); err != nil {
		return err
	}
	for _, p := range periods {
		if err := c.check(ctx, p.table, p.final, nil); err != nil {
			return err
		}
	}
	return nil
}

// clear removes what the database has of a period. Memory must be right before it takes the place of what may be the
// better copy.
func (c *storedCopies) clear(ctx context.Context, p period) error {
	inMemory, err := c.standings.sumUp(ctx, p.table)
	if err != nil {
		return err
	}
	if !bytes.Equal(inMemory.Checksum, p.final.Checksum) {
		return newMismatch(p.table, "memory no longer has the checksum on record")
	}
	state, err := c.standings.sealedState(ctx, p.table)
	if err != nil {
		return err
	}
	if state.Evicted {
		return newMismatch(p.table, "it has left memory, and cannot be stored again")
	}
	return c.cfg.History.Clear(ctx, p.table.ID())
}

func withTokens(p period, entries iter.Seq[board.Entry]) iter.Seq[board.Entry] {
	tokens := board.NewChecksum(p.table, p.final.Key)
	return func(yield func(board.Entry) bool) {
		for entry := range entries {
			if entry.Member != "" {
				entry.Token = tokens.Token(entry.Member)
			}
			if !yield(entry) {
				return
			}
		}
	}
}

// blankErased follows the writing of a period's entries. A member who was erased meanwhile may have been cleared from
// the database before they were written to it.
func (c *storedCopies) blankErased(ctx context.Context, table board.Table) error {
	state, err := c.standings.sealedState(ctx, table)
	if err != nil {
		return err
	}
	return c.cfg.History.Blank(ctx, table.ID(), state.ErasedSlots.Ranks())
}

// check reads a whole period from the database. It must have the checksum on record, and tokens that fit its names.
// Unless inMemory is nil, it must also have the same rows as that.
func (c *storedCopies) check(
	ctx context.Context, table board.Table, final *board.FinalPeriod, inMemory iter.Seq[board.Entry],
) error {
	record, err := c.cfg.History.Record(ctx, final.Table())
	if err != nil {
		return err
	}
	if record == nil || !proto.Equal(stored.FinalPeriodOf(record), stored.FinalPeriodOf(final)) {
		return newMismatch(table, "the database lacks their record")
	}
	rows := rowChecker{sum: board.NewChecksum(table, final.Key)}
	if inMemory != nil {
		next, stop := iter.Pull(inMemory)
		defer stop()
		rows.nextInMemory = next
	}
	for offset := 0; offset <= int(final.Total); offset += query.HistoryPage {
		page, err := c.cfg.History.Page(ctx, table.ID(), offset, query.HistoryPage)
		if err != nil {
			return err
		}
		for i, row := range page {
			if i%entriesPerYield == 0 {
				throttle.Yield(ctx)
			}
			if !rows.accept(row) {
				return newMismatch(table, "the database's row of rank %d is wrong or missing", rows.sum.Count)
			}
		}
	}
	if rows.sum.Count != int(final.Total) || !bytes.Equal(rows.sum.Sum(), final.Checksum) {
		return newMismatch(table, "the database has %d entries with checksum %x, and the record %d with %x",
			rows.sum.Count, rows.sum.Sum(), final.Total, final.Checksum)
	}
	return nil
}

// rowChecker takes a period's stored rows in order.
type rowChecker struct {
	sum      *board.Checksum
	previous board.Entry
	// nextInMemory is nil if there is nothing to compare the rows with.
	nextInMemory func() (board.Entry, bool)
}

func (r *rowChecker) accept(row board.Entry) bool {
	storedToken := row.Token
	r.sum.Add(&row)
	ranks := [2]int{board.Ordinal: r.sum.Count, board.Competition: r.sum.Count}
	if r.sum.Count > 1 && row.Standing().SameScores(r.previous.Standing()) {
		ranks[board.Competition] = r.previous.Ranks[board.Competition]
	}
	r.previous = row
	if row.Token != storedToken || row.Ranks != ranks {
		return false
	}
	if r.nextInMemory == nil {
		return true
	}
	held, more := r.nextInMemory()
	held.Token = row.Token
	held.PreviousRank = 0                      // The database has none.
	if held.Member == "" || row.Member == "" { // An erasure reaches memory and the database at different times.
		held.Member = row.Member
		held.Meta = row.Meta
	}
	return !more || held == row
}
