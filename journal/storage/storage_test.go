package storage

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/journal/entry"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// texts is a state that lists its messages.
type texts []string

func (m *texts) Load(section []byte) error   { return m.Replay(section) }
func (m *texts) Replay(message []byte) error { *m = append(*m, string(message)); return nil }

func text(sequence uint64) string { return fmt.Sprintf("message-%03d", sequence) }

// newDisk has ten messages in the first of two slots. Each is a segment, and its time is its sequence.
func newDisk(t *testing.T) (*Disk, Config) {
	cfg := Config{
		FS:            vfs.Default,
		Dir:           t.TempDir() + "/journal",
		Slots:         2,
		MemTableBytes: 1 << 20,
		Logger:        slog.New(slog.DiscardHandler),
	}
	builder, err := Found(cfg, Founding{Node: 1, RegionID: 1, Heads: &entry.Heads{Slots: make([]entry.Head, 2)}})
	must(t, err)
	for sequence := uint64(1); sequence <= 10; sequence++ {
		e := entry.Entry{Kind: entry.Batch, Sequence: sequence, Time: int64(sequence), Payload: []byte(text(sequence))}
		must(t, errors.Join(builder.Append(e), builder.Flush()))
	}
	must(t, builder.Finish())
	disk, err := Open(cfg)
	must(t, err)
	return disk, cfg
}

func addCheckpoint(t *testing.T, disk *Disk, sequence uint64) {
	must(t, disk.Checkpoints.Add(0, &stored.CheckpointHeader{Sequence: sequence}, func(write func([]byte) error) error {
		return write(fmt.Append(nil, "state-", sequence))
	}))
}

// filesWith lists the files beneath a directory that have some text.
func filesWith(t *testing.T, dir, text string) (paths []string) {
	all, err := filepath.Glob(dir + "/*/*")
	must(t, err)
	for _, path := range all {
		if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(text)) {
			paths = append(paths, path)
		}
	}
	return paths
}

func flipBit(t *testing.T, dir, text string) {
	for _, path := range filesWith(t, dir, text) {
		data, err := os.ReadFile(path)
		must(t, err)
		data[bytes.Index(data, []byte(text))] ^= 1
		must(t, os.WriteFile(path, data, 0o600))
	}
}

func TestTrimmingKeepsYoungEventsAndWhatTheOlderCheckpointNeeds(t *testing.T) {
	disk, cfg := newDisk(t)
	defer disk.Close()
	expect := func(what string, keep Retention, first uint64, bySize bool) {
		t.Helper()
		keep.Now = 100
		keep.MaxBytes = cmp.Or(keep.MaxBytes, 1<<20)
		must(t, disk.Trim(keep))
		if extent, _ := disk.Extent(t.Context(), 0); extent.First != first || (extent.TrimmedBySize != 0) != bySize {
			t.Errorf("%s: the log holds %+v, want it to begin at %d", what, extent, first)
		}
	}
	addCheckpoint(t, disk, 8)
	expect("with one checkpoint", Retention{Cutoff: 4}, 1, false)
	if !disk.Checkpoints.Due(0, entry.Head{}, 1<<20, time.Time{}) {
		t.Error("the slot that holds the log back is not due for a checkpoint")
	}
	addCheckpoint(t, disk, 9)
	expect("before the events are copied", Retention{Cutoff: 4, UntilCopied: true}, 1, false)
	expect("by age", Retention{Cutoff: 4}, 4, false)
	if found, _ := disk.Seek(t.Context(), 0, time.Unix(0, 6)); found != 6 {
		t.Errorf("the first message at the time 6 is %d", found)
	}
	expect("by size", Retention{MaxBytes: 1}, 9, true)
	if _, err := disk.Read(t.Context(), 0, entry.Position{Sequence: 7}, 10); !entry.IsDamage(err) ||
		disk.Damage() != nil {
		t.Errorf("reading what was trimmed gives %v, and the disk has the damage %v", err, disk.Damage())
	}

	must(t, disk.Purge(t.Context()))
	for forgotten := (Forgotten{}); forgotten.Messages < 8; time.Sleep(time.Millisecond) {
		var err error
		forgotten, err = disk.Forgotten(t.Context(), 0)
		must(t, err)
	}
	if gone, kept := filesWith(t, cfg.Dir, text(8)), filesWith(t, cfg.Dir, text(9)); len(gone) > 0 || len(kept) == 0 {
		t.Errorf("a trimmed message is in %v, and one that is kept in %v", gone, kept)
	}
}

func TestDamagedCheckpointIsReportedAndPassedOver(t *testing.T) {
	disk, cfg := newDisk(t)
	defer disk.Close()
	addCheckpoint(t, disk, 3)
	addCheckpoint(t, disk, 7)
	interrupted := func(func([]byte) error) error { return context.Canceled }
	if disk.Checkpoints.Add(0, &stored.CheckpointHeader{Sequence: 9}, interrupted) == nil {
		t.Error("an interrupted checkpoint succeeds")
	}
	flipBit(t, cfg.Dir, "state-7")
	state, at, err := LoadCheckpoint(t.Context(), disk, 0, func() *texts { return new(texts) }, Choice{})
	must(t, err)
	if at.Sequence != 3 || !slices.Equal(*state, texts{"state-3"}) || disk.Checkpoints.Damaged() != 1 {
		t.Errorf("%v is loaded at %v, and %d checkpoints are reported", *state, at, disk.Checkpoints.Damaged())
	}
}

func TestDamageToTheLogIsFound(t *testing.T) {
	t.Run("in a table", func(t *testing.T) {
		disk, cfg := newDisk(t)
		must(t, disk.Close())
		flipBit(t, cfg.Dir, text(5))
		disk, err := Open(cfg)
		if err == nil {
			defer disk.Close()
			_, err = disk.Read(t.Context(), 0, entry.Position{}, 10)
		}
		if !entry.IsDamage(err) {
			t.Errorf("got %v", err)
		}
	})
	t.Run("at the end of the write-ahead log", func(t *testing.T) {
		disk, cfg := newDisk(t)
		last := &raftpb.Entry{Index: new(uint64(12)), Term: new(uint64(1)), Data: []byte("the last")}
		must(t, errors.Join(disk.Log.Save(&Write{Term: 1, Entries: []*raftpb.Entry{last}}), disk.Close()))
		flipBit(t, cfg.Dir, "the last")
		for range 2 {
			if _, err := Open(cfg); !entry.IsDamage(err) {
				t.Errorf("got %v", err)
			}
		}
	})
}
