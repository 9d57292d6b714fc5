package kafka

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rungdb/rung/backup/queues"
	"github.com/rungdb/rung/board/shard"
)

// markCertainFor is how long a shard surely keeps a mark, with a day's allowance for clocks.
const markCertainFor = shard.SourceLifetime - 24*time.Hour

// commitNote is the metadata of a committed offset. It says of which state of the region the offset is true.
type commitNote struct {
	// History is queues.Progress.History.
	History string `json:"rungHistory"`
	// Generation is empty until a record has given it a name.
	Generation generation `json:"generation,omitzero"`
	// TruncatedAt is where Generation ends, if it does. The next record from there on anchors another.
	TruncatedAt *int64 `json:"truncatedAt,omitzero"`
	// Marked is the offset of the last message that moved a shard's mark, and MarkedAt is when it did.
	// They reveal a data directory that was put back from a disk snapshot, whose History is unchanged.
	Marked   int64     `json:"marked,omitzero"`
	MarkedAt time.Time `json:"markedAt,omitzero"`
}

// logReader is what choosing a position needs to ask of the brokers.
type logReader interface {
	recordFrom(ctx context.Context, log partitionLog, offset int64) (*kgo.Record, error)
	epochEnd(ctx context.Context, partition, leaderEpoch int32) (int64, error)
}

// offlineLog stands for a partition without a leader. It contradicts nothing.
type offlineLog struct{}

func (offlineLog) recordFrom(context.Context, partitionLog, int64) (*kgo.Record, error) {
	return nil, nil
}

func (offlineLog) epochEnd(context.Context, int32, int32) (int64, error) { return -1, nil }

// resumer chooses where to go on reading one partition.
//
// The group's offset is used as long as the region still has everything below it. Otherwise the shards'
// marks decide. Reading from too early is safe, since each shard drops what its mark covers.
type resumer struct {
	reader logReader
	log    partitionLog
	// committed is nil if the group has no offset for the partition.
	committed *commit
	progress  queues.Progress
	// sources are the partition's, from progress.
	sources generations
	now     time.Time
}

type generations map[generation]queues.SourceProgress

func partitionSources(progress queues.Progress, topic string, partition int32) generations {
	sources := generations{}
	for name, source := range progress.Sources {
		if g, ok := generationOf(name, topic, partition); ok {
			sources[g] = source
		}
	}
	return sources
}

// position returns the offset to read next, with the note to commit for it. The offset is below the
// log's start if Kafka has deleted messages that the region may lack.
func (r *resumer) position(ctx context.Context) (commit, error) {
	trusted, err := r.trustsCommit(ctx)
	if err != nil {
		return commit{}, err
	}
	if trusted {
		return r.allowForTruncation(ctx, *r.committed)
	}
	g, err := r.latestGeneration(ctx)
	if err != nil {
		return commit{}, err
	}
	at := commit{offset: r.log.start, leaderEpoch: -1, note: commitNote{History: r.progress.History, Generation: g}}
	if g == "" && r.log.topicID != (topicID{}) {
		at.note.Generation = wholeTopic(r.log.topicID)
	}
	if source := r.sources[g]; !source.Heard.IsZero() {
		// Messages that are read again move no mark, and the note must still reveal an older disk snapshot.
		at.note.Marked = offsetOf(source.Highest)
		at.note.MarkedAt = source.Heard
	}
	replaced := g == "" && len(r.sources) > 0
	switch {
	case r.committed != nil && r.committed.note.History == "" && r.progress.Restored == 0 && !replaced:
		// An operator or an earlier release set the offset, and nothing says that the region went back.
		at.offset = min(r.committed.offset, r.log.end)
		at.leaderEpoch = r.committed.leaderEpoch
	case g != "":
		at.offset = r.offsetByMarks(g)
	}
	return r.allowForTruncation(ctx, at)
}

// trustsCommit reports whether the offset was committed for this log, and for data that the region still has.
func (r *resumer) trustsCommit(ctx context.Context) (bool, error) {
	if r.committed == nil || r.committed.note.History != r.progress.History {
		return false, nil
	}
	note := r.committed.note
	if r.now.Sub(note.MarkedAt) < markCertainFor {
		source := r.sources[note.Generation]
		if source.Heard.IsZero() || offsetOf(source.Highest) < note.Marked {
			return false, nil
		}
	}
	if note.Generation == "" {
		return r.committed.offset <= r.log.end, nil
	}
	return r.isOfThisLog(ctx, note.Generation)
}

// latestGeneration returns the one that the region last took from the present log, or "" if there is none.
func (r *resumer) latestGeneration(ctx context.Context) (generation, error) {
	newestFirst := func(a, b generation) int { return r.sources[b].Heard.Compare(r.sources[a].Heard) }
	for _, g := range slices.SortedFunc(maps.Keys(r.sources), newestFirst) {
		if ok, err := r.isOfThisLog(ctx, g); ok || err != nil {
			return g, err
		}
	}
	return "", nil
}

func (r *resumer) isOfThisLog(ctx context.Context, g generation) (bool, error) {
	if g.hasTopicID() && r.log.topicID != (topicID{}) && !g.isOf(r.log.topicID) {
		return false, nil
	}
	if a, ok := g.anchor(); ok {
		replaced, err := a.replaced(ctx, r.reader, r.log)
		return !replaced, err
	}
	source := r.sources[g]
	if g.hasTopicID() || source.Heard.IsZero() {
		return true, nil
	}
	// An earlier release left neither an id nor an anchor. Kafka deletes a group's offsets with their
	// topic, so an offset that is still in range speaks for the same log. Failing that, a log is new if
	// its first record is younger than the last one that Rung took, although its offset is not higher.
	highest := offsetOf(source.Highest)
	if highest < r.log.start || r.committed != nil && highest < r.log.end {
		return true, nil
	}
	if highest >= r.log.end && r.committed == nil {
		return false, nil
	}
	first, err := r.reader.recordFrom(ctx, r.log, r.log.start)
	return first != nil && !first.Timestamp.After(source.Heard), err
}

// offsetByMarks goes by the shard that is furthest behind, as a backup copies each at another moment.
// It returns the message that holds that mark, because only a part of its array may have been taken.
func (r *resumer) offsetByMarks(g generation) int64 {
	source := r.sources[g]
	offset := offsetOf(source.Lowest)
	if r.committed != nil {
		// A mark can pass an event that was refused before it reached a shard. The commit waits for its letter.
		offset = min(offset, r.committed.offset)
	}
	first, _ := g.anchor()
	return max(offset, source.Resume, first.offset)
}

// allowForTruncation ends the generation where the brokers have lost messages that Rung has read, as
// after an unclean leader election. Kafka gives their offsets to new messages.
func (r *resumer) allowForTruncation(ctx context.Context, at commit) (commit, error) {
	read := at.offset
	if source := r.sources[at.note.Generation]; !source.Heard.IsZero() {
		read = max(read, offsetOf(source.Highest)+1)
	}
	intact := min(read, r.log.end)
	if at.note.TruncatedAt != nil {
		intact = min(intact, *at.note.TruncatedAt)
	}
	if at.leaderEpoch >= 0 {
		end, err := r.reader.epochEnd(ctx, r.log.partition, at.leaderEpoch)
		if err != nil {
			return commit{}, err
		}
		if end >= 0 && end < at.offset {
			intact = min(intact, end)
		}
	}
	if intact < read {
		at.offset = min(at.offset, intact)
		at.leaderEpoch = -1
		at.note.TruncatedAt = &intact
	}
	return at, nil
}
