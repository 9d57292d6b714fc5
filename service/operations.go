package service

import (
	"context"
	"sync/atomic"

	"github.com/rungdb/rung/backup"
	"github.com/rungdb/rung/cluster"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/regions"
	"github.com/rungdb/rung/verify"
)

// maxBackups bounds the backups that are under way on one node.
const maxBackups = 2

// Status is the region as this node sees it.
type Status struct {
	Region string                `json:"region"`
	Nodes  []cluster.NodeStatus  `json:"nodes"`
	Shards []cluster.ShardStatus `json:"shards"`

	History string `json:"history" enum:"sqlite,mysql,clickhouse" doc:"With sqlite, each journal node has a file."`

	WriteFault string `json:"writeFault,omitempty" doc:"Why writes through this node fail, while they do."`

	// Peers are the other regions.
	Peers     []regions.PeerStatus `json:"peers,omitempty"`
	Conflicts []regions.Conflict   `json:"conflicts,omitempty"`
}

// Operations is what an operator does to a region as a whole.
type Operations struct {
	// Status goes by the other nodes' last answers, which are up to half a second old.
	Status        func() Status
	Verifier      *verify.Verifier
	Reconciler    *verify.Reconciler
	Backups       *backup.Maker
	Restorer      *backup.Restorer
	BoardRestorer *backup.BoardRestorer
	Catalog       Catalog
	Eraser        Eraser

	backupsUnderWay atomic.Int64
}

// BeginBackup checks that a backup can be made now, and counts one as under way until end is called. The backup is
// then written by Backups.
func (o *Operations) BeginBackup(ctx context.Context) (end func(), _ error) {
	if _, err := o.Catalog.Latest(ctx); err != nil {
		return nil, err
	}
	end = func() { o.backupsUnderWay.Add(-1) }
	if o.backupsUnderWay.Add(1) > maxBackups {
		end()
		return nil, problem.New(problem.Busy, "the limit of %d backups are under way", maxBackups)
	}
	return end, nil
}

// Restore takes the next record of a backup. After the last one it returns a sentence that tells the operator what
// becomes of the erasures since the backup.
func (o *Operations) Restore(ctx context.Context, id uint64, record []byte) (erasures string, _ error) {
	finished, err := o.Restorer.Restore(ctx, id, record)
	if err != nil || !finished {
		return "", err
	}
	return o.Eraser.Recall(ctx), nil
}
