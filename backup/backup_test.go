package backup_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/rungdb/rung/backup/backupfile"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/internal/nodetest"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/service"
)

func start(t *testing.T) *nodetest.Node { return nodetest.Start(t, nodetest.Options{Shards: 1}) }

func startWithSQLite(t *testing.T, keepFinal time.Duration) *nodetest.Node {
	return nodetest.Start(t, nodetest.Options{Shards: 1, KeepFinal: max(keepFinal, time.Nanosecond)})
}

var (
	head = &stored.BackupRecord{Kind: &stored.BackupRecord_Head{Head: &stored.BackupHead{Shards: 1}}}
	end  = &stored.BackupRecord{Kind: &stored.BackupRecord_End{}}
)

func send(t *testing.T, to *nodetest.Node, id uint64, record *stored.BackupRecord) error {
	_, err := to.Operations.Restorer.Restore(t.Context(), id, stored.Marshal(record))
	return err
}

func restoreAllButTheEnd(t *testing.T, to *nodetest.Node, id uint64, file []byte) {
	nodetest.Must(t, send(t, to, id, head))
	_, err := backupfile.Read(bytes.NewReader(file), func(chunk *stored.BackupChunk) error {
		return send(t, to, id, &stored.BackupRecord{Kind: &stored.BackupRecord_Chunk{Chunk: chunk}})
	})
	nodetest.Must(t, err)
}

func restore(t *testing.T, to *nodetest.Node, file []byte) error {
	restoreAllButTheEnd(t, to, 1, file)
	return send(t, to, 1, end)
}

// slowFile takes a backup, and lets things happen when some text first goes by.
type slowFile struct {
	bytes.Buffer
	after     string
	meanwhile func()
}

func (f *slowFile) Write(data []byte) (int, error) {
	if f.meanwhile != nil && bytes.Contains(data, []byte(f.after)) {
		f.meanwhile()
		f.meanwhile = nil
	}
	return f.Buffer.Write(data)
}

// backUp lets things happen when some text has been copied. The shard is copied before the catalog.
func backUp(t *testing.T, from *nodetest.Node, after string, meanwhile func()) []byte {
	file := &slowFile{after: after, meanwhile: meanwhile}
	nodetest.Must(t, from.Operations.Backups.Backup(t.Context(), file))
	if file.meanwhile != nil {
		t.Fatalf("%q never went by", after)
	}
	return file.Bytes()
}

func TestAnInterruptedRestoreServesNothingAndCanBeRunAgain(t *testing.T) {
	from := start(t)
	to := start(t)
	from.Submit(nodetest.Set("b", "ana", 5))
	file := backUp(t, from, "", nil)
	for id := uint64(1); id <= 2; id++ {
		restoreAllButTheEnd(t, to, id, file)
		to.ExpectTop("b", "", catalog.ErrRestoring.Error())
		if to.Wiring.Ready() == nil {
			t.Fatal("the node is ready before the restore's end")
		}
	}
	if send(t, to, 1, end) == nil {
		t.Error("a restore that was replaced can end the other")
	}
	nodetest.Must(t, send(t, to, 2, end))
	to.ExpectTop("b", "", "ana=5")
	if send(t, to, 3, head) == nil {
		t.Error("a restore can begin over boards")
	}
}

func TestABoardReplacedDuringABackupIsWhole(t *testing.T) {
	from := start(t)
	to := start(t)
	from.Submit(nodetest.Set("b", "ana", 5))
	file := backUp(t, from, "ana", func() {
		from.Submit(nodetest.Set("staged", "ana", 7))
		nodetest.Must(t, from.Boards.Replace(t.Context(), service.Caller{}, "b", "staged"))
	})
	nodetest.Must(t, restore(t, to, file))
	to.ExpectTop("b", "", "ana=7")
}

// season gives ana 5 in period 1. Its end gives her 6, and returns once the period has come as far as it will.
func season(n *nodetest.Node) (end func()) {
	def := n.Define(&board.Definition{Name: "b", Periods: new(board.Reset)})
	n.Submit(nodetest.Set("b", "ana", 5))
	return func() {
		n.Submit(nodetest.Set("b", "ana", 6))
		n.ClosePeriod("b", "1")
		n.PassTimeUntil("the period was stored", func() bool {
			status := n.PeriodStatus(def)
			return status.Scope(false).Stored == 1 && (n.Config.KeepFinal > 0 || status.Evicted == 1)
		})
	}
}

func TestAPeriodThatBecomesFinalDuringABackupIsWhole(t *testing.T) {
	for _, keepFinal := range []time.Duration{time.Hour, 0} {
		from := startWithSQLite(t, keepFinal)
		to := startWithSQLite(t, keepFinal)
		file := backUp(t, from, "ana", season(from))
		to.Time.Advance(from.Time.Now().Sub(to.Time.Now()))
		nodetest.Must(t, restore(t, to, file))
		to.ExpectTop("b", "1", "ana=6")
		report, err := to.Operations.Reconciler.Reconcile(t.Context())
		if err != nil || report.Periods != 1 || report.Faults > 0 {
			t.Errorf("kept for %v, the report is %+v, %v", keepFinal, report, err)
		}
	}
}

func TestABoardDeletedDuringABackupKeepsItsStandingsThere(t *testing.T) {
	from := startWithSQLite(t, 0)
	to := startWithSQLite(t, 0)
	season(from)()
	from.Define(board.Default("only-in-the-catalog"))
	file := backUp(t, from, "only-in-the-catalog", func() {
		nodetest.Must(t, from.Boards.Purge(t.Context(), service.Caller{}, "b"))
		deleted := from.Time.Now()
		from.PassTimeUntil("the deletion was old", func() bool { return from.Time.Since(deleted) > 10*time.Second })
	})
	to.Time.Advance(from.Time.Now().Sub(to.Time.Now()))
	nodetest.Must(t, restore(t, to, file))
	to.ExpectTop("b", "1", "ana=6")
	from.PassTimeUntil("the standings were dropped", func() bool {
		boards, err := from.Config.History.Boards(t.Context())
		return err == nil && len(boards) == 0
	})
}
