// Package seasons takes a board's periods from their end to the history database, and takes its snapshots.
//
// A period becomes final in three steps: every shard seals it, its standings are summed up, and the catalog records
// the sum. It is then announced to the webhook and copied to the history database, and later leaves memory.
//
// The catalog's owner does all of this. Every step is safe to repeat, and the catalog records how far each board has
// come, so a new owner carries on where the last one stopped. Memory is freed only after the stored copy has been
// compared with it, row by row.
package seasons

import (
	"context"
	"iter"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/webhook"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/query/reads"
)

// Catalog is the region's boards. routing.Catalog describes the methods.
type Catalog interface {
	Local() (*catalog.Catalog, error)
	Latest(ctx context.Context) (*catalog.Catalog, error)
	Change(ctx context.Context, keyName string, requests ...catalog.Request) ([]catalog.Result, error)
}

// Directory says what this node owns. routing.Directory describes the methods.
type Directory interface {
	Shards() int
	CatalogSlot() int
	Owns(slot int) bool
}

// LocalShards is this node's copies of the shards. actors.Shards describes the methods.
type LocalShards interface {
	Inspect(number int, look func(*shard.State)) error
	Decide(number int, decider actors.Decider) error
}

// Replicas knows this node's places in the journal. actors.Replicas describes the methods.
type Replicas interface {
	Confirm(ctx context.Context, slot int) (journal.Position, error)
	Committed(slot int) journal.Position
}

// Reader reads sealed and archived periods. reads.Reader describes the methods.
type Reader interface {
	Open(ctx context.Context, name string, need reads.Need) (reads.View, error)
	OpenSealed(ctx context.Context, table board.Table) (*reads.View, error)
	ArchivedFinals(ctx context.Context, def *board.Definition, first, last int64) ([]*board.FinalPeriod, error)
	TokenKey(table board.Table) []byte
	StoredPage(ctx context.Context, table board.Table, offset, limit int) ([]board.Entry, error)
	OpenMember(ctx context.Context, entity, member string, strong bool) (*reads.MemberView, error)
}

// RemoteRegions asks the other regions. regions.Client describes the method.
type RemoteRegions interface {
	ErasedPlaces(ctx context.Context, region string, shard int, queries []*wire.PlacesQuery) (*wire.ErasedPlaces, error)
}

// History is the database of final standings. history.DB describes the methods.
type History interface {
	Clear(ctx context.Context, id board.TableID) error
	NewWriter() *history.Writer
	PutEntries(ctx context.Context, id board.TableID, entries iter.Seq[board.Entry]) error
	Blank(ctx context.Context, id board.TableID, ranks []int) error
	PutFinal(ctx context.Context, def *board.Definition, final *board.FinalPeriod) error
	Finals(ctx context.Context, incarnation board.Incarnation, first, last int64) ([]*board.FinalPeriod, error)
	Page(ctx context.Context, id board.TableID, offset, limit int) ([]board.Entry, error)
	Periods(ctx context.Context, from board.TableID, member string, last int64) ([]int64, error)
	Boards(ctx context.Context) ([]board.Incarnation, error)
	DropBoard(ctx context.Context, incarnation board.Incarnation) error
	DropPeriodsAfter(ctx context.Context, incarnation board.Incarnation, period int64) error
	Snapshots(ctx context.Context, incarnation board.Incarnation) ([]*board.FinalPeriod, error)
	DropTable(ctx context.Context, id board.TableID) error
	DropEntries(ctx context.Context, id board.TableID) error
	DropOtherRecords(ctx context.Context, final *board.FinalPeriod) error
	Record(ctx context.Context, id board.TableID) (*board.FinalPeriod, error)
	Variants(ctx context.Context, incarnation board.Incarnation) ([]*board.FinalPeriod, error)
	InBucket(ctx context.Context, id board.TableID, bucket uint32) ([]board.Entry, error)
	Placings(ctx context.Context, member string, wanted func(board.TableID) bool) ([]history.Placing, error)
	Erase(ctx context.Context, boards *catalog.Catalog, shard int, erased []*stored.Erasure) error
}

// Leagues promotes and demotes. leagues.Leagues describes the methods.
type Leagues interface {
	SeatAll(ctx context.Context, def *board.Definition, period int64) error
	Move(ctx context.Context, def *board.Definition, period int64, standings iter.Seq[board.Entry]) error
	FinishMoves(ctx context.Context, def *board.Definition, through int64) error
}

// Clock is the region's time. clock.Clock describes the methods.
type Clock interface {
	Now() time.Time
	Settled() time.Time
	Confirmed() error
}

