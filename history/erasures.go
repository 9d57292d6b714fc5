package history

import (
	"context"
	"encoding/hex"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/internal/stored"
)

// eventsPerDelete keeps a statement under ClickHouse's limit of 256 KiB.
const eventsPerDelete = 5000

// Erase takes some members of one shard out of the standings and the events of their entities'
// boards, and then records that it has. It finds them by their keyed hashes. No statement names
// them, as statements end up in logs.
func (db *DB) Erase(ctx context.Context, boards *catalog.Catalog, shard int, erased []*stored.Erasure) error {
	if db.copies != nil {
		return inEach(db.copies, func(one *DB) error { return one.Erase(ctx, boards, shard, erased) })
	}
	x := eraser{
		db:       db,
		byBucket: map[uint32][]*stored.Erasure{},
		entities: entityResolver{db, boards, map[board.Incarnation]board.Entity{}},
	}
	var rows []value
	for _, e := range erased {
		record, err := proto.Marshal(e)
		if err != nil {
			return err
		}
		x.buckets = append(x.buckets, int64(e.Bucket))
		x.byBucket[e.Bucket] = append(x.byBucket[e.Bucket], e)
		rows = append(rows, int64(shard), hex.EncodeToString(e.Key), record)
	}
	if err := x.eraseStandings(ctx); err != nil {
		return err
	}
	if err := x.eraseEvents(ctx); err != nil {
		return err
	}
	if err := db.use(ctx, db.conn.scrub); err != nil {
		return err
	}
	return db.insert(ctx, erasuresTable, rows...)
}

// eraser removes the rows of one batch of erasures.
type eraser struct {
	db       *DB
	buckets  []value
	byBucket map[uint32][]*stored.Erasure
	entities entityResolver
}

// erases takes an event's Life, or an entry's tie time. Those tell what an id has done since its erasure was lifted.
func (x *eraser) erases(entity board.Entity, member string, since int64) bool {
	return slices.ContainsFunc(x.byBucket[board.ErasureBucket(member)], func(e *stored.Erasure) bool {
		return e.AppliesTo(entity) && e.Matches(member) && (e.Lifted == 0 || since < e.Time)
	})
}

func (x *eraser) eraseStandings(ctx context.Context) error {
	places, err := x.db.places(ctx, x.buckets, "")
	if err != nil {
		return err
	}
	for id, candidates := range places {
		entity, err := x.entities.resolve(ctx, id.Board, "", "")
		if err != nil {
			return err
		}
		entries, err := x.db.entries(ctx, "place IN "+placeholders(len(candidates)), keyOf(id, candidates...))
		if err != nil {
			return err
		}
		var ranks []int
		var gone []value
		for _, e := range entries {
			if e.Member == "" || x.erases(entity, e.Member, e.Tie) {
				ranks = append(ranks, e.Ranks[board.Ordinal])
				gone = append(gone, int64(e.Ranks[board.Ordinal]))
			}
		}
		if len(gone) == 0 {
			continue
		}
		if err := x.db.Blank(ctx, id, ranks); err != nil {
			return err
		}
		where := "bucket IN " + placeholders(len(x.buckets)) + " AND " + ofTable + " AND place IN " + placeholders(
			len(gone))
		if err := x.db.change(
			ctx,
			placesTable,
			"",
			where,
			slices.Concat(x.buckets, keyOf(id, gone...))...); err != nil {
			return err
		}
	}
	return nil
}

// eventGroup is the events of one id on one board, in one journal, that record the same entity.
type eventGroup struct {
	lineage, life        int64
	board                board.Incarnation // 0 for hides
	name, entity, member string
}

// eraseEvents deletes by place, as the same id may have events on the boards of another entity.
func (x *eraser) eraseEvents(ctx context.Context) error {
	groups, err := x.candidateEvents(ctx)
	if err != nil {
		return err
	}
	byLineage := map[int64][]value{}
	for g, places := range groups {
		entity, err := x.entities.resolve(ctx, g.board, g.name, g.entity)
		if err != nil {
			return err
		}
		if x.erases(entity, g.member, g.life) {
			byLineage[g.lineage] = append(byLineage[g.lineage], places...)
		}
	}
	for lineage, places := range byLineage {
		for part := range slices.Chunk(places, eventsPerDelete) {
			where := "lineage = ? AND place IN " + placeholders(len(part))
			if err := x.db.change(ctx, eventsTable, "", where, slices.Concat([]value{lineage}, part)...); err != nil {
				return err
			}
		}
	}
	return nil
}

// candidateEvents returns the places of the events in the erasures' buckets.
func (x *eraser) candidateEvents(ctx context.Context) (map[eventGroup][]value, error) {
	groups := map[eventGroup][]value{}
	var g eventGroup
	var place int64
	var encoded []byte
	statement := "SELECT lineage, place, board, member, record FROM rung_events WHERE member != '' AND bucket IN " +
		placeholders(len(x.buckets))
	err := x.db.query(
		ctx,
		statement,
		x.buckets,
		[]value{&g.lineage, &place, &g.name, &g.member, &encoded},
		func() error {
			var record stored.Record
			if err := proto.Unmarshal(encoded, &record); err != nil {
				return err
			}
			g.board = record.Event.GetBoard()
			g.life = record.Event.GetLife()
			g.entity = record.Event.GetEntity()
			groups[g] = append(groups[g], place)
			return nil
		},
	)
	return groups, err
}

// Erasures lists those of a shard that are done here, from whichever region. Given a key, it lists only that one.
func (db *DB) Erasures(ctx context.Context, shard int, key []byte) (erased []*stored.Erasure, _ error) {
	if db.copies != nil {
		return db.erasuresInAll(ctx, shard, key)
	}
	where := "shard = ?"
	args := []value{int64(shard)}
	if key != nil {
		where += " AND receipt = ?"
		args = append(args, hex.EncodeToString(key))
	}
	var record []byte
	err := db.query(ctx, "SELECT record FROM rung_erasures WHERE "+where, args, []value{&record}, func() error {
		erased = append(erased, new(stored.Erasure))
		return proto.Unmarshal(record, erased[len(erased)-1])
	})
	return erased, err
}

// erasuresInAll lists the erasures that are done in every copy of a Mirror.
func (db *DB) erasuresInAll(ctx context.Context, shard int, key []byte) (erased []*stored.Erasure, err error) {
	copiesByKey := map[string]int{}
	for _, one := range db.copies {
		erased, err = one.Erasures(ctx, shard, key)
		if err != nil {
			return nil, err
		}
		for _, erasure := range erased {
			copiesByKey[string(erasure.Key)]++
		}
	}
	return slices.DeleteFunc(
		erased, func(e *stored.Erasure) bool { return copiesByKey[string(e.Key)] < len(db.copies) }), nil
}
