package cluster

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rungdb/rung/cluster/routing"
	"github.com/rungdb/rung/internal/wire"
)

func (c *Cluster) registerMetrics() {
	gauge := func(name, help string, value func() float64) {
		promauto.With(c.cfg.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}
	shardGauge := func(name, help string, counts func(ShardStatus) bool) {
		gauge(name, help, func() float64 { return countWhere(c.ShardStatuses(), counts) })
	}
	gauge("rung_clock_offset_seconds", "How far this node's clock is ahead of the time that its region goes by.",
		func() float64 { return c.Clock.Check().Seconds() })
	gauge("rung_ready", "1 while every shard can be read and written.", func() float64 {
		if c.Ready() != nil {
			return 0
		}
		return 1
	})
	gauge("rung_nodes", "Nodes that answer, this one included.",
		func() float64 { return countWhere(c.Directory.Nodes(), routing.Node.Answers) })
	gauge("rung_standby_lag_messages", "Journal messages by which this node's slowest copy is behind its owner.",
		func() float64 { return float64(c.standbyLag()) })
	shardGauge("rung_shards_owned", "Shards that this node owns.",
		func(shard ShardStatus) bool { return c.Directory.Owns(shard.ID) })
	shardGauge("rung_shards_standby", "Shards that it stands by for.",
		func(shard ShardStatus) bool { return c.Directory.Self().Copy(shard.ID).Role == wire.Role_ROLE_STANDBY })
	shardGauge("rung_shards_moving", "Shards that are not with their planned owner.",
		func(shard ShardStatus) bool { return shard.MovingTo != "" })
	shardGauge("rung_shards_stale", "Copies here that cannot be confirmed as current.",
		func(shard ShardStatus) bool { return c.Freshener.Failing(shard.ID) })
}

func countWhere[Item any](items []Item, counts func(Item) bool) (count float64) {
	for _, item := range items {
		if counts(item) {
			count++
		}
	}
	return count
}

func (c *Cluster) standbyLag() (lag uint64) {
	for slot := range c.Directory.Slots() {
		if own := c.Directory.Self().Copy(slot); own.Role == wire.Role_ROLE_STANDBY {
			_, claim := c.Directory.OwnerOf(slot)
			lag = max(lag, messagesBehind(own, claim))
		}
	}
	return lag
}
