package api

import (
	"context"
	"io"
	"net/http"

	"github.com/rungdb/rung/memory"
	"github.com/rungdb/rung/verify"
)

// backupBytes is a backup's largest record, and its encoding.
const backupBytes = 8 * memory.MiB

func getCluster(r *request) error {
	status := r.service.Operations.Status()
	if err := r.server.node.Ready(); err != nil {
		status.WriteFault = err.Error()
	} else if r.server.cfg.Memory.Full() {
		status.WriteFault = "this node is at its memory limit, so new members and boards are refused"
	}
	return reply(r, http.StatusOK, status)
}

func verifySlot(r *request) error {
	slot := r.query.number(paramSlot)
	shards := r.service.Shards
	if slot >= shards {
		return invalid("shard must be under %d, found %d", shards, slot)
	}
	if slot < 0 {
		slot = shards
	}
	verdict, err := r.service.Operations.Verifier.VerifySlot(r.ctx, slot)
	if err != nil {
		return err
	}
	return reply(r, http.StatusOK, verdict)
}

type scanAnswer struct {
	Nodes []verify.Scanned `json:"nodes"`
}

func verifyFiles(r *request) error {
	return reply(r, http.StatusOK, scanAnswer{r.service.Operations.Verifier.VerifyFiles(r.ctx)})
}

// streamBackup writes after the handler has returned. A backup that fails breaks off, and lacks its end.
func streamBackup(r *request) error {
	operations := r.service.Operations
	end, err := operations.BeginBackup(r.ctx)
	if err != nil {
		return err
	}
	err = sendStream(r, stream{
		contentType: binaryType,
		pool:        r.server.cfg.Memory.Background,
		bufferBytes: backupBytes,
		write: func(ctx context.Context, to io.Writer) error {
			defer end()
			return operations.Backups.Backup(ctx, to)
		},
	})
	if err != nil {
		end()
	}
	return err
}

func checkpoint(r *request) error {
	return r.sendNoContent(r.service.Operations.Backups.Checkpoint(r.ctx))
}

func reconcile(r *request) error {
	report, err := r.service.Operations.Reconciler.Reconcile(r.ctx)
	if err != nil {
		return err
	}
	return reply(r, http.StatusOK, report)
}

type reportAnswer struct {
	Last *verify.Report `json:"last,omitempty" doc:"Absent until there has been one."`
}

func getReport(r *request) error {
	return reply(r, http.StatusOK, reportAnswer{r.service.Operations.Reconciler.LastReport()})
}

func restore(r *request) error {
	record, err := readBody(r)
	if err != nil {
		return err
	}
	erasures, err := r.service.Operations.Restore(r.ctx, uint64(r.query.number(paramRestoreID)), record)
	if erasures != "" {
		r.setHeader("Rung-Erasures", erasures)
	}
	return r.sendNoContent(err)
}
