// Package queues tells the consumer of a queue, such as Kafka, how far the region has come with it.
//
// The queue's own offsets cannot tell, because they do not roll back when the region is restored. So the answer
// comes from the region's data: each shard keeps the last seq that it took from each ordered source, and a backup
// records the offset below which it has every message.
package queues

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"
	"google.golang.org/grpc"

	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

const (
	// maxSources bounds one shard's answer about a queue. A partition takes one or two.
	maxSources = 10_000
	// resumeSuffix ends the name of a source that only backups write. Its seq is a resume offset.
	resumeSuffix = "/resume"
)

// resumeHeard keeps a resume offset from expiring, as a backup may be older than a source's lifetime.
var resumeHeard = time.Date(2200, time.January, 1, 0, 0, 0, 0, time.UTC).UnixNano()

// Progress is what the region has taken from some ordered sources.
type Progress struct {
	// History identifies the region's data. It stays the same through restarts and failovers, and differs
	// in a new region and after a restore or a salvage.
	History string
	// Restored is the id of the last restore, or 0.
	Restored uint64
	// Empty is true while the region has no boards or scores of its own, so that it can take a restore.
	Empty   bool
	Sources map[string]SourceProgress
}

// SourceProgress sums up how far the shards have come with one source.
type SourceProgress struct {
	// Lowest and Highest are among the last seqs that the shards took. Lowest is 0 if a shard has taken none.
	Lowest, Highest uint64
	// Heard is when the last event arrived. It is zero if no shard has taken one.
	Heard time.Time
	// Resume is the offset below which the restored backup had every message, or 0.
	Resume int64
}

// Catalog gives the boards with every acknowledged change. It fails while a restore is under way.
type Catalog interface {
	Latest(ctx context.Context) (*catalog.Catalog, error)
}

// Router reaches the shards' owners.
type Router interface {
	Owner(slot int) transport.Conn
}

// Replicas confirm that this node owns a shard.
type Replicas interface {
	Confirm(ctx context.Context, slot int) (journal.Position, error)
}

// States are this node's copies of shards.
type States interface {
	Inspect(shard int, look func(*shard.State)) error
}

// Config is what a Tracker needs.
type Config struct {
	Shards   int
	Catalog  Catalog
	Router   Router
	Replicas Replicas
	States   States
	// HasOwnScores reports that scores have been written in this region.
	HasOwnScores func(ctx context.Context) (bool, error)
	Services     grpc.ServiceRegistrar
}

// Tracker stands between a queue's consumer and the region's backups. It is safe for concurrent use.
type Tracker struct {
	cfg       Config
	completed atomic.Pointer[map[string]int64]
}

// NewTracker registers the service that answers for the shards that this node owns.
func NewTracker(cfg Config) *Tracker {
	wire.RegisterQueuesServer(cfg.Services, server{replicas: cfg.Replicas, states: cfg.States})
	return &Tracker{cfg: cfg}
}

// Restored returns the id of the last restore, or 0. It fails while a restore is under way.
func (t *Tracker) Restored(ctx context.Context) (uint64, error) {
	boards, err := t.cfg.Catalog.Latest(ctx)
	if err != nil {
		return 0, err
	}
	return boards.LastRestore(), nil
}

// Progress asks every shard's owner about the sources whose names begin with prefix.
func (t *Tracker) Progress(ctx context.Context, prefix string) (Progress, error) {
	boards, err := t.cfg.Catalog.Latest(ctx)
	if err != nil {
		return Progress{}, err
	}
	identity := binary.LittleEndian.AppendUint64(nil, boards.LastRestore())
	var sources []*stored.Source
	for shard := range t.cfg.Shards {
		owner := wire.NewQueuesClient(t.cfg.Router.Owner(shard))
		list, err := owner.Sources(ctx, &wire.SourcesRequest{Shard: uint32(shard), Prefix: prefix})
		if err != nil {
			return Progress{}, err
		}
		identity = binary.LittleEndian.AppendUint64(identity, list.Lineage)
		sources = append(sources, list.Sources...)
	}
	progress := Progress{
		History:  fmt.Sprintf("%016x", xxh3.Hash(identity)),
		Restored: boards.LastRestore(),
		Sources:  sumByName(sources, t.cfg.Shards),
	}
	if boards.Globals().AllAdopted() {
		hasScores, err := t.cfg.HasOwnScores(ctx)
		if err != nil {
			return Progress{}, err
		}
		progress.Empty = !hasScores
	}
	return progress, nil
}

// sumByName combines what all shards know of each source.
func sumByName(sources []*stored.Source, shards int) map[string]SourceProgress {
	sums := map[string]SourceProgress{}
	byName := map[string][]*stored.Source{}
	for _, source := range sources {
		name, isResume := strings.CutSuffix(source.Name, resumeSuffix)
		if isResume {
			sums[name] = SourceProgress{Resume: int64(source.Seq)}
		} else {
			byName[name] = append(byName[name], source)
		}
	}
	for name, ofShards := range byName {
		sum := sums[name]
		if len(ofShards) == shards {
			sum.Lowest = ofShards[0].Seq
		}
		var heard int64
		for _, source := range ofShards {
			sum.Lowest = min(sum.Lowest, source.Seq)
			sum.Highest = max(sum.Highest, source.Seq)
			heard = max(heard, source.Heard)
		}
		sum.Heard = time.Unix(0, heard)
		sums[name] = sum
	}
	return sums
}

// SetCompleted gives, by source, the offset below which every message is in the journal or has been refused for
// good. Backups taken through this node record these offsets. The shards' own seqs would be too low, since a
// shard stays behind while the source has no event for it. The map must not be changed afterwards.
func (t *Tracker) SetCompleted(offsets map[string]int64) { t.completed.Store(&offsets) }

// ResumeSections encodes the completed offsets for a backup. They are sorted, since a restore journals them.
func (t *Tracker) ResumeSections() [][]byte {
	offsets := t.completed.Load()
	if offsets == nil {
		return nil
	}
	var sections [][]byte
	for _, name := range slices.Sorted(maps.Keys(*offsets)) {
		resume := &stored.Source{Name: name + resumeSuffix, Seq: uint64((*offsets)[name]), Heard: resumeHeard}
		sections = append(sections, shard.SourceSection(resume))
	}
	return sections
}

// server implements wire.QueuesServer.
type server struct {
	replicas Replicas
	states   States
}

// Sources first proves that this node owns the shard, as a deposed owner may be behind.
func (s server) Sources(ctx context.Context, request *wire.SourcesRequest) (*wire.SourceList, error) {
	number := int(request.Shard)
	at, err := s.replicas.Confirm(ctx, number)
	if err != nil {
		return nil, err
	}
	list := &wire.SourceList{Lineage: at.Lineage}
	err = s.states.Inspect(number, func(state *shard.State) {
		list.Sources = state.Sources.List(request.Prefix, maxSources+1)
	})
	if len(list.Sources) > maxSources {
		return nil, problem.New(problem.LimitReached,
			"shard %d has more than %d sources whose names begin with %q", number, maxSources, request.Prefix)
	}
	return list, err
}
