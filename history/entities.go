package history

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/internal/stored"
)

// entityResolver finds the entity of each board that has rows in the database. A row's own record
// is not enough, as the board may have been given its entity after the row was written. Nor is the
// catalog: the board may be another region's, or be younger than a restored backup.
type entityResolver struct {
	db     *DB
	boards *catalog.Catalog
	found  map[board.Incarnation]board.Entity
}

// resolve returns a board's entity. name may be empty. recorded is the entity in one of its rows.
func (r *entityResolver) resolve(
	ctx context.Context, id board.Incarnation, name, recorded string,
) (board.Entity, error) {
	if def := r.boards.LiveOrDeleted(id); def != nil {
		return def.Entity, nil
	}
	entity, ok := r.found[id]
	if !ok && id != 0 {
		var err error
		if entity, err = r.fromDatabase(ctx, id, name); err != nil {
			return entity, err
		}
		r.found[id] = entity
	}
	if entity.Name == "" {
		entity.Name = recorded
	}
	return entity, nil
}

// fromDatabase goes by the board's definitions in the audit trail. Those expire and final standings
// do not, so it also reads the records of the board's periods.
func (r *entityResolver) fromDatabase(ctx context.Context, id board.Incarnation, name string) (board.Entity, error) {
	var entity board.Entity
	var record []byte
	readFinal := func() error {
		var final stored.FinalPeriod
		err := proto.Unmarshal(record, &final)
		if final.Entity != "" {
			entity.Name = final.Entity
		}
		return err
	}
	const finals = "SELECT name, record FROM rung_periods WHERE board = ?"
	if err := r.db.query(ctx, finals, []value{int64(id)}, []value{&name, &record}, readFinal); err != nil {
		return entity, err
	}
	readChange := func() error {
		var change stored.CatalogChange
		err := proto.Unmarshal(record, &change)
		if def := change.GetDefined(); def.GetIncarnation() == id && def.Entity != "" {
			entity = def.Domain().Entity
		}
		return err
	}
	const changes = "SELECT record FROM rung_events WHERE bucket = ? AND member = '' AND board = ? ORDER BY arrival"
	err := r.db.query(ctx, changes, []value{int64(board.ErasureBucket("")), name}, []value{&record}, readChange)
	return entity, err
}
