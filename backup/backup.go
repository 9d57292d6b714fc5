// Package backup copies a running region to a file, and restores such a file into an empty region.
//
// A backup has every write that was acknowledged before it began, and its catalog never claims more than its
// shards hold. A restore goes through the journal, so every copy of a slot takes it as it would a write. From
// its first record to its last the region serves nothing, and a restore that breaks off can be begun again.
//
// One board of a backup can also be restored into a running region, as a new board.
//
// Package backupfile has the file's format. Package queues tells a queue's consumer where to resume.
package backup

import (
	"cmp"
	"context"
	"io"
	"math"
	"slices"
	"sync/atomic"

	"google.golang.org/grpc"

	"github.com/rungdb/rung/backup/backupfile"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/cluster/routing"
	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

const (
	// placesPerChunk keeps a chunk of archived standings under 4 MiB, which is the most that a reader takes.
	placesPerChunk = 2500
	// maxRounds can be high, as all rounds but the first take only milliseconds.
	maxRounds = 200
)

// Router reaches the slots' owners.
type Router interface {
	Owner(slot int) transport.Conn
	End(ctx context.Context, slot int) (journal.Position, error)
}

// Journal is this node's access to the region's journal.
type Journal interface {
	Shards() int
	Log(slot int) *journal.Log
}

// Catalog gives this node's copy of the boards.
type Catalog interface {
	Local() (*catalog.Catalog, error)
	// LocalEvenIfRestoring is nil while this node has no copy.
	LocalEvenIfRestoring() *catalog.Catalog
}

// FinalRecords lists the final periods in a history database.
type FinalRecords interface {
	Finals(ctx context.Context, incarnation board.Incarnation, first, last int64) ([]*board.FinalPeriod, error)
	Snapshots(ctx context.Context, incarnation board.Incarnation) ([]*board.FinalPeriod, error)
	Variants(ctx context.Context, incarnation board.Incarnation) ([]*board.FinalPeriod, error)
}

// StoredStandings reads final standings from the history database.
type StoredStandings interface {
	// StoredPage returns exactly limit entries with both kinds of rank, and without the names of erased members.
	// It must work for a board that has just been deleted.
	StoredPage(ctx context.Context, table board.Table, offset, limit int) ([]board.Entry, error)
}

// ResumeOffsets says where the consumers of queues are to resume after a restore.
type ResumeOffsets interface {
	// ResumeSections returns the offsets as sections of a shard's checkpoint.
	ResumeSections() [][]byte
}

// Config is what a Maker needs.
type Config struct {
	Region  string
	Journal Journal
	Nodes   func() []routing.Node
	Router  Router
	Catalog Catalog
	Queues  ResumeOffsets
	// EmbeddedHistory is nil unless the history database is in the region's own files, and would be lost with them.
	// Only then does a backup include the standings there, which it reads from Standings.
	EmbeddedHistory FinalRecords
	Standings       StoredStandings
	Services        grpc.ServiceRegistrar
	Env             env.Env
}

// Maker makes backups. It is safe for concurrent use.
type Maker struct {
	cfg      Config
	underWay atomic.Int32
}

// NewMaker registers the service by which other nodes ask for checkpoints.
func NewMaker(cfg Config) *Maker {
	wire.RegisterCheckpointsServer(cfg.Services, checkpointServer{cfg.Journal})
	return &Maker{cfg: cfg}
}

// UnderWay reports that this node is making a backup.
func (m *Maker) UnderWay() bool { return m.underWay.Load() > 0 }

func (m *Maker) catalogSlot() int { return m.cfg.Journal.Shards() }

// Checkpoint has every journal node write its checkpoints soon, which makes the next start and backup quicker.
func (m *Maker) Checkpoint(ctx context.Context) error {
	nodes := slices.DeleteFunc(m.cfg.Nodes(), func(node routing.Node) bool { return !node.Answers() })
	_, errs := routing.CallEach(nodes, func(node transport.Conn) (*wire.Empty, error) {
		return wire.NewCheckpointsClient(node).Checkpoint(ctx, new(wire.Empty))
	})
	return cmp.Or(errs...)
}

// checkpointServer implements wire.CheckpointsServer.
type checkpointServer struct{ journal Journal }

func (s checkpointServer) Checkpoint(context.Context, *wire.Empty) (*wire.Empty, error) {
	for slot := range s.journal.Shards() + 1 {
		s.journal.Log(slot).WantCheckpoint()
	}
	return new(wire.Empty), nil
}

// Backup writes each slot's newest checkpoint and the journal after it. It holds no shard in memory.
//
// The catalog is copied last, so that it knows every board that the shards do. A period may have become final
// meanwhile, or a board been replaced, and the catalog then counts on writes that the shards' copies lack. In
// that case another round adds what each slot has journaled since.
func (m *Maker) Backup(ctx context.Context, to io.Writer) error {
	m.underWay.Add(1)
	defer m.underWay.Add(-1)
	before, err := m.cfg.Catalog.Local()
	if err != nil {
		return err
	}
	file := backupfile.NewWriter(to, &stored.BackupHead{
		Shards:  uint32(m.cfg.Journal.Shards()),
		Region:  m.cfg.Region,
		Time:    m.cfg.Env.Clock.Now().UnixNano(),
		Archive: before.Periods().AnyArchived(),
	})
	copiers := m.newCopiers(file)
	for range maxRounds {
		if err := m.copyRound(ctx, copiers); err != nil {
			return err
		}
		copied := copiers[m.catalogSlot()].boards
		if copied.FinalizedOrReplacedSince(before) {
			before = copied.Copy()
			continue
		}
		if err := m.copyHistory(ctx, file, copied); err != nil {
			return err
		}
		return file.End()
	}
	return problem.New(problem.Busy,
		"periods became final or boards were replaced during each of the backup's %d rounds; try again", maxRounds)
}

// newCopiers returns a copier for each slot.
func (m *Maker) newCopiers(file *backupfile.Writer) []*slotCopier {
	copiers := make([]*slotCopier, m.catalogSlot()+1)
	for slot := range copiers {
		copiers[slot] = &slotCopier{slot: slot, journal: m.cfg.Journal, file: file}
	}
	copiers[m.catalogSlot()].boards = catalog.New()
	// The offsets are read before any shard is copied, so every shard's copy has the events below them.
	copiers[0].appendix = m.cfg.Queues.ResumeSections()
	return copiers
}

func (m *Maker) copyRound(ctx context.Context, copiers []*slotCopier) error {
	for slot, copier := range copiers {
		end, err := m.cfg.Router.End(ctx, slot)
		if err != nil {
			return err
		}
		if err := copier.copyThrough(ctx, end.Sequence); err != nil {
			return err
		}
	}
	return nil
}

// copyHistory adds the standings that the copied catalog expects to find in an embedded history database.
func (m *Maker) copyHistory(ctx context.Context, file *backupfile.Writer, boards *catalog.Catalog) error {
	if m.cfg.EmbeddedHistory == nil {
		return nil
	}
	for def := range boards.Periods().ChangedAfter(0) {
		status := boards.Periods().Status(def.Incarnation)
		if status.Regional == nil && status.Global == nil && status.Snapshot == 0 {
			continue
		}
		finals, err := m.cfg.EmbeddedHistory.Finals(ctx, def.Incarnation, 0, math.MaxInt64)
		if err != nil {
			return err
		}
		finals = slices.DeleteFunc(finals, func(final *board.FinalPeriod) bool {
			// Rows that wait for their amendment may be half replaced, and are written again after a restore.
			amendment := boards.Rulings().Amendment(final.Table())
			return final.Period > status.Scope(final.Global).Stored ||
				amendment != nil && amendment.Stored < amendment.Revision()
		})
		variants, err := m.cfg.EmbeddedHistory.Variants(ctx, def.Incarnation)
		if err != nil {
			return err
		}
		variants = slices.DeleteFunc(variants, func(variant *board.FinalPeriod) bool {
			revision := boards.Rulings().Amendment(variant.Table()).Revision()
			return variant.Variant > board.VariantHidden && variant.Variant != board.VariantOf(revision)
		})
		snapshots, err := m.cfg.EmbeddedHistory.Snapshots(ctx, def.Incarnation)
		if err != nil {
			return err
		}
		snapshots = slices.DeleteFunc(snapshots, func(snapshot *board.FinalPeriod) bool {
			return snapshot.Total == 0 || snapshot.Period > status.Snapshot
		})
		for _, final := range slices.Concat(finals, variants, snapshots) {
			if err := m.copyPeriod(ctx, file, def, final); err != nil {
				return err
			}
		}
	}
	return nil
}

// copyPeriod writes at least one chunk, so that the record of an empty period is restored too.
func (m *Maker) copyPeriod(
	ctx context.Context, file *backupfile.Writer, def *board.Definition, final *board.FinalPeriod,
) error {
	table := board.Table{
		Def: def, Period: final.Period, Global: final.Global, Snapshot: final.Snapshot, Variant: final.Variant,
	}
	total := int(final.Total)
	for offset := 0; offset <= total; offset += placesPerChunk {
		archived := &stored.Archived{
			Name:  def.Name,
			Final: stored.FinalPeriodOf(final),
			Last:  offset+placesPerChunk > total,
		}
		if offset < total {
			entries, err := m.cfg.Standings.StoredPage(ctx, table, offset, min(placesPerChunk, total-offset))
			if err != nil {
				return err
			}
			for _, entry := range entries {
				archived.Places = append(archived.Places, stored.PlaceOf(entry))
			}
		}
		file.Write(&stored.BackupChunk{Slot: uint32(m.catalogSlot()), Archived: archived})
		if err := file.Err(); err != nil {
			return err
		}
	}
	return nil
}
