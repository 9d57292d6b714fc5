package routing

import (
	"context"

	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wire"
)

// LocalCatalog is what a Catalog needs of this node's copy of the boards.
type LocalCatalog interface {
	Boards() (*catalog.Catalog, error)
	Current() *catalog.Catalog
	Change(keyName string, requests []catalog.Request) []catalog.Result
}

// Catalog reads the region's boards from this node's copy, and takes changes to the catalog's owner.
type Catalog struct {
	local     LocalCatalog
	slot      int
	router    *Router
	freshener *Freshener
}

// NewCatalog registers its service.
func NewCatalog(freshener *Freshener, local LocalCatalog) *Catalog {
	c := &Catalog{local: local, slot: freshener.directory.CatalogSlot(), router: freshener.router, freshener: freshener}
	wire.RegisterCatalogServer(freshener.cfg.Services, catalogServer{c})
	return c
}

// Local returns this node's copy as it is, without asking anybody.
func (c *Catalog) Local() (*catalog.Catalog, error) { return c.local.Boards() }

// LocalEvenIfRestoring is like Local, but does not fail during a restore. It is nil while this node has no copy.
func (c *Catalog) LocalEvenIfRestoring() *catalog.Catalog { return c.local.Current() }

// Read returns the catalog with every acknowledged change, unless it says that it is stale.
func (c *Catalog) Read() (*catalog.Catalog, Freshness, error) {
	slots := []int{c.slot}
	freshness, _ := c.freshener.Freshen(slots, slots, false) // Only a strong read fails.
	boards, err := c.local.Boards()
	return boards, freshness, err
}

// Latest returns the catalog with every acknowledged change, or fails.
func (c *Catalog) Latest(ctx context.Context) (*catalog.Catalog, error) {
	if err := c.freshener.awaitLatest(ctx, c.slot); err != nil {
		return nil, err
	}
	return c.local.Boards()
}

// Change has the catalog's owner decide some requests, in order.
func (c *Catalog) Change(
	ctx context.Context, keyName string, requests ...catalog.Request,
) (results []catalog.Result, _ error) {
	sent := make([]*wire.CatalogRequest, len(requests))
	for i, request := range requests {
		sent[i] = wire.CatalogRequestOf(request)
	}
	ctx, cancel := context.WithTimeout(ctx, OwnerTimeout+transport.CallTimeout)
	defer cancel()
	owner := wire.NewCatalogClient(c.router.ownerWithin(c.slot, 0))
	err := c.router.RetryWhileUnavailable(ctx, OwnerTimeout, func() error {
		reply, err := owner.Change(ctx, &wire.CatalogRequests{Requests: sent[len(results):], KeyName: keyName})
		if err != nil {
			return err
		}
		c.freshener.Acknowledge(c.slot, reply.Sequence)
		for _, result := range reply.Results {
			// A lack of memory concerns one request, and any other retryable refusal all that follow.
			refusal := result.Refusal.Problem()
			if refusal != nil && refusal.Code.Retryable() && refusal.Code != problem.MemoryFull {
				return refusal
			}
			results = append(results, result.Domain())
		}
		return nil
	})
	return results, err
}

// catalogServer implements wire.CatalogServer.
type catalogServer struct{ catalog *Catalog }

func (s catalogServer) Change(_ context.Context, requests *wire.CatalogRequests) (*wire.CatalogResults, error) {
	c := s.catalog
	received := make([]catalog.Request, len(requests.Requests))
	for i, request := range requests.Requests {
		received[i] = request.Domain()
	}
	reply := new(wire.CatalogResults)
	for _, result := range c.local.Change(requests.KeyName, received) {
		reply.Results = append(reply.Results, wire.CatalogResultOf(result))
	}
	reply.Sequence = c.freshener.cfg.Replicas.Applied(c.slot)
	return reply, nil
}
