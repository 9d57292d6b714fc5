package api

import (
	"context"
	"io"
	"net/http"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/memory"
	"github.com/rungdb/rung/verify"
)

// maxBackups bounds the backups under way on one node.
const maxBackups = 2

// backupBytes is a backup's largest record, and its encoding.
const backupBytes = 8 * memory.MiB

func (c *call) getCluster() error { return reply(c, http.StatusOK, c.region.Status()) }

func (c *call) verify() error {
	slot, shards := c.number(paramSlot), c.region.Shards()
	if slot >= shards {
		return invalid("shard must be under %d, found %d", shards, slot)
	} else if slot < 0 {
		slot = shards
	}
	verdict, err := c.region.Verifier.VerifySlot(context.Background(), slot)
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, verdict)
}

type scanAnswer struct {
	Nodes []verify.Scanned `json:"nodes"`
}

func (c *call) verifyFiles() error {
	return reply(c, http.StatusOK, scanAnswer{c.region.Verifier.VerifyFiles(context.Background())})
}

// backup streams after the handler has returned. One that fails breaks off, and lacks its end.
func (c *call) backup() error {
	if _, err := c.region.BoardsToWrite(); err != nil {
		return err
	}
	s := c.Server
	if s.backups.Add(1) > maxBackups {
		s.backups.Add(-1)
		return problem.New(problem.Busy, "the limit of %d backups are under way", maxBackups)
	}
	write := func(ctx context.Context, to io.Writer) error {
		defer s.backups.Add(-1)
		return s.region.Backups.Backup(ctx, to)
	}
	err := c.pipeHolding(c.cfg.Memory.Background, backupBytes, "application/octet-stream", write)
	if err != nil {
		s.backups.Add(-1)
	}
	return err
}

func (c *call) checkpoint() error {
	if err := c.region.Backups.Checkpoint(context.Background()); err != nil {
		return err
	}
	return c.sendNothing(http.StatusNoContent)
}

func (c *call) reconcile() error {
	report, err := c.region.Reconciler.Reconcile(context.Background())
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, report)
}

type reportAnswer struct {
	Last *verify.Report `json:"last,omitempty" doc:"Absent until there has been one."`
}

func (c *call) getReport() error {
	return reply(c, http.StatusOK, reportAnswer{c.region.Reconciler.LastReport()})
}

func (c *call) restore() error {
	data, err := c.body()
	if err != nil {
		return err
	}
	finished, err := c.region.Restorer.Restore(context.Background(), uint64(c.number(paramRestoreID)), data)
	if err != nil {
		return err
	}
	if finished {
		c.setHeader("Rung-Erasures", c.region.Recall(context.Background()))
	}
	return c.sendNothing(http.StatusNoContent)
}
