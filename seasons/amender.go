package seasons

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/board/catalog"
)

// switchTime lets every node hear of a revision before the rows that it has been reading are replaced.
const switchTime = 1500 * time.Millisecond

// amender applies rulings to final standings.
//
// Standings in memory never change. Each revision is a table of its own in the history database, made from the original
// standings and from those who were hidden at the close. One change of the catalog has readers go over to it. The rows
// that other programs read are replaced afterwards. Every step can be repeated.
type amender struct {
	cfg       *Config
	schedule  *schedule
	variants  *variants
	announcer *announcer
}

func (a *amender) work(ctx context.Context, defs []*board.Definition) (errs error) {
	boards, err := a.cfg.Catalog.Local()
	if err != nil {
		return err
	}
	for _, def := range defs {
		var periods []int64
		for _, ruling := range boards.Rulings().OnBoard(def.Incarnation) {
			periods = append(periods, ruling.Period)
		}
		for _, number := range slices.Compact(periods) {
			for _, table := range scopesOf(def, number) {
				errs = errors.Join(errs, a.advance(ctx, table))
			}
		}
	}
	return errs
}

func scopesOf(def *board.Definition, period int64) []board.Table {
	tables := []board.Table{{Def: def, Period: period}}
	if def.Sharing != nil {
		tables = append(tables, board.Table{Def: def, Period: period, Global: true})
	}
	return tables
}

// advance takes the next step with one table, if there is any, and has its board looked at again afterwards.
func (a *amender) advance(ctx context.Context, table board.Table) error {
	boards, err := a.cfg.Catalog.Latest(ctx)
	if err != nil {
		return err
	}
	def := table.Def
	status := boards.Periods().Status(def.Incarnation).Scope(table.Global)
	amendment := boards.Rulings().Amendment(table.ID())
	now := a.cfg.Clock.Settled().UnixNano()
	wait := func(since int64) error {
		a.schedule.dueBy(def.Incarnation, nextLook(now, since))
		return nil
	}
	var next *board.Amendment
	switch pending := pendingRulings(boards, table); {
	case len(pending) > 0 && table.Period > status.Final:
		return wait(calendar.Of(def).Deadline(table.Period))
	case len(pending) > 0 && table.Period > status.Stored && boards.Periods().Final(table.ID()) != nil:
		return wait(now)
	case len(pending) > 0:
		next, err = reviser{a.cfg, a.variants, table}.apply(ctx, boards, pending)
	case amendment.Revision() == 1:
		return nil
	case amendment.Stored < amendment.Revision():
		if now < amendment.Revisions[len(amendment.Revisions)-1].Time+int64(switchTime) || a.cfg.BackupUnderWay() {
			return wait(now)
		}
		next, err = a.publish(ctx, def, *amendment)
	case amendment.Announced == amendment.Revision() || def.DeletedAt != 0:
		return nil
	case a.cfg.Webhook != nil && table.Period > max(status.Announced, def.Seasons.Silent):
		return wait(now)
	default:
		next, err = a.announce(ctx, table, *amendment)
	}
	if err != nil {
		return err
	}
	a.schedule.dueNow(def.Incarnation)
	_, err = a.cfg.Catalog.Change(ctx, "", catalog.Amend{Amendment: next})
	return err
}

// pendingRulings lists those that have yet to be applied to a table.
func pendingRulings(boards *catalog.Catalog, table board.Table) (pending []board.Ruling) {
	amendment := boards.Rulings().Amendment(table.ID())
	for revision, ruling := range boards.Rulings().OnPeriod(table.Def.Incarnation, table.Period) {
		if amendment == nil || revision > amendment.Applied {
			pending = append(pending, ruling)
		}
	}
	return pending
}

// publish gives the latest revision to the rows that other programs read, and drops the tables of earlier ones.
func (a *amender) publish(ctx context.Context, def *board.Definition, next board.Amendment) (*board.Amendment, error) {
	current := next.Current
	_, err := a.variants.write(ctx, def, inVariant(current, board.VariantPublic), a.variants.stored(ctx, def, current))
	if err != nil {
		return nil, err
	}
	others, err := a.cfg.History.Variants(ctx, def.Incarnation)
	if err != nil {
		return nil, err
	}
	for _, other := range others {
		isEarlier := board.VariantHidden < other.Variant && other.Variant < current.Variant
		if isEarlier && other.Period == current.Period && other.Global == current.Global {
			if err := a.cfg.History.DropTable(ctx, other.Table()); err != nil {
				return nil, err
			}
		}
	}
	next.Stored = next.Revision()
	return &next, nil
}

// announce tells the webhook of the next revision.
func (a *amender) announce(ctx context.Context, table board.Table, next board.Amendment) (*board.Amendment, error) {
	at := slices.IndexFunc(next.Revisions, func(r board.Revision) bool { return r.Number > next.Announced })
	next.Announced = next.Revisions[at].Number
	if a.cfg.Webhook == nil {
		return &next, nil
	}
	period, err := a.announcer.periods.describeOne(ctx, table)
	if err != nil {
		return nil, err
	}
	return &next, a.announcer.send(ctx, table.Def, table.Global, period.asOfRevision(next.Announced))
}
