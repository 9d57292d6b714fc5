package seasons

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/rungdb/rung/board"
)

// announcementsPerUpdate is how many periods are announced before the catalog records that they have been.
const announcementsPerUpdate = 100

type announcement struct {
	Type   string `json:"type"`
	Region string `json:"region"`
	Board  string `json:"board"`
	Scope  string `json:"scope"`
	Period Period `json:"period"`
}

// announcer tells the webhook of each board's final periods, in order and at least once.
type announcer struct {
	cfg      *Config
	schedule *schedule
	periods  *Periods
}

// isAnnounced holds a deleted board's periods back until it is brought back, if ever.
func isAnnounced(def *board.Definition) bool { return hasPeriods(def) && def.DeletedAt == 0 }

func (a *announcer) work(ctx context.Context, defs []*board.Definition) (errs error) {
	for _, def := range defs {
		errs = errors.Join(errs, a.announceScope(ctx, def, false), a.announceScope(ctx, def, true))
	}
	return errs
}

func (a *announcer) announceScope(ctx context.Context, def *board.Definition, global bool) error {
	boards, err := a.cfg.Catalog.Local()
	if err != nil {
		return err
	}
	status := boards.Periods().Status(def.Incarnation).Scope(global)
	first := max(status.Announced+1, status.First, def.Seasons.Silent+1)
	last := min(status.Final, first+announcementsPerUpdate)
	if last < first {
		return nil
	}
	periods, err := a.periods.describe(ctx, boards, board.Table{Def: def, Period: first, Global: global}, last)
	if err != nil {
		return err
	}
	for _, period := range periods {
		err = a.send(ctx, def, global, period.asOfRevision(1))
		if err != nil {
			last = period.Number - 1
			break
		}
	}
	if last >= first {
		announced := board.NewPeriodStatus(def.Incarnation, global, board.ScopeStatus{Announced: last})
		err = errors.Join(err, updateStatus(ctx, a.cfg.Catalog, announced))
	}
	if err == nil && last < status.Final {
		a.schedule.dueNow(def.Incarnation)
	}
	return err
}

// send gives a revision of a period the same id and the same body every time.
func (a *announcer) send(ctx context.Context, def *board.Definition, global bool, period Period) error {
	period.Stored = false
	period.Archived = false
	message := announcement{
		Type:   "period.final",
		Region: a.cfg.Region,
		Board:  def.Name,
		Scope:  "region",
		Period: period,
	}
	if global {
		message.Scope = "global"
	}
	prefix, identity := "final", fmt.Appendln(nil, def.Key, message.Scope, period.Number)
	if period.Revision > 1 {
		message.Type = "period.amended"
		prefix, identity = "amended", fmt.Appendln(identity, period.Revision, period.Checksum)
	}
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	id := sha256.Sum256(identity)
	return a.cfg.Webhook.Send(ctx, fmt.Sprintf("%s_%x", prefix, id[:16]), body)
}
