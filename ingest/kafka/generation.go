package kafka

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/zeebo/xxh3"
)

// generation names a run of a partition's log in which no offset is used twice. Each generation is a
// source of its own, so that a message at a reused offset is not taken for a duplicate. The text is
// stored in the shards, and has two forms:
//
//   - "ID" is the topic's id in hexadecimal. Earlier releases wrote zeros if their fetches had no id.
//   - "ID@OFFSET-HASH" also names the generation's first record, its anchor. It is used after a
//     truncation, and on brokers that give topics no id.
//
// Both depend only on the log, so every node arrives at the same name.
type generation string

// anchor identifies a record. If another is at its offset, or the log ends before it, the log was replaced.
type anchor struct {
	offset int64
	hash   uint64
}

func sourcePrefix(topic string) string { return fmt.Sprintf("kafka:%.200s:", topic) }

func sourceName(topic string, g generation, partition int32) string {
	return fmt.Sprintf("%s%s:%d", sourcePrefix(topic), g, partition)
}

// generationOf undoes sourceName. It reports false for a source of another partition.
func generationOf(source, topic string, partition int32) (generation, bool) {
	text, ok := strings.CutSuffix(strings.TrimPrefix(source, sourcePrefix(topic)), fmt.Sprint(":", partition))
	return generation(text), ok
}

func wholeTopic(id topicID) generation { return generation(hex.EncodeToString(id[:])) }

func anchoredAt(id topicID, first *kgo.Record) generation {
	a := anchorOf(first)
	return generation(fmt.Sprintf("%s@%d-%x", wholeTopic(id), a.offset, a.hash))
}

func anchorOf(r *kgo.Record) anchor {
	hash := xxh3.New()
	_, _ = hash.Write(binary.AppendVarint(nil, r.Timestamp.UnixMilli())) // a hash never fails
	_, _ = hash.Write(r.Key)
	_, _ = hash.Write(r.Value)
	return anchor{offset: r.Offset, hash: hash.Sum64()}
}

func (g generation) hasTopicID() bool { return g != "" && !g.isOf(topicID{}) }

func (g generation) isOf(id topicID) bool {
	return strings.HasPrefix(string(g), string(wholeTopic(id)))
}

func (g generation) anchor() (a anchor, ok bool) {
	_, text, _ := strings.Cut(string(g), "@")
	_, err := fmt.Sscanf(text, "%d-%x", &a.offset, &a.hash)
	return a, err == nil
}

// replaced reports whether the log contradicts the anchor. An anchor that retention or compaction has
// removed contradicts nothing.
func (a anchor) replaced(ctx context.Context, reader logReader, log partitionLog) (bool, error) {
	if a.offset < log.start {
		return false, nil
	}
	if a.offset >= log.end {
		return true, nil
	}
	record, err := reader.recordFrom(ctx, log, a.offset)
	if err != nil || record == nil {
		return false, err
	}
	return record.Offset == a.offset && anchorOf(record) != a, nil
}
