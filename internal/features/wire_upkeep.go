package features

import (
	"github.com/rungdb/rung/backup"
	"github.com/rungdb/rung/backup/queues"
	"github.com/rungdb/rung/verify"
)

func (r *Region) wireVerification() {
	c := r.c
	r.Verifier = verify.NewVerifier(verify.Config{
		Directory: c.Directory, Replicas: c.Local.Replicas, Journal: c.Journal, DownJournalNodes: c.DownJournalNodes,
		Memory: c.Local.Memory.Budget().Background, Services: c.Services, Logger: r.logger,
	})
	r.Reconciler = verify.NewReconciler(verify.ReconcilerConfig{
		Every: r.cfg.VerifyEvery, Slots: r.Verifier, Finals: r, Catalog: c.Catalog, Directory: c.Directory,
		Ready: c.Ready, Now: c.Clock.Now, Requests: &c.Local.Requests,
		Env: r.env, Logger: r.logger, Metrics: r.cfg.Metrics,
	})
}

func (r *Region) wireBackups() {
	c := r.c
	restoring := backup.RestorerConfig{
		Shards: c.Journal.Shards(), Peers: r.links.Names(), Router: c.Router, Freshener: c.Freshener,
		Catalog: c.Catalog, Replicas: c.Local.Replicas, Services: c.Services,
	}
	if r.history != nil {
		restoring.History = r.history
	}
	r.Restorer = backup.NewRestorer(restoring)
	r.Queues = queues.NewTracker(queues.Config{
		Shards: c.Journal.Shards(), Catalog: c.Catalog, Router: c.Router,
		Replicas: c.Local.Replicas, States: c.Local.Shards,
		HasOwnScores: r.Restorer.HasOwnScores, Services: c.Services,
	})
	making := backup.Config{
		Region: r.cfg.Region, Journal: c.Journal, Router: c.Router, Catalog: c.Catalog, Queues: r.Queues,
		Standings: r, Services: c.Services, Env: r.env,
	}
	if r.history != nil && r.history.Embedded() {
		making.EmbeddedHistory = r.history
	}
	r.Backups = backup.NewMaker(making)
}
