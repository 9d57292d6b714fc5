package history

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/pb"
)

// Erase takes some members of one shard out of the standings and the events, and then records that it
// has. It finds them by their keyed hashes. No statement names them, as statements end up in logs.
func (db *DB) Erase(ctx context.Context, shard int, erased []*pb.Erasure) error {
	var buckets, rows []value
	for _, e := range erased {
		record, err := proto.Marshal(e)
		if err != nil {
			return err
		}
		buckets, rows = append(buckets, int64(e.Bucket)), append(rows, int64(shard), hex.EncodeToString(e.Key), record)
	}
	isErased := func(member string) bool {
		bucket := board.Bucket(member)
		return slices.ContainsFunc(erased, func(e *pb.Erasure) bool { return e.Bucket == bucket && board.Matches(e, member) })
	}
	places, err := db.places(ctx, buckets, "")
	if err != nil {
		return err
	}
	for id, candidates := range places {
		entries, err := db.entries(ctx, "place IN "+marks(len(candidates)), keyOf(id, candidates...))
		var ranks []int
		var gone []value
		for _, e := range entries {
			if e.Member == "" || isErased(e.Member) {
				ranks, gone = append(ranks, e.Ranks[board.Ordinal]), append(gone, int64(e.Ranks[board.Ordinal]))
			}
		}
		if err = cmp.Or(err, db.Blank(ctx, id, ranks)); err == nil && len(gone) > 0 {
			where := "bucket IN " + marks(len(buckets)) + " AND " + ofTable + " AND place IN " + marks(len(gone))
			err = db.change(ctx, placesTable, "", where, slices.Concat(buckets, keyOf(id, gone...))...)
		}
		if err != nil {
			return err
		}
	}
	if err := db.eraseEvents(ctx, buckets, isErased); err != nil {
		return err
	}
	if err := db.use(ctx, db.conn.scrub); err != nil {
		return err
	}
	return db.insert(ctx, erasuresTable, rows...)
}

func (db *DB) eraseEvents(ctx context.Context, buckets []value, isErased func(string) bool) error {
	var member string
	var hashes []value
	in := "bucket IN " + marks(len(buckets))
	err := db.query(ctx, "SELECT DISTINCT member FROM rung_events WHERE "+in, buckets, []value{&member}, func() error {
		if isErased(member) {
			hashes = append(hashes, fmt.Sprintf("%x", sha256.Sum256([]byte(member))))
		}
		return nil
	})
	if err != nil || len(hashes) == 0 {
		return err
	}
	hash := map[string]string{"mysql": "SHA2(member, 256)", "clickhouse": "lower(hex(SHA256(member)))"}[db.Kind]
	return db.change(ctx, eventsTable, "", in+" AND "+hash+" IN "+marks(len(hashes)), slices.Concat(buckets, hashes)...)
}

// Erasures lists those of a shard that are done here, from whichever region. Given a key, it lists only that one.
func (db *DB) Erasures(ctx context.Context, shard int, key []byte) (erased []*pb.Erasure, _ error) {
	where, args := "shard = ?", []value{int64(shard)}
	if key != nil {
		where, args = where+" AND receipt = ?", append(args, hex.EncodeToString(key))
	}
	var record []byte
	err := db.query(ctx, "SELECT record FROM rung_erasures WHERE "+where, args, []value{&record}, func() error {
		erased = append(erased, new(pb.Erasure))
		return proto.Unmarshal(record, erased[len(erased)-1])
	})
	return erased, err
}
