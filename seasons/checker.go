package seasons

import (
	"bytes"
	"context"
	"fmt"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
)

// Checker checks final standings against their records.
type Checker struct {
	cfg       *Config
	standings *standings
	copies    *storedCopies
}

// CheckFinals checks every final period, in memory and in the history database. It stores a period again if only
// its copy in the database is wrong.
func (c *Checker) CheckFinals(ctx context.Context) (checked int, faults []error) {
	boards, err := c.cfg.Catalog.Local()
	if err != nil {
		return 0, []error{fmt.Errorf("the periods were not checked: %w", err)}
	}
	for def := range boards.Periods().ChangedAfter(0) {
		if def.Partial {
			continue
		}
		count, errs := c.checkBoard(ctx, def, boards)
		checked += count
		if latest, err := c.cfg.Catalog.Local(); err == nil && latest.ByIncarnation(def.Incarnation) == nil {
			continue // The board has been deleted meanwhile.
		}
		for _, err := range errs {
			if isMismatch(err) {
				faults = append(faults, err)
			} else if err != nil {
				faults = append(faults, fmt.Errorf("a period of board %q was not checked: %w", def.Name, err))
			}
		}
	}
	return checked, faults
}

// checkBoard may return nil errors among the others.
func (c *Checker) checkBoard(
	ctx context.Context, def *board.Definition, boards *catalog.Catalog,
) (checked int, errs []error) {
	periods := boards.Periods()
	status := periods.Status(def.Incarnation)
	if status.Archived > 0 {
		archived, err := c.cfg.Reader.ArchivedFinals(ctx, def, 0, status.Evicted)
		errs = append(errs, err)
		for _, final := range archived {
			if boards.Rulings().Amendment(final.Table()).Revision() == 1 {
				checked++
				errs = append(errs, c.copies.check(ctx, tableOf(def, final), final, nil))
			}
		}
	}
	for amendment := range boards.Rulings().Amendments(def.Incarnation) {
		if current := amendment.Current; amendment.Revision() > 1 && amendment.Stored == amendment.Revision() {
			checked++
			for _, final := range []*board.FinalPeriod{current, inVariant(current, board.VariantPublic)} {
				errs = append(errs, c.copies.check(ctx, tableOf(def, final), final, nil))
			}
		}
	}
	for final := range periods.Finals(def.Incarnation) {
		checked++
		table := tableOf(def, final)
		err := c.checkMemory(ctx, table, final)
		if err != nil || final.Period > status.Scope(final.Global).Stored {
			errs = append(errs, err)
			continue
		}
		found, err := c.copies.repair(ctx, table, final)
		if found != nil && err == nil {
			found = mismatch(found.Error() + "; they have been stored again")
		}
		errs = append(errs, found, err)
	}
	return checked, errs
}

func (c *Checker) checkMemory(ctx context.Context, table board.Table, final *board.FinalPeriod) error {
	inMemory, err := c.standings.sumUp(ctx, table)
	if err == nil && !bytes.Equal(inMemory.Checksum, final.Checksum) {
		return newMismatch(table, "memory has %d entries with checksum %x, and the record %d with %x",
			inMemory.Total, inMemory.Checksum, final.Total, final.Checksum)
	}
	return err
}
