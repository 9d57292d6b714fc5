package features

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
)

const announcementsPerPost = 100

type announcement struct {
	Type   string `json:"type"`
	Region string `json:"region"`
	Board  string `json:"board"`
	Scope  string `json:"scope"`
	Period Period `json:"period"`
}

// announce tells the webhook of each board's final periods, in order.
func (r *Region) announce(ctx context.Context, defs []*board.Definition) (errs error) {
	for _, def := range defs {
		errs = errors.Join(errs, r.announceScope(ctx, def, false), r.announceScope(ctx, def, true))
	}
	return errs
}

func (r *Region) announceScope(ctx context.Context, def *board.Definition, global bool) error {
	catalog, err := r.node.Catalog.Boards()
	if err != nil {
		return err
	}
	stage := board.Stage(catalog.Ledger(def.Incarnation), global)
	first := max(stage.GetAnnounced()+1, stage.GetFirst())
	last := min(stage.GetFinal(), first+announcementsPerPost)
	if last < first {
		return nil
	}
	periods, err := r.describe(catalog, def, global, first, last)
	if err != nil {
		return err
	}
	for _, p := range periods {
		a := announcement{"period.final", r.cfg.Region, def.Name, map[bool]string{true: "global", false: "region"}[global], p}
		a.Period.Stored, a.Period.Archived = false, false // the body is the same every time
		id := sha256.Sum256(fmt.Appendln(nil, def.Key, a.Scope, p.Number))
		body, _ := json.Marshal(a) // its texts are valid
		if err = r.cfg.Webhook.Send(ctx, fmt.Sprintf("final_%x", id[:16]), body); err != nil {
			last = p.Number - 1
			break
		}
	}
	if last >= first {
		err = errors.Join(err, r.post(board.LedgerOf(def.Incarnation, global, &stored.Stage{Announced: last})))
	}
	if err == nil && last < stage.Final {
		r.announcing.by(def.Incarnation, 0)
	}
	return err
}
