package journal

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/journal/entry"
	"github.com/rungdb/rung/journal/storage"
)

// State is a slot's whole state.
type State interface {
	Machine
	Save(write func(section []byte) error) error
}

// salvage makes the directory that of a sound region of one node.
func (l *localCopy) salvage(ctx context.Context) error {
	damage := l.findDamage(ctx)
	switch {
	case damage == nil && l.dir.current().Mode == singleNode:
		return nil
	case damage == nil:
		// The cluster's other nodes must not take this log for theirs.
		return l.makeSoleVoter(l.newFounding().RegionID)
	case !IsDamage(damage):
		return damage
	}
	l.cfg.Logger.Warn("salvaging: whatever followed the damage is lost, and so is the journal's audit trail", "damage",
		damage)
	if err := l.rebuild(ctx); err != nil {
		return err
	}
	return l.dir.markCreated(*l.cfg)
}

func (l *localCopy) findDamage(ctx context.Context) error {
	disk, err := storage.Open(l.storageConfig())
	if err != nil {
		return err
	}
	defer disk.Close()
	damage := errors.Join(disk.Scan(ctx, func() {})...)
	for slot, head := range disk.Log.Applied().Slots {
		extent, err := disk.Extent(ctx, slot)
		head.Sequence = extent.First - 1
		if err == nil && !disk.Checkpoints.Cover(slot, head) {
			damage = cmp.Or(damage, entry.Damaged("the journal", "slot %d has no checkpoint left", slot))
		}
	}
	return damage
}

// rebuild replaces the journal by one that begins with each slot's state before the damage. Every slot gets a new
// lineage, as any of them may have lost messages whose sequences are known elsewhere.
func (l *localCopy) rebuild(ctx context.Context) error {
	cfg := l.storageConfig()
	if err := cfg.FS.MkdirAll(filepath.Join(cfg.Dir, storage.CheckpointDir), 0o700); err != nil {
		return err
	}
	checkpoints, err := storage.OpenCheckpoints(cfg)
	if err != nil {
		return err
	}
	old, err := storage.OpenDamaged(cfg)
	if err == nil {
		defer old.Close()
		old.Log.ApplyRest()
	} else {
		l.cfg.Logger.Warn("the log cannot be opened at all; only its checkpoints are salvaged", "err", err)
	}
	founding := l.newFounding()
	founding.Heads = entry.NewHeads(cfg.Slots, l.cfg.Env.Rand)
	for slot := range founding.Heads.Slots {
		founding.Heads.Slots[slot].Sequence = 1 // At 0, an empty state would do instead of the checkpoint.
	}
	builder, err := storage.Found(cfg, founding)
	if err != nil {
		return err
	}
	for slot, head := range founding.Heads.Slots {
		state := l.salvageSlot(ctx, checkpoints, old, slot)
		header := &stored.CheckpointHeader{Lineage: head.Lineage, Sequence: head.Sequence}
		if err := cmp.Or(ctx.Err(), builder.Disk.Checkpoints.Add(slot, header, state.Save)); err != nil {
			return errors.Join(err, builder.Abandon())
		}
	}
	return builder.Finish()
}

// salvageSlot takes nil for a log that cannot be opened.
func (l *localCopy) salvageSlot(
	ctx context.Context, checkpoints *storage.Checkpoints, log *storage.Disk, slot int,
) State {
	slots := l.cfg.Shards + 1
	state := l.cfg.Salvage(slot, slots)
	var at Position
	for _, checkpoint := range checkpoints.List(slot) {
		if checkpoints.Read(slot, checkpoint.Number, state.Load) == nil {
			at = Position{Lineage: checkpoint.Header.Lineage, Sequence: checkpoint.Header.Sequence}
			break
		}
		state = l.cfg.Salvage(slot, slots)
	}
	if log != nil {
		extent, _ := log.Extent(ctx, slot) // An error shows as no messages.
		at.Lineage = cmp.Or(at.Lineage, extent.Lineage)
		read := func(after Position) ([][]byte, error) { return log.Read(ctx, slot, after, extent.Last) }
		// An error is where the salvage ends.
		at, _ = readThrough(
			at, extent.Last, read, func(_ uint64, message []byte) error { return state.Replay(message) })
	}
	l.cfg.Logger.Info("salvaged", "log", entry.SlotName(slot, slots), "keptThroughMessage", at.Sequence)
	return state
}
