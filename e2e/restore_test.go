package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/backup/backupfile"
	"github.com/rungdb/rung/internal/stored"
)

func TestASuccessfulRestoreLogsNoErrors(t *testing.T) {
	t.Parallel()
	flags := []string{"--shards", "2", "--checkpoint-bytes", "1"}
	from := startNode(t, flags...)
	playSeason(from)
	for i := range 8 {
		from.erase(fmt.Sprint("m", i)) // erasures give the shards work to do as soon as they are restored
	}
	path := filepath.Join(t.TempDir(), "backup")
	from.rung("backup", path)
	file, err := os.Open(path)
	must(t, err)
	defer file.Close()

	// The records are sent one by one, so that the restore can last as long as a large one does.
	cache := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer cache.Close()
	to := startNode(t, append(flags, "--purge-url", cache.URL+"/{board}")...)
	send := func(record *stored.BackupRecord) error {
		data, err := proto.Marshal(record)
		must(t, err)
		return to.client.RestoreRecord(boundedContext(t), 1, data)
	}
	must(t, send(&stored.BackupRecord{Kind: &stored.BackupRecord_Head{Head: &stored.BackupHead{Shards: 2}}}))
	_, err = backupfile.Read(file, func(chunk *stored.BackupChunk) error {
		const checkpoints = "rung_checkpoint_seconds_count"
		before := to.metric(checkpoints)
		must(t, send(&stored.BackupRecord{Kind: &stored.BackupRecord_Chunk{Chunk: chunk}}))
		if chunk.Archived == nil {
			eventually(t, "the slot is checkpointed", func() bool { return to.metric(checkpoints) > before })
		}
		return nil
	})
	must(t, err)
	must(t, send(&stored.BackupRecord{Kind: &stored.BackupRecord_End{End: []byte{0}}}))
	expectSeasonReads(to, seasonReads(from))
	must(t, to.Stop())
	if log := to.Log(); strings.Contains(log, "level=ERROR") || strings.Contains(log, "level=WARN") {
		t.Errorf("the node logged:\n%s", log)
	}
}
