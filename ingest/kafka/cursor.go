package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// cursor is a session's place in a partition that is assigned to it.
type cursor struct {
	topic string
	// log is the partition as it was when it was assigned.
	log partitionLog
	// next is the commit for what has been dealt with. It is dirty until the group has it.
	next  commit
	dirty bool
	// source is the name of next's generation.
	source string
	// witness is a record of the log, by which a topic without an id is recognized. It may be nil.
	witness *anchor
	// stopped is why franz-go fetches the partition no more, or nil.
	stopped error
}

func newCursor(topic string, log partitionLog, at commit) *cursor {
	source := sourceName(topic, at.note.Generation, log.partition)
	return &cursor{topic: topic, log: log, next: at, dirty: true, source: source}
}

// sourceOf must be given every record, in order. It begins a new generation where one is due.
func (c *cursor) sourceOf(r *kgo.Record) string {
	note := &c.next.note
	if note.Generation == "" || note.TruncatedAt != nil && r.Offset >= *note.TruncatedAt {
		*note = commitNote{History: note.History, Generation: anchoredAt(c.log.topicID, r)}
		c.source = sourceName(c.topic, note.Generation, c.log.partition)
	}
	if c.witness == nil {
		c.witness = new(anchorOf(r))
	}
	return c.source
}

// marked notes that an event of a record moved a shard's mark of a source.
func (c *cursor) marked(source string, r *kgo.Record, now time.Time) {
	if source == c.source {
		c.next.note.Marked = max(c.next.note.Marked, r.Offset)
		c.next.note.MarkedAt = now
	}
}

// pass notes that every message up to and including r has been dealt with.
func (c *cursor) pass(r *kgo.Record) {
	c.next.offset = r.Offset + 1
	c.next.leaderEpoch = r.LeaderEpoch
	c.dirty = true
}

// replaced reports whether a topic without an id has been re-created since the partition was assigned.
func (c *cursor) replaced(ctx context.Context, reader logReader, now partitionLog) (bool, error) {
	if now.start < c.log.start || now.end < c.next.offset {
		return true, nil
	}
	c.log.start = now.start
	if c.witness == nil {
		return false, nil
	}
	return c.witness.replaced(ctx, reader, now)
}
