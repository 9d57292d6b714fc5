package features

import (
	"bytes"
	"context"
	"errors"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/backup/backupfile"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

func TestAnInterruptedRestoreServesNothingAndCanBeRunAgain(t *testing.T) {
	from, to, ctx := startAlone(t), startAlone(t), t.Context()
	giveAnaFive(t, from)
	var file bytes.Buffer
	must(t, from.Backups.Backup(ctx, &file))
	for id := uint64(1); id <= 2; id++ {
		restoreAllButTheEnd(t, to, id, file.Bytes())
		if _, err := scoreOfAna(to, ""); !errors.Is(err, board.ErrRestoring) || to.Ready() == nil {
			t.Fatalf("before the restore's end a read gives %v", err)
		}
	}
	if send(ctx, to, 1, &stored.BackupRecord{Kind: &stored.BackupRecord_End{}}) == nil {
		t.Error("a restore that was replaced can end the other")
	}
	must(t, send(ctx, to, 2, &stored.BackupRecord{Kind: &stored.BackupRecord_End{}}))
	if score, err := scoreOfAna(to, ""); score != 5 {
		t.Errorf("ana has %d, %v", score, err)
	}
	if send(ctx, to, 3, &stored.BackupRecord{Kind: &stored.BackupRecord_Head{Head: &stored.BackupHead{Shards: 1}}}) == nil {
		t.Error("a restore can begin over boards")
	}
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

// backUp lets things happen after the shard has been copied, and before the catalog is.
func backUp(t *testing.T, r *Region, meanwhile func()) []byte {
	file := &slowFile{after: "ana", meanwhile: meanwhile}
	must(t, r.Backups.Backup(t.Context(), file))
	if file.meanwhile != nil {
		t.Fatal("the shard never went by")
	}
	return file.Bytes()
}

func restoreAllButTheEnd(t *testing.T, r *Region, id uint64, file []byte) {
	must(t, send(t.Context(), r, id, &stored.BackupRecord{Kind: &stored.BackupRecord_Head{Head: &stored.BackupHead{Shards: 1}}}))
	_, err := backupfile.Read(bytes.NewReader(file), func(chunk *stored.BackupChunk) error {
		return send(t.Context(), r, id, &stored.BackupRecord{Kind: &stored.BackupRecord_Chunk{Chunk: chunk}})
	})
	must(t, err)
}

func restoreInto(t *testing.T, r *Region, file []byte) error {
	restoreAllButTheEnd(t, r, 1, file)
	return send(t.Context(), r, 1, &stored.BackupRecord{Kind: &stored.BackupRecord_End{}})
}

func startWithSQLite(t *testing.T, keepFinal time.Duration) *Region {
	db, err := history.OpenFile(env.System(), filepath.Join(t.TempDir(), "history.db"))
	must(t, err)
	return startWith(t, db, keepFinal)
}

func TestABoardReplacedDuringABackupIsWhole(t *testing.T) {
	from, to := startAlone(t), startAlone(t)
	giveAnaFive(t, from)
	must(t, restoreInto(t, to, backUp(t, from, func() {
		setAna(t, from, change(t, from, &wire.CatalogRequest{Request: &wire.CatalogRequest_Ensure{Ensure: "staged"}}), 7)
		change(t, from, &wire.CatalogRequest{Request: &wire.CatalogRequest_Replace{Replace: &wire.Replace{Name: "b", With: "staged"}}})
	})))
	if score, err := scoreOfAna(to, ""); score != 7 {
		t.Errorf("ana has %d, %v", score, err)
	}
}

// season gives ana 5 in period 1. Its end gives her 6, and returns once the period has come as far as it will.
func season(t *testing.T, r *Region) (end func()) {
	def := change(t, r, &wire.CatalogRequest{Request: &wire.CatalogRequest_Define{Define: &board.Definition{Name: "b", Periods: new(stored.Reset)}}})
	setAna(t, r, def, 5)
	return func() {
		setAna(t, r, def, 6)
		change(t, r, &wire.CatalogRequest{Request: &wire.CatalogRequest_Close{Close: &wire.Close{Name: "b", Period: 1}}})
		eventually(t, func() bool {
			ledger := r.node.Catalog.Current().Ledger(def.Incarnation)
			return ledger.GetRegional().GetStored() == 1 && (r.cfg.KeepFinal > 0 || ledger.Evicted == 1)
		})
	}
}

func TestAPeriodThatBecomesFinalDuringABackupIsWhole(t *testing.T) {
	for _, keepFinal := range []time.Duration{time.Hour, 0} {
		from, to := startWithSQLite(t, keepFinal), startWithSQLite(t, keepFinal)
		file := backUp(t, from, season(t, from))
		must(t, restoreInto(t, to, file))
		report, err := to.Reconciler.Reconcile(t.Context())
		must(t, err)
		if score, err := scoreOfAna(to, "1"); score != 6 || report.Periods != 1 || report.Faults > 0 {
			t.Errorf("kept for %v, ana has %d, %v, and the report is %+v", keepFinal, score, err, report)
		}
		if err := restoreInto(t, startAlone(t), file); (err != nil) != (keepFinal == 0) {
			t.Errorf("kept for %v, a restore without a database ends with %v", keepFinal, err)
		}
	}
}

func TestABoardDeletedDuringABackupKeepsItsStandingsThere(t *testing.T) {
	from, to := startWithSQLite(t, 0), startWithSQLite(t, 0)
	season(t, from)()
	change(t, from, &wire.CatalogRequest{Request: &wire.CatalogRequest_Ensure{Ensure: "only-in-the-catalog"}})
	file := &slowFile{after: "only-in-the-catalog", meanwhile: func() {
		change(t, from, &wire.CatalogRequest{Request: &wire.CatalogRequest_Delete{Delete: "b"}})
		time.Sleep(2 * dropEvery)
	}}
	must(t, from.Backups.Backup(t.Context(), file))
	must(t, restoreInto(t, to, file.Bytes()))
	if score, err := scoreOfAna(to, "1"); score != 6 || file.meanwhile != nil {
		t.Errorf("ana has %d, %v", score, err)
	}
	eventually(t, func() bool {
		stored, err := from.history.Boards(t.Context())
		return err == nil && len(stored) == 0
	})
}

func send(ctx context.Context, r *Region, id uint64, record *stored.BackupRecord) error {
	data, err := proto.Marshal(record)
	if err == nil {
		_, err = r.Restorer.Restore(ctx, id, data)
	}
	return err
}
