package backup

import (
	"context"
	"errors"
	"iter"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/cluster/routing"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

// Replicas are this node's copies of slots.
type Replicas interface {
	Restore(ctx context.Context, slot int, step *stored.Restore) (journal.Position, error)
	Committed(slot int) journal.Position
}

// Freshener keeps this node's copies from being read while they lack an acknowledged write.
type Freshener interface {
	Freshen(slots, latest []int, strong bool) (routing.Freshness, error)
	Acknowledge(slot int, sequence uint64)
}

// HistoryWriter takes final standings into the history database.
type HistoryWriter interface {
	PutEntries(ctx context.Context, id board.TableID, entries iter.Seq[board.Entry]) error
	PutFinal(ctx context.Context, def *board.Definition, final *board.FinalPeriod) error
}

// RestorerConfig is what a Restorer needs.
type RestorerConfig struct {
	Shards int
	// Peers names the other regions.
	Peers     []string
	Router    Router
	Freshener Freshener
	Catalog   Catalog
	Replicas  Replicas
	States    LocalShards
	// Room is how many more bytes this node may store.
	Room     func() int64
	History  HistoryWriter
	Services grpc.ServiceRegistrar
}

// Restorer takes the records of a backup. It has no state of its own, so each record may come to another node.
type Restorer struct{ cfg RestorerConfig }

// NewRestorer registers the service that restores the slots that this node owns.
func NewRestorer(cfg RestorerConfig) *Restorer {
	wire.RegisterRestoresServer(cfg.Services, restoreServer{replicas: cfg.Replicas, shards: cfg.States, room: cfg.Room})
	return &Restorer{cfg}
}

func (r *Restorer) catalogSlot() int { return r.cfg.Shards }

// Restore takes the next record of a backup file, in its encoded form, and reports whether that finished the
// restore. The caller picks a random id for all records of one restore. After an error it must begin again.
func (r *Restorer) Restore(ctx context.Context, id uint64, encoded []byte) (finished bool, _ error) {
	record := new(stored.BackupRecord)
	err := proto.Unmarshal(encoded, record)
	if err != nil || record.Kind == nil || id == 0 {
		return false, problem.New(problem.InvalidRequest,
			"this needs an id and one record of a backup; use rung restore")
	}
	if head := record.GetHead(); head != nil {
		return false, r.begin(ctx, id, head)
	}
	boards, err := r.catalogOfRestore(id)
	if err != nil {
		return false, err
	}
	if chunk := record.GetChunk(); chunk != nil {
		return false, r.restoreChunk(ctx, id, boards, chunk)
	}
	err = r.openRegion(ctx)
	return err == nil, err
}

// begin closes an empty region to all but the restore with this id. What the region has only from its peers
// does not count, as it takes that from them again afterwards.
func (r *Restorer) begin(ctx context.Context, id uint64, head *stored.BackupHead) error {
	if err := r.checkFits(head); err != nil {
		return err
	}
	boards := r.cfg.Catalog.LocalEvenIfRestoring()
	if boards == nil {
		return catalog.ErrRestoring
	}
	if boards.RestoreUnderWay() != 0 || boards.Len() == 0 || !boards.Globals().AllAdopted() {
		return r.closeRegion(ctx, id) // The catalog's owner can judge these cases without the shards.
	}
	if err := r.checkNoScores(ctx); err != nil {
		return err
	}
	if err := r.closeRegion(ctx, id); err != nil {
		return err
	}
	// A score may have come just before the region closed.
	if err := r.checkNoScores(ctx); err != nil {
		return errors.Join(err, r.openRegion(ctx))
	}
	return nil
}

func (r *Restorer) checkFits(head *stored.BackupHead) error {
	switch {
	case int(head.Shards) != r.cfg.Shards:
		return problem.New(problem.BoardConflict,
			"the backup has %d shards, and the region %d; create it with --shards %[1]d", head.Shards, r.cfg.Shards)
	case slices.Contains(r.cfg.Peers, head.Region):
		return problem.New(problem.BoardConflict,
			"the backup is of region %s, a peer of this one; its scores would count twice", head.Region)
	}
	return nil
}

func (r *Restorer) checkNoScores(ctx context.Context) error {
	found, err := r.HasOwnScores(ctx)
	if found {
		return problem.New(problem.BoardConflict, "scores have been written in the region; restore into an empty one")
	}
	return err
}

// HasOwnScores reports that scores have been written in this region, which bars a restore.
func (r *Restorer) HasOwnScores(ctx context.Context) (bool, error) {
	for shard := range r.cfg.Shards {
		report, err := wire.NewDirectoryClient(r.cfg.Router.Owner(shard)).Poll(ctx, new(wire.Empty))
		if err != nil {
			return false, err
		}
		if report.Copies[shard].OwnEntries > 0 {
			return true, nil
		}
	}
	return false, nil
}

// catalogOfRestore returns the latest catalog, if the restore with this id is the one under way.
func (r *Restorer) catalogOfRestore(id uint64) (*catalog.Catalog, error) {
	if _, err := r.cfg.Freshener.Freshen([]int{r.catalogSlot()}, nil, true); err != nil {
		return nil, err
	}
	boards := r.cfg.Catalog.LocalEvenIfRestoring()
	if boards == nil {
		return nil, catalog.ErrRestoring
	}
	if boards.RestoreUnderWay() != id {
		return nil, problem.New(problem.BoardConflict, "this restore has not begun, or another has taken its place")
	}
	return boards, nil
}

func (r *Restorer) restoreChunk(
	ctx context.Context, id uint64, boards *catalog.Catalog, chunk *stored.BackupChunk,
) error {
	if final := chunk.Archived.GetFinal(); final != nil {
		return r.restoreStandings(ctx, boards.ByIncarnation(final.Board), chunk.Archived)
	}
	if int(chunk.Slot) > r.catalogSlot() {
		return problem.New(problem.InvalidRequest,
			"the chunk is of shard %d, and the region has %d", chunk.Slot, r.cfg.Shards)
	}
	return r.journalStep(ctx, int(chunk.Slot), &stored.Restore{Pieces: chunk.Pieces, UnderWay: id})
}

// restoreStandings skips the standings if there is no history database. That loses nothing, because the restore
// then finishes only if memory has them too.
func (r *Restorer) restoreStandings(ctx context.Context, def *board.Definition, archived *stored.Archived) error {
	if def == nil {
		return nil
	}
	return putStandings(ctx, r.cfg.History, def, archived)
}

func putStandings(ctx context.Context, db HistoryWriter, def *board.Definition, archived *stored.Archived) error {
	final := archived.Final.Domain()
	err := db.PutEntries(ctx, final.Table(), func(yield func(board.Entry) bool) {
		for _, place := range archived.Places {
			if !yield(place.Domain()) {
				return
			}
		}
	})
	if err != nil || !archived.Last {
		return err
	}
	return db.PutFinal(ctx, def, final)
}

func (r *Restorer) closeRegion(ctx context.Context, id uint64) error {
	return r.journalStep(ctx, r.catalogSlot(), &stored.Restore{UnderWay: id})
}

func (r *Restorer) openRegion(ctx context.Context) error {
	return r.journalStep(ctx, r.catalogSlot(), new(stored.Restore))
}

func (r *Restorer) journalStep(ctx context.Context, slot int, step *stored.Restore) error {
	owner := wire.NewRestoresClient(r.cfg.Router.Owner(slot))
	at, err := owner.Restore(ctx, &wire.RestoreRequest{Slot: uint32(slot), Step: step})
	if err != nil {
		return err
	}
	r.cfg.Freshener.Acknowledge(slot, at.Sequence)
	return nil
}

// restoreServer implements wire.RestoresServer.
type restoreServer struct {
	replicas Replicas
	shards   LocalShards
	room     func() int64
}

func (s restoreServer) Restore(ctx context.Context, request *wire.RestoreRequest) (*wire.Position, error) {
	at, err := s.replicas.Restore(ctx, int(request.Slot), request.Step)
	return at.Wire(), err
}
