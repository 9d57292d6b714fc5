package service

import (
	"context"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/counter"
	"github.com/rungdb/rung/cluster/routing"
)

// Counters takes the visits of counters' users.
type Counters struct {
	Writer  *routing.Writer
	Catalog Catalog
	Shards  int
}

// Visit counts some users. It needs no ids, as a user who comes twice counts once.
func (c *Counters) Visit(ctx context.Context, name string, users []string) error {
	def, err := findLatest(ctx, c.Catalog, board.KindCounter, name)
	if err != nil {
		return err
	}
	var writes []*board.Write
	for number, runs := range counter.Deal(def, users, c.Shards) {
		for _, visits := range runs {
			event := &board.Event{Op: board.OpVisit, Visits: visits}
			writes = append(writes, &board.Write{Def: def, Event: event, Shard: number})
		}
	}
	return writeAll(ctx, c.Writer, writes...)
}
