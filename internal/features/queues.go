package features

import (
	"context"
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
)

const (
	// maxQueueSources bounds one shard's answer about a queue. A partition takes one or two.
	maxQueueSources = 10_000
	// resumeSuffix ends the name of a source that only backups write. Its seq is a resume offset.
	resumeSuffix = "/resume"
)

// resumeHeard keeps a resume offset from expiring, as a backup may be older than board.SourceLifetime.
var resumeHeard = time.Date(2200, time.January, 1, 0, 0, 0, 0, time.UTC).UnixNano()

// Queues tells the consumer of a queue, such as Kafka, how far the region has come with it. The queue's
// own offsets cannot tell, because they do not roll back when the region is restored.
type Queues struct{ region *Region }

// Queues may be used once the region is loaded.
func (r *Region) Queues() Queues { return Queues{r} }

// QueueProgress is what the region has taken from some ordered sources.
type QueueProgress struct {
	// History identifies the region's data. It stays the same through restarts and failovers, and differs
	// in a new region and after a restore or a salvage.
	History string
	// Restored is the id of the last restore, or 0.
	Restored uint64
	// Empty is true while the region has no boards or scores of its own, so that it can take a restore.
	Empty   bool
	Sources map[string]SourceProgress
}

// SourceProgress sums up the marks that the shards have of one source.
type SourceProgress struct {
	// Lowest and Highest are seqs. Lowest is 0 if a shard has no mark.
	Lowest, Highest uint64
	// Heard is when the last event arrived. It is zero if no shard has a mark.
	Heard time.Time
	// Resume is the offset below which the restored backup had every message, or 0.
	Resume int64
}

// Restored returns the id of the last restore, or 0. It fails while a restore is under way.
func (q Queues) Restored() (uint64, error) {
	catalog, err := q.region.BoardsToWrite()
	if err != nil {
		return 0, err
	}
	return catalog.Restored(), nil
}

// Progress asks every shard's owner about the sources whose names begin with prefix.
func (q Queues) Progress(ctx context.Context, prefix string) (QueueProgress, error) {
	r := q.region
	catalog, err := r.BoardsToWrite()
	if err != nil {
		return QueueProgress{}, err
	}
	progress := QueueProgress{Restored: catalog.Restored(), Sources: map[string]SourceProgress{}}
	history := binary.LittleEndian.AppendUint64(nil, progress.Restored)
	marks := map[string][]*stored.Source{}
	for shard := range r.Shards() {
		reply, err := r.askOwnerPatiently(ctx, &wire.Call{Slot: uint32(shard), Body: &wire.Call_Sources{Sources: prefix}})
		if err != nil {
			return QueueProgress{}, err
		}
		history = binary.LittleEndian.AppendUint64(history, reply.Position.Lineage)
		for _, mark := range reply.Sources {
			name, isResume := strings.CutSuffix(mark.Name, resumeSuffix)
			if isResume {
				progress.Sources[name] = SourceProgress{Resume: int64(mark.Seq)}
			} else {
				marks[name] = append(marks[name], mark)
			}
		}
	}
	progress.History = fmt.Sprintf("%016x", xxh3.Hash(history))
	for name, ofShards := range marks {
		source := sumMarks(ofShards, r.Shards())
		source.Resume = progress.Sources[name].Resume
		progress.Sources[name] = source
	}
	if catalog.AllAdopted() {
		err := r.checkNoScores(ctx)
		if err != nil && problem.From(err).Code != problem.BoardConflict {
			return QueueProgress{}, err
		}
		progress.Empty = err == nil
	}
	return progress, nil
}

func sumMarks(marks []*stored.Source, shards int) SourceProgress {
	var sum SourceProgress
	if len(marks) == shards {
		sum.Lowest = marks[0].Seq
	}
	var heard int64
	for _, mark := range marks {
		sum.Lowest = min(sum.Lowest, mark.Seq)
		sum.Highest = max(sum.Highest, mark.Seq)
		heard = max(heard, mark.Heard)
	}
	sum.Heard = time.Unix(0, heard)
	return sum
}

// serveSources first proves that this node owns the shard, as a deposed owner's marks may be behind.
func (q Queues) serveSources(ctx context.Context, shard int, prefix string) ([]*stored.Source, journal.Position, error) {
	at, err := q.region.node.Confirm(ctx, shard, true)
	if err != nil {
		return nil, at, err
	}
	var sources []*stored.Source
	err = q.region.node.Inspect(shard, func(state *board.State) { sources = state.Sources(prefix, maxQueueSources+1) })
	if len(sources) > maxQueueSources {
		return nil, at, problem.New(problem.LimitReached,
			"shard %d has more than %d sources whose names begin with %q", shard, maxQueueSources, prefix)
	}
	return sources, at, err
}

// SetCompleted gives, by source, the offset below which every message is in the journal or has been
// refused for good. Backups taken through this node record these offsets. The marks alone would be too
// low, since a shard's mark stays behind while the source has no event for that shard. The map must not
// be changed afterwards.
func (q Queues) SetCompleted(offsets map[string]int64) { q.region.queueOffsets.Store(&offsets) }

// resumeSections encodes the completed offsets for a backup.
func (q Queues) resumeSections() (sections [][]byte) {
	offsets := q.region.queueOffsets.Load()
	if offsets == nil {
		return nil
	}
	for source, offset := range *offsets {
		resume := &stored.Source{Name: source + resumeSuffix, Seq: uint64(offset), Heard: resumeHeard}
		sections = append(sections, board.SourceSection(resume))
	}
	return sections
}
