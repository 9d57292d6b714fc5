package backupfile

import (
	"bytes"
	"slices"
	"testing"

	"github.com/rungdb/rung/internal/stored"
)

func smallBackup(t *testing.T) []byte {
	var file bytes.Buffer
	w := NewWriter(&file, &stored.BackupHead{Shards: 2, Region: "eu"})
	w.Write(&stored.BackupChunk{Slot: 1})
	w.Write(&stored.BackupChunk{Slot: 2})
	if err := w.End(); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestABackupIsReadAsItWasWritten(t *testing.T) {
	var slots []uint32
	head, err := Read(bytes.NewReader(smallBackup(t)), func(chunk *stored.BackupChunk) error {
		slots = append(slots, chunk.Slot)
		return nil
	})
	if err != nil || head.Region != "eu" || !slices.Equal(slots, []uint32{1, 2}) {
		t.Errorf("read the head %v and the slots %v, with %v", head, slots, err)
	}
}

func TestEveryCutAndChangedByteIsNoticed(t *testing.T) {
	file := smallBackup(t)
	isRefused := func(data []byte) bool {
		_, err := Read(bytes.NewReader(data), func(*stored.BackupChunk) error { return nil })
		return err != nil
	}
	for at := range file {
		if !isRefused(file[:at]) {
			t.Errorf("the first %d bytes pass for a backup", at)
		}
		changed := slices.Clone(file)
		changed[at] ^= 1
		if !isRefused(changed) {
			t.Errorf("a change of byte %d goes unnoticed", at)
		}
	}
}
