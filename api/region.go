package api

import (
	"context"
	"io"
	"net/http"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/features"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/memory"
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
	verdict, err := c.region.Verify(context.Background(), slot)
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, verdict)
}

type scanAnswer struct {
	Nodes []features.Scanned `json:"nodes"`
}

func (c *call) verifyFiles() error {
	return reply(c, http.StatusOK, scanAnswer{c.region.Scan(context.Background())})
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
		return s.region.Backup(ctx, to)
	}
	err := c.pipeHolding(c.cfg.Memory.Background, backupBytes, "application/octet-stream", write)
	if err != nil {
		s.backups.Add(-1)
	}
	return err
}

func (c *call) checkpoint() error {
	if err := c.region.Checkpoint(context.Background()); err != nil {
		return err
	}
	return c.sendNothing(http.StatusNoContent)
}

func (c *call) reconcile() error {
	report, err := c.region.Reconcile(context.Background())
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, report)
}

type reportAnswer struct {
	Last *features.Report `json:"last,omitempty" doc:"Absent until there has been one."`
}

func (c *call) getReport() error { return reply(c, http.StatusOK, reportAnswer{c.region.LastReport()}) }

func (c *call) restore() error {
	data, err := c.body()
	if err != nil {
		return err
	}
	id, record := uint64(c.number(paramRestoreID)), new(stored.BackupRecord)
	if err := proto.Unmarshal(data, record); err != nil || record.Kind == nil || id == 0 {
		return invalid("this needs an id and one record of a backup; use rung restore")
	}
	if head := record.GetHead(); head != nil {
		err = c.region.BeginRestore(context.Background(), id, head)
	} else {
		err = c.region.Restore(context.Background(), id, record.GetChunk())
	}
	if err != nil {
		return err
	}
	if record.GetHead() == nil && record.GetChunk() == nil {
		c.setHeader("Rung-Erasures", c.region.Recall(context.Background()))
	}
	return c.sendNothing(http.StatusNoContent)
}
