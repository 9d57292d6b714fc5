package regions

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/cluster/routing"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/query/reads"
)

// freshFor is how old a remote region's part of an answer may be without being stale.
const freshFor = 3 * time.Second

// Monitor knows how current the remote regions' scores are here, and what keeps boards from being merged. A shard's
// owner learns its lag from its followers, and the other nodes learn it from the owner through routing's polls.
type Monitor struct {
	cfg     *Config
	started time.Time
	shards  []shardLags
}

func newMonitor(cfg *Config) *Monitor {
	m := &Monitor{cfg: cfg, started: cfg.Env.Clock.Now(), shards: make([]shardLags, cfg.Directory.Shards())}
	m.registerMetrics()
	return m
}

func (m *Monitor) registerMetrics() {
	metrics := promauto.With(m.cfg.Metrics)
	for _, remote := range m.cfg.Links.remotes {
		metrics.NewGaugeFunc(prometheus.GaugeOpts{
			Name:        "rung_peer_lag_seconds",
			Help:        "Age of the slowest shard's part of another region.",
			ConstLabels: prometheus.Labels{"peer": remote.Name},
		}, func() float64 { return m.statusOf(m.freshnessOfRegion(remote, nil, m.cfg.Env.Clock.Now())).Lag })
	}
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "rung_board_conflicts",
		Help: "Global boards that a peer defines in a way that cannot be merged.",
	}, func() float64 { return float64(len(m.Conflicts())) })
}

// DescribeLags implements routing.LagExchange.
func (m *Monitor) DescribeLags(shard int) []*wire.ReplicationLag {
	var lags []*wire.ReplicationLag
	for _, lag := range m.shards[shard].all() {
		lags = append(lags, lag.toWire(m.cfg.Env.Clock.Now()))
	}
	return lags
}

// LearnLags implements routing.LagExchange. The lags hold only for a copy that has come as far as the owner's,
// so reads on this node wait for the owner's sequence from now on.
func (m *Monitor) LearnLags(shard int, owners *wire.Copy, asked time.Time) {
	lags := make([]replicationLag, len(owners.Lags))
	for i, lag := range owners.Lags {
		lags[i] = lagFromWire(lag, asked)
	}
	m.cfg.Acknowledge(shard, owners.Sequence)
	m.shards[shard].list.Store(&lags)
}

// FreshnessOf describes each remote region's part of a global board, sorted by region. With a nil board, it describes
// the links alone. Call it before freshening the shards, so that what it says is no newer than what is read.
func (m *Monitor) FreshnessOf(def *board.Definition) []reads.RegionFreshness {
	var list []reads.RegionFreshness
	now := m.cfg.Env.Clock.Now()
	for _, remote := range m.cfg.Links.remotes {
		list = append(list, m.freshnessOfRegion(remote, def, now))
	}
	for _, lag := range m.shards[0].all() {
		if lag.retired && !m.cfg.Links.Follows(lag.region) {
			lastHeard := routing.Freshness{AsOf: lag.asOf}
			list = append(list, reads.RegionFreshness{Region: lag.region, Freshness: lastHeard, Retired: true})
		}
	}
	slices.SortFunc(list, func(a, b reads.RegionFreshness) int { return strings.Compare(a.Region, b.Region) })
	return list
}

// freshnessOfRegion goes by the slowest shard.
func (m *Monitor) freshnessOfRegion(remote *link, def *board.Definition, now time.Time) reads.RegionFreshness {
	var conflict string
	if def != nil {
		conflict = remote.catalogSync.Load().conflicts[def.Name]
	}
	oldest := routing.Freshness{AsOf: now, Stale: conflict != ""}
	for shard := range m.shards {
		asOf := m.shards[shard].asOf(remote.Name, def)
		oldest.Join(routing.Freshness{AsOf: asOf, Stale: now.Sub(asOf) > freshFor})
	}
	return reads.RegionFreshness{Region: remote.Name, Freshness: oldest, Conflict: conflict}
}

// NotGlobal returns the refusal for a global read of a regional board.
func (m *Monitor) NotGlobal(def *board.Definition) error {
	for _, remote := range m.cfg.Links.remotes {
		if cause := remote.catalogSync.Load().conflicts[def.Name]; cause != "" {
			return problem.New(problem.BoardConflict, "board %q is not merged: %s", def.Name, cause)
		}
	}
	return problem.New(problem.InvalidRequest,
		`scope=global needs a global board, and %q is not; define it with "global":"sum", "best" or "latest"`, def.Name)
}

// PeerStatus is a remote region as this node sees it.
type PeerStatus struct {
	Region string `json:"region"`
	State  string `json:"state" enum:"current,stale,retired"`

	AsOf time.Time `json:"asOf,omitzero" required:"false" doc:"Up to when its writes have arrived. Absent if none has."`

	Lag   float64 `json:"lagSeconds" doc:"Since then, or since this node started."`
	Fault string  `json:"fault,omitempty" doc:"Why it cannot be followed, or what is amiss in its --peer."`
}

// Statuses describes the remote regions, sorted by name.
func (m *Monitor) Statuses() []PeerStatus {
	var statuses []PeerStatus
	for _, freshness := range m.FreshnessOf(nil) {
		statuses = append(statuses, m.statusOf(freshness))
	}
	return statuses
}

func (m *Monitor) statusOf(freshness reads.RegionFreshness) PeerStatus {
	status := PeerStatus{Region: freshness.Region, State: "current"}
	lagsSince := m.started
	if freshness.AsOf.Unix() != 0 {
		lagsSince = freshness.AsOf
		status.AsOf = freshness.AsOf.UTC().Truncate(time.Millisecond)
	}
	if freshness.Retired {
		status.State = "retired"
		return status
	}
	if freshness.Stale {
		status.State = "stale"
	}
	status.Lag = m.cfg.Env.Clock.Since(lagsSince).Round(time.Millisecond).Seconds()
	status.Fault = m.faultOf(m.cfg.Links.find(freshness.Region))
	return status
}

func (m *Monitor) faultOf(remote *link) string {
	links := m.cfg.Links
	synced := remote.catalogSync.Load()
	if synced.fault != "" {
		return synced.fault
	}
	if fault := remote.shardFault.Load(); fault != nil {
		return *fault
	}
	if !slices.Contains(synced.follows, links.local) {
		return "it does not follow this region; give it --peer " + links.local + "=…"
	}
	for _, name := range synced.follows {
		if name != links.local && !links.Follows(name) {
			return "it follows region " + name + ", and this region does not; their global boards differ"
		}
	}
	return ""
}

// Conflict is a board that two regions define in ways that cannot be merged.
type Conflict struct {
	Board  string `json:"board"`
	Region string `json:"region"`
	Detail string `json:"detail"`
}

// Conflicts lists the boards that are not merged, region by region.
func (m *Monitor) Conflicts() []Conflict {
	var list []Conflict
	for _, remote := range m.cfg.Links.remotes {
		conflicts := remote.catalogSync.Load().conflicts
		for _, name := range slices.Sorted(maps.Keys(conflicts)) {
			list = append(list, Conflict{Board: name, Region: remote.Name, Detail: conflicts[name]})
		}
	}
	return list
}
