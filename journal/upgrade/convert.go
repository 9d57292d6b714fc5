// Package upgrade converts a data directory of format 1, which kept each slot in two NATS JetStream streams.
//
// It reads JetStream's files itself and never changes them, so a conversion that is interrupted simply starts again.
// Every message and the last two checkpoints keep their bytes, lineage and sequence. Refs and other regions' cursors
// therefore stay valid. In a cluster one node converts from all nodes' files, and the others then get the result from
// it like any new node.
package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/journal/entry"
	"github.com/rungdb/rung/journal/storage"
)

// Format is the one that this package converts.
const Format = 1

// Config describes a conversion.
type Config struct {
	// Sources are the directories of the region's journal nodes.
	Sources []Files
	Target  storage.Config
	// Founding needs no heads.
	Founding storage.Founding
	Space    *storage.Space
}

// CheckRoom fails unless the disk can take a converted journal beside the old files.
func CheckRoom(ctx context.Context, files Files, space *storage.Space) error {
	n, err := listNode(ctx, files)
	if err != nil {
		return err
	}
	return checkRoom(n.bytes, space)
}

func checkRoom(oldBytes int64, space *storage.Space) error {
	if err := space.CheckAmple(oldBytes + oldBytes/8); err != nil {
		return fmt.Errorf(
			"converting the data directory to format 2 needs room for a second copy, and nothing has been changed: %w",
			err)
	}
	return nil
}

// conversion is one run of Convert.
type conversion struct {
	cfg     Config
	nodes   []*node
	slots   []*oldSlot
	builder *storage.Builder
	// digests has, by slot, a hash of the checkpoints and messages as they were read from the old files.
	digests []*xxh3.Hasher
}

// Convert builds a journal from old directories, reads it back, and only then puts it in its place.
func Convert(ctx context.Context, cfg Config) (err error) {
	logger := cfg.Target.Logger
	logger.Info("converting the data from format 1", "directories", len(cfg.Sources))
	c := &conversion{cfg: cfg}
	if err := c.survey(ctx); err != nil {
		return err
	}
	founding := cfg.Founding
	founding.Heads = new(entry.Heads)
	for _, slot := range c.slots {
		at := entry.Position{Lineage: slot.lineage, Sequence: slot.first - 1}
		founding.Heads.Slots = append(founding.Heads.Slots, entry.Head{Position: at})
		for _, checkpoint := range slot.checkpoints {
			founding.TrimmedBySize = max(founding.TrimmedBySize, checkpoint.commit.TrimmedBySize)
		}
	}
	if c.builder, err = storage.Found(cfg.Target, founding); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{c.copyCheckpoints, c.copyMessages, c.verify} {
		if err := step(ctx); err != nil {
			return errors.Join(fmt.Errorf("convert the data from format 1: %w", err), c.builder.Abandon())
		}
	}
	logger.Info("the data has been converted and verified", "bytes", c.builder.Disk.Bytes())
	return c.builder.Finish()
}

func (c *conversion) survey(ctx context.Context) error {
	var bytes int64
	for _, files := range c.cfg.Sources {
		n, err := listNode(ctx, files)
		if err != nil {
			return err
		}
		c.nodes = append(c.nodes, n)
		bytes += n.bytes
	}
	// A cluster had three copies of each stream.
	if err := checkRoom(bytes/int64(min(len(c.nodes), 3)), c.cfg.Space); err != nil {
		return err
	}
	slots := c.cfg.Target.Slots
	for number := range slots {
		slot, err := surveySlot(ctx, c.nodes, entry.SlotName(number, slots))
		if err != nil {
			return err
		}
		c.slots = append(c.slots, slot)
		c.digests = append(c.digests, xxh3.New())
	}
	if err := readTails(ctx, c.nodes, c.slots); err != nil {
		return err
	}
	reached, err := readMarks(ctx, c.nodes, slots)
	for number := 0; number < slots && err == nil; number++ {
		err = c.slots[number].checkWhole(reached[number])
	}
	return err
}

func addTo(digest *xxh3.Hasher, data []byte) {
	_, _ = digest.Write(le.AppendUint64(nil, uint64(len(data)))) // A hash never fails.
	_, _ = digest.Write(data)
}

func (c *conversion) copyCheckpoints(ctx context.Context) error {
	for number, slot := range c.slots {
		for _, checkpoint := range slot.checkpoints {
			commit := checkpoint.commit
			header := &stored.CheckpointHeader{Lineage: commit.Lineage, Sequence: commit.Sequence, Time: commit.Time}
			var bytes uint64
			err := c.builder.Disk.Checkpoints.Add(number, header, func(write func([]byte) error) error {
				return slot.sections(ctx, c.nodes, checkpoint)(func(section []byte) error {
					addTo(c.digests[number], section)
					bytes += uint64(len(section))
					return cmp.Or(c.cfg.Space.CheckAmple(0), write(section))
				})
			})
			if err == nil && bytes != commit.Bytes {
				err = slot.damaged("a checkpoint has %d of its %d bytes", bytes, commit.Bytes)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// copyMessages merges the slots by time, as the new log is trimmed and searched by that.
func (c *conversion) copyMessages(ctx context.Context) error {
	sources := make([]*messages, len(c.slots))
	ahead := make([]frame, len(c.slots))
	for number, slot := range c.slots {
		sources[number] = slot.openMessages(ctx, c.nodes)
		ahead[number] = sources[number].next()
	}
	for number := earliest(ahead); number >= 0; number = earliest(ahead) {
		f := ahead[number]
		ahead[number] = sources[number].next()
		addTo(c.digests[number], f.payload)
		e := entry.Entry{Kind: entry.Batch, Slot: number, Sequence: f.Sequence, Time: f.time, Payload: f.payload}
		if err := cmp.Or(sources[number].frames.err(), c.cfg.Space.CheckAmple(0), c.builder.Append(e)); err != nil {
			return err
		}
	}
	return c.builder.Flush()
}

// earliest returns -1 if all frames are zero.
func earliest(frames []frame) int {
	best := -1
	for i := range frames {
		if frames[i].Sequence != 0 && (best < 0 || frames[i].time < frames[best].time) {
			best = i
		}
	}
	return best
}

// verify reads every checkpoint and message back, as a node will.
func (c *conversion) verify(ctx context.Context) error {
	disk := c.builder.Disk
	for number, slot := range c.slots {
		digest := xxh3.New()
		for _, checkpoint := range slices.Backward(disk.Checkpoints.List(number)) {
			err := disk.Checkpoints.Read(number, checkpoint.Number, func(section []byte) error {
				addTo(digest, section)
				return ctx.Err()
			})
			if err != nil {
				return err
			}
		}
		for at := (entry.Position{Lineage: slot.lineage, Sequence: slot.first - 1}); at.Sequence < slot.end(); {
			payloads, err := disk.Read(ctx, number, at, slot.end())
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			for _, payload := range payloads {
				addTo(digest, payload)
				at.Sequence++
			}
		}
		if digest.Sum128() != c.digests[number].Sum128() {
			return fmt.Errorf("%s reads back differently from how it was written", slot.name)
		}
	}
	return nil
}
