package storage

import (
	"context"
	"slices"
	"time"

	"github.com/rungdb/rung/journal/entry"
)

// Source is a copy of the journal: a Disk, or one on another node. Disk describes the methods.
type Source interface {
	Extent(ctx context.Context, slot int) (Extent, error)
	Seek(ctx context.Context, slot int, at time.Time) (uint64, error)
	Read(ctx context.Context, slot int, after entry.Position, through uint64) ([][]byte, error)
	ListCheckpoints(ctx context.Context, slot int) ([]Checkpoint, error)
	ReadCheckpoint(ctx context.Context, slot int, number uint64, take func(section []byte) error) error
	Forgotten(ctx context.Context, slot int) (Forgotten, error)
}

// Machine is state that a slot's journal rebuilds.
type Machine interface {
	// Load takes the next section of a checkpoint.
	Load(section []byte) error
	// Replay applies the next message.
	Replay(message []byte) error
}

// Choice says which checkpoint LoadCheckpoint is to prefer.
type Choice struct {
	// Oldest has it take the oldest that is not beyond the sequence NotBeyond. Otherwise it takes the newest.
	Oldest    bool
	NotBeyond uint64
}

// LoadCheckpoint returns a machine from which a source's log goes on, and its position. It passes over checkpoints that
// are damaged, down to an empty machine if the log reaches back that far.
func LoadCheckpoint[M Machine](
	ctx context.Context, source Source, slot int, fresh func() M, choice Choice,
) (none M, at entry.Position, _ error) {
	checkpoints, err := source.ListCheckpoints(ctx, slot)
	if err != nil {
		return none, at, err
	}
	extent, err := source.Extent(ctx, slot)
	if err != nil {
		return none, at, err
	}
	if choice.Oldest {
		slices.Reverse(checkpoints)
	}
	for _, checkpoint := range checkpoints {
		at = entry.Position{Lineage: checkpoint.Header.Lineage, Sequence: checkpoint.Header.Sequence}
		if at.Lineage != extent.Lineage || at.Sequence+1 < extent.First ||
			choice.Oldest && at.Sequence > choice.NotBeyond {
			continue
		}
		m := fresh()
		err := source.ReadCheckpoint(ctx, slot, checkpoint.Number, m.Load)
		if !entry.IsDamage(err) {
			return m, at, err
		}
	}
	if extent.First > 1 {
		return none, at, entry.Damaged(theJournal,
			"slot %d has no sound checkpoint left, and its messages begin at %d", slot, extent.First)
	}
	return fresh(), entry.Position{Lineage: extent.Lineage}, nil
}

// Fetch copies a slot's checkpoints from another node.
func (c *Checkpoints) Fetch(ctx context.Context, from Source, slot int) error {
	theirs, err := from.ListCheckpoints(ctx, slot)
	if err != nil {
		return err
	}
	for _, checkpoint := range slices.Backward(theirs) {
		err := c.Add(slot, checkpoint.Header, func(write func([]byte) error) error {
			return from.ReadCheckpoint(ctx, slot, checkpoint.Number, write)
		})
		// One that has been replaced or is damaged does no harm if the other will do.
		if err != nil && checkpoint.Number == theirs[0].Number {
			return err
		}
	}
	return nil
}
