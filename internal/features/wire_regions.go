package features

import "github.com/rungdb/rung/regions"

func (r *Region) wireRegions() {
	c := r.c
	r.Regions = regions.New(regions.Config{
		Links:       r.links,
		Directory:   c.Directory,
		Shards:      c.Local.Shards,
		Positions:   c.Local.Replicas,
		Catalog:     c.Catalog,
		Clock:       c.Clock,
		Services:    c.Services,
		Log:         c.Journal.Log,
		Owner:       c.Router.Owner,
		Acknowledge: c.Freshener.Acknowledge,
		MemoryFull:  c.Local.Memory.Full,
		Starting: func() error {
			if closed(r.loaded) {
				return nil
			}
			return r.starting.Waiting()
		},
		Env:     r.env,
		Logger:  r.logger,
		Metrics: r.cfg.Metrics,
	})
	r.Regions.Feed.Receipt = r.receiptHere
	r.Regions.Feed.ErasedPlaces = r.erasedPlacesHere
	c.Directory.SetLagExchange(r.Regions.Monitor)
	if link := r.starting.Link(); link != nil {
		link.SetFeedServer(r.Regions.Feed.Serve)
	}
}

// HasPeers reports that the node follows other regions.
func (r *Region) HasPeers() bool { return len(r.cfg.Peers) > 0 }