// Config is what this package needs of the node.
type Config struct {
	// Region is this region's name, and Peers are the names of the others.
	Region string
	Peers  []string
	// KeepFinal is how long a final period stays in memory.
	KeepFinal time.Duration
	History   History
	// Webhook may be nil.
	Webhook *webhook.Sender

	Catalog   Catalog
	Directory Directory
	Shards    LocalShards
	Replicas  Replicas
	Reader    Reader
	Regions   RemoteRegions
	Leagues   Leagues
	Clock     Clock
	Services  grpc.ServiceRegistrar
	// Owner connects to a slot's owner, and Acknowledge makes this node's reads wait for a sequence.
	Owner       func(slot int) transport.Conn
	Acknowledge func(slot int, sequence uint64)
	// RegionFreshness says how far the other regions' scores on a global board have arrived.
	RegionFreshness func(def *board.Definition) []reads.RegionFreshness
	// BackupUnderWay reports that this node is making a backup.
	BackupUnderWay func() bool
	// Room is how many more bytes this node may store.
	Room func() int64

	Env    env.Env
	Logger *slog.Logger
	// Failures counts failed background work, by the name of the job.
	Failures *prometheus.CounterVec
}

// Seasons assembles the parts of this package. A caller is given only the parts that it needs.
type Seasons struct {
	Periods   *Periods
	Sealer    *Sealer
	Checker   *Checker
	Inspector *Inspector
	Rulings   *Rulings

	cfg         *Config
	finalizer   *finalizer
	archiver    *archiver
	announcer   *announcer
	snapshotter *snapshotter
	amender     *amender
}

// New registers the package's service. It starts nothing.
func New(config Config) *Seasons {
	cfg := &config
	shards := newShardClient(cfg)
	standings := &standings{cfg: cfg}
	copies := &storedCopies{cfg: cfg, standings: standings}
	s := &Seasons{
		cfg:       cfg,
		Periods:   &Periods{cfg: cfg, shards: shards},
		Sealer:    &Sealer{cfg: cfg, shards: shards},
		Inspector: &Inspector{shards: shards},
		Checker:   &Checker{cfg: cfg, standings: standings, copies: copies},
	}
	variants := &variants{cfg: cfg, shards: shards, copies: copies}
	s.Rulings = &Rulings{cfg: cfg, shards: shards, periods: s.Periods}
	s.archiver = &archiver{
		cfg: cfg, schedule: newSchedule(cfg, "archive", hasPeriods), shards: shards, copies: copies, variants: variants,
	}
	s.archiver.schedule.boardsPerRun = periodsStoredTogether
	s.snapshotter = &snapshotter{cfg: cfg, schedule: newSchedule(cfg, "take snapshots", hasSnapshots)}
	s.announcer = &announcer{cfg: cfg, schedule: newSchedule(cfg, "announce", isAnnounced), periods: s.Periods}
	s.amender = &amender{
		cfg: cfg, schedule: newSchedule(cfg, "amend", hasPeriods), variants: variants, announcer: s.announcer,
	}
	s.finalizer = &finalizer{
		cfg: cfg, schedule: newSchedule(cfg, "finalize", hasPeriods), shards: shards,
		sealer: s.Sealer, standings: standings,
		following: []*schedule{s.archiver.schedule, s.announcer.schedule},
	}
	return s
}

// Run does the work that is due while this node owns the catalog, until ctx ends.
func (s *Seasons) Run(ctx context.Context) error {
	var jobs sync.WaitGroup
	jobs.Go(func() { s.finalizer.schedule.run(ctx, s.finalizer.work) })
	jobs.Go(func() { s.archiver.schedule.run(ctx, s.archiver.work) })
	jobs.Go(func() { s.snapshotter.schedule.run(ctx, s.snapshotter.work) })
	jobs.Go(func() { s.amender.schedule.run(ctx, s.amender.work) })
	jobs.Go(func() { s.archiver.dropDeletedBoards(ctx) })
	if s.cfg.Webhook != nil {
		jobs.Go(func() { s.announcer.schedule.run(ctx, s.announcer.work) })
	}
	jobs.Wait()
	return nil
}

// updateStatus moves a board's periods forward in the catalog.
func updateStatus(ctx context.Context, boards Catalog, status board.PeriodStatus) error {
	_, err := boards.Change(ctx, "", catalog.UpdatePeriods{Status: status})
	return err
}

func unavailable(format string, args ...any) *problem.Error {
	return problem.New(problem.Unavailable, format, args...)
}
