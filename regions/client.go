package regions

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/status"

	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

const (
	// feedTimeout allows for a full answer on a slow link. A dead link is noticed sooner, by keepalive.
	feedTimeout = 30 * time.Second
	// RequestInterval spaces out the requests of a follower that has caught up, so that changes share appends.
	RequestInterval = 200 * time.Millisecond
)

// feedClient asks one remote region about one slot. After a failure it moves on to that region's next node.
type feedClient struct {
	local    string
	remote   *link
	shards   int
	slot     int
	failures int
}

func newFeedClient(cfg *Config, remote *link, slot int) *feedClient {
	return &feedClient{local: cfg.Links.local, remote: remote, shards: cfg.Directory.Shards(), slot: slot}
}

// call fills in who asks and about what, and makes one attempt.
func (c *feedClient) call(ctx context.Context, request *wire.FeedRequest) (*wire.Feed, error) {
	ctx, cancel := context.WithTimeout(ctx, feedTimeout)
	defer cancel()
	request.Asker = c.local
	request.Region = c.remote.Name
	request.Shards = uint32(c.shards)
	request.Slot = uint32(c.slot)

	// Starting from the slot spreads the followers over the remote nodes.
	node := (c.slot + c.failures) % len(c.remote.conns)
	feed, err := wire.NewNodeClient(c.remote.conns[node]).Feed(ctx, request)
	switch {
	case err == nil:
		err = feed.Refusal.Err()
	case transport.IsWrongSecret(err):
		err = errors.New("it has another secret; --secret-file must be the same in all regions")
	default:
		err = errors.New(status.Convert(err).Message())
	}
	if err != nil {
		c.failures++
		return nil, fmt.Errorf("%s: %w", c.remote.addresses[node].At(0), err)
	}
	return feed, nil
}

// Client puts the questions that other jobs send over the feed. It tries each of a region's nodes once.
type Client struct{ cfg *Config }

// Names lists the remote regions, in the order of --peer.
func (c *Client) Names() []string { return c.cfg.Links.Names() }

// Receipt asks a region how far an erasure has come. Only the erasure's bucket and key are needed.
func (c *Client) Receipt(
	ctx context.Context, region string, shard int, erasure *stored.Erasure,
) (*wire.Receipt, error) {
	feed, err := c.ask(ctx, region, shard, &wire.FeedRequest{Receipt: erasure})
	return feed.GetReceipt(), err
}

// ErasedPlaces asks a region for erased members' places in global standings that it has sealed. The answer is nil
// if the region's release does not know the question.
func (c *Client) ErasedPlaces(
	ctx context.Context, region string, shard int, queries []*wire.PlacesQuery,
) (*wire.ErasedPlaces, error) {
	feed, err := c.ask(ctx, region, shard, &wire.FeedRequest{ErasedPlaces: queries})
	return feed.GetErasedPlaces(), err
}

func (c *Client) ask(ctx context.Context, region string, shard int, request *wire.FeedRequest) (*wire.Feed, error) {
	remote := c.cfg.Links.find(region)
	if remote == nil {
		return nil, fmt.Errorf("this region does not follow region %s", region)
	}
	client := newFeedClient(c.cfg, remote, shard)
	for {
		feed, err := client.call(ctx, request)
		if err == nil || client.failures == len(remote.conns) {
			return feed, err
		}
	}
}
