package kafka

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rungdb/rung/backup/queues"
)

// fakeLog has a record at every offset. Logs with different texts have different records.
type fakeLog struct {
	text    string
	written time.Time
	// epochEndsAt is the answer about any leader epoch.
	epochEndsAt int64
}

func (f fakeLog) record(offset int64) *kgo.Record {
	return &kgo.Record{Offset: offset, Value: fmt.Append(nil, f.text, offset), Timestamp: f.written}
}

func (f fakeLog) recordFrom(_ context.Context, log partitionLog, offset int64) (*kgo.Record, error) {
	if offset >= log.end {
		return nil, nil
	}
	return f.record(offset), nil
}

func (f fakeLog) epochEnd(context.Context, int32, int32) (int64, error) { return f.epochEndsAt, nil }

func TestWhereAPartitionResumes(t *testing.T) {
	now := time.Date(2027, time.March, 1, 0, 0, 0, 0, time.UTC)
	heard := now.Add(-time.Hour)
	original := fakeLog{text: "original", written: heard.Add(-time.Hour), epochEndsAt: 100}
	recreated := fakeLog{text: "recreated", written: heard.Add(time.Minute)}
	id := topicID{1}
	byID := wholeTopic(id)
	zeros := wholeTopic(topicID{})
	byAnchor := anchoredAt(topicID{}, original.record(0))
	// The shard that is furthest behind has part of message 20, and the furthest ahead has message 60.
	marks := queues.SourceProgress{Lowest: 20<<14 | 3, Highest: 60 << 14, Heard: heard}
	withoutID := func(r *resumer, g generation) {
		r.log.topicID = topicID{}
		r.sources = generations{g: marks}
		r.committed.note.Generation = g
	}
	restore := func(r *resumer) { r.progress = queues.Progress{History: "restored", Restored: 7} }

	for _, c := range []struct {
		name        string
		change      func(r *resumer)
		generation  generation
		offset      int64
		truncatedAt int64
	}{
		{"a restart", func(*resumer) {}, byID, 70, 0},
		{"a restart after the marks have expired", func(r *resumer) {
			r.sources = nil
			r.now = now.AddDate(0, 2, 0)
		}, byID, 70, 0},
		{"a restore", restore, byID, 20, 0},
		{"a restore of a backup with offsets", func(r *resumer) {
			restore(r)
			r.sources[byID] = queues.SourceProgress{Highest: marks.Highest, Heard: heard, Resume: 55}
		}, byID, 55, 0},
		{"a restore in which a shard has no mark", func(r *resumer) {
			restore(r)
			r.sources[byID] = queues.SourceProgress{Highest: marks.Highest, Heard: heard}
		}, byID, 0, 0},
		{"a restore while a dead letter was still owed", func(r *resumer) {
			restore(r)
			r.committed.offset = 15
		}, byID, 15, 0},
		{"a salvage", func(r *resumer) { r.progress.History = "salvaged" }, byID, 20, 0},
		{"a disk snapshot", func(r *resumer) { r.committed.note.Marked = 65 }, byID, 20, 0},
		{"expired offsets", func(r *resumer) { r.committed = nil }, byID, 20, 0},
		{"an upgrade", func(r *resumer) { r.committed.note = commitNote{} }, byID, 70, 0},
		{"an upgrade by a restore", func(r *resumer) {
			restore(r)
			r.committed.note = commitNote{}
		}, byID, 20, 0},
		{"an upgrade from fetches without ids", func(r *resumer) {
			r.sources = generations{zeros: marks}
			r.committed.note = commitNote{}
		}, zeros, 70, 0},
		{"an upgrade without ids or offsets", func(r *resumer) {
			withoutID(r, zeros)
			r.committed = nil
		}, zeros, 20, 0},
		{"an upgrade without ids to a re-created topic", func(r *resumer) {
			withoutID(r, zeros)
			r.committed = nil
			r.reader = recreated
		}, "", 0, 0},
		{"a late commit for the topic before", func(r *resumer) {
			r.log.topicID = topicID{2}
		}, wholeTopic(topicID{2}), 0, 0},
		{"a late commit without ids", func(r *resumer) {
			withoutID(r, byAnchor)
			r.reader = recreated
		}, "", 0, 0},
		{"an anchor that retention has deleted", func(r *resumer) {
			withoutID(r, byAnchor)
			r.log.start = 10
		}, byAnchor, 70, 0},
		{"a truncated log", func(r *resumer) { r.log.end = 50 }, byID, 50, 50},
		{"a truncated log that has grown again", func(r *resumer) {
			r.reader = fakeLog{epochEndsAt: 40}
		}, byID, 40, 40},
		{"a log truncated between the commit and the marks", func(r *resumer) {
			r.committed.offset = 30
			r.log.end = 50
		}, byID, 30, 50},
		{"a partition without a leader", func(r *resumer) { r.reader = offlineLog{} }, byID, 70, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			note := commitNote{History: "first", Generation: byID, Marked: 60, MarkedAt: heard}
			r := &resumer{
				reader: original, log: partitionLog{topicID: id, end: 100}, now: now,
				committed: &commit{offset: 70, note: note},
				progress:  queues.Progress{History: "first"}, sources: generations{byID: marks},
			}
			c.change(r)
			at, err := r.position(t.Context())
			var truncatedAt int64
			if at.note.TruncatedAt != nil {
				truncatedAt = *at.note.TruncatedAt
			}
			if err != nil || at.note.Generation != c.generation || at.offset != c.offset ||
				truncatedAt != c.truncatedAt {
				t.Errorf("got generation %q, offset %d, truncated at %d, %v; want %q, %d, %d",
					at.note.Generation, at.offset, truncatedAt, err, c.generation, c.offset, c.truncatedAt)
			}
			if source, found := r.sources[c.generation]; found && at.note.Marked < offsetOf(source.Highest) {
				t.Errorf("the note says that the marks end at message %d", at.note.Marked)
			}
			if at.note.History != r.progress.History {
				t.Errorf("the note is for history %q", at.note.History)
			}
		})
	}
}

func TestOffsetsAfterATruncationAreAnotherSource(t *testing.T) {
	id := topicID{0xab}
	log := fakeLog{}
	at := commit{offset: 4, note: commitNote{Generation: wholeTopic(id), TruncatedAt: new(int64(5))}}
	c := newCursor("scores", partitionLog{topicID: id, partition: 3}, at)
	// Shards hold this name since the first release.
	const before = "kafka:scores:ab000000000000000000000000000000:3"
	if source := c.sourceOf(log.record(4)); source != before {
		t.Errorf("below the truncation the source is %s", source)
	}
	after := c.sourceOf(log.record(5))
	if later := c.sourceOf(log.record(6)); after == before || later != after {
		t.Errorf("from the truncation on the sources are %s and %s", after, later)
	}
}
