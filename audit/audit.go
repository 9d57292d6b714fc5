// Package audit answers what has happened, and takes things back: the audit trail, voids, erasures, recomputations
// and anomalies.
//
// The audit trail is the journal itself, so writes pay nothing for it. Events that are older than the journal come
// from the history database, if that takes events. An erased member's events are never shown, whether or not they
// have left the journal and the database yet.
package audit

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/cluster/routing"
	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/webhook"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/memory"
	"github.com/rungdb/rung/query/reads"
)

// Catalog is the region's boards. routing.Catalog describes the methods.
type Catalog interface {
	Local() (*catalog.Catalog, error)
	Read() (*catalog.Catalog, routing.Freshness, error)
	Latest(ctx context.Context) (*catalog.Catalog, error)
	Change(ctx context.Context, keyName string, requests ...catalog.Request) ([]catalog.Result, error)
}

// Directory describes the region's slots. routing.Directory describes the methods.
type Directory interface {
	Alone() bool
	Shards() int
	CatalogSlot() int
	SlotName(slot int) string
	Owns(slot int) bool
}

// Router reaches the slots' owners. routing.Router describes the methods.
type Router interface {
	Owner(slot int) transport.Conn
	End(ctx context.Context, slot int) (journal.Position, error)
}

// Freshener makes reads wait for a change. routing.Freshener describes the methods.
type Freshener interface {
	Acknowledge(slot int, sequence uint64)
	AcknowledgeEverywhere(ctx context.Context, slot int, sequence uint64)
}

// LocalShards is this node's copies of the shards. actors.Shards describes the methods.
type LocalShards interface {
	Inspect(number int, look func(*shard.State)) error
	Decide(number int, decider actors.Decider) error
	FindErased(number int, erasures []*stored.Erasure) (map[*stored.Erasure]string, error)
}

// Replicas knows this node's places in the journal. actors.Replicas describes the methods.
type Replicas interface {
	Confirm(ctx context.Context, slot int) (journal.Position, error)
	Committed(slot int) journal.Position
	Copy(slot int) *wire.Copy
}

// Journal is the region's journal. journal.Store describes the methods.
type Journal interface {
	Log(slot int) *journal.Log
	MaxAge() time.Duration
}

// Reader reads sealed periods. reads.Reader describes the methods.
type Reader interface {
	OpenSealed(ctx context.Context, table board.Table) (*reads.View, error)
	TokenKey(table board.Table) []byte
}

// RemoteRegions asks the other regions. regions.Client describes the method.
type RemoteRegions interface {
	Receipt(ctx context.Context, region string, shard int, erasure *stored.Erasure) (*wire.Receipt, error)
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
	// HistoryMaxAge is how long History keeps an event.
	History       *history.DB
	HistoryMaxAge time.Duration
	// Purge is told when caches should drop what they have. It may be nil.
	Purge *webhook.Sender

	Catalog   Catalog
	Directory Directory
	Router    Router
	Freshener Freshener
	Shards    LocalShards
	Replicas  Replicas
	Journal   Journal
	Reader    Reader
	Regions   RemoteRegions
	Clock     Clock
	Services  grpc.ServiceRegistrar
	// SealEverywhere has every shard seal a table that one of them has sealed.
	SealEverywhere func(ctx context.Context, table board.Table) error
	// Copied lets a slot's journal be trimmed by age up to a sequence.
	Copied func(slot int, through uint64)
	// Memory is charged with what a search for anomalies or a recomputation holds.
	Memory *memory.Pool

	Env     env.Env
	Logger  *slog.Logger
	Metrics prometheus.Registerer
	// Failures counts failed background work, by the name of the job.
	Failures *prometheus.CounterVec
}

// copiesEvents reports that there is a history database which takes events. An embedded one does not.
func (c *Config) copiesEvents() bool { return !c.History.Embedded() }

// Audit assembles the parts of this package. A caller is given only the parts that it needs.
type Audit struct {
	Trail      *Trail
	Voider     *Voider
	Eraser     *Eraser
	Receipts   *Receipts
	Anomalies  *Anomalies
	Recomputer *Recomputer

	cfg     *Config
	purger  *purger
	history *historyWriter
}

// New registers the package's services. It starts nothing.
func New(config Config) *Audit {
	cfg := &config
	searches := newSearchLimit(cfg.Env)
	events := &eventDecoder{cfg: cfg}
	eraser := newEraser(cfg)
	return &Audit{
		Trail:      &Trail{cfg: cfg, searches: searches, events: events},
		Voider:     newVoider(cfg, events),
		Eraser:     eraser,
		Receipts:   &Receipts{cfg: cfg},
		Anomalies:  &Anomalies{cfg: cfg, searches: searches},
		Recomputer: newRecomputer(cfg, events),
		cfg:        cfg,
		purger:     &purger{cfg: cfg, failures: cfg.Failures.WithLabelValues("purge")},
		history:    newHistoryWriter(cfg, events, eraser.local),
	}
}

// Run does the background work for the slots that this node owns, until ctx ends.
func (a *Audit) Run(ctx context.Context) error {
	var jobs sync.WaitGroup
	jobs.Go(func() { a.Eraser.local.run(ctx) })
	jobs.Go(func() { a.history.run(ctx) })
	jobs.Go(func() { a.Recomputer.run(ctx) })
	if a.cfg.Purge != nil {
		jobs.Go(func() { a.purger.run(ctx) })
	}
	jobs.Wait()
	return nil
}

const (
	// maxSearches bounds the searches of the journal of one kind that are under way on one node.
	maxSearches = 4
	// searchQueueTimeout is how long a further search waits for its turn.
	searchQueueTimeout = 5 * time.Second
)

// searchLimit bounds the searches of the journal that are under way.
type searchLimit struct {
	env      env.Env
	underWay chan struct{}
}

func newSearchLimit(e env.Env) *searchLimit {
	return &searchLimit{env: e, underWay: make(chan struct{}, maxSearches)}
}

// begin waits for a turn, which the caller must end.
func (l *searchLimit) begin(ctx context.Context) error {
	select {
	case l.underWay <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-l.env.Clock.After(searchQueueTimeout):
		return problem.New(problem.Busy, "the limit of %d searches of the journal are under way", maxSearches)
	}
}

func (l *searchLimit) end() { <-l.underWay }

func unavailable(format string, args ...any) *problem.Error {
	return problem.New(problem.Unavailable, format, args...)
}
