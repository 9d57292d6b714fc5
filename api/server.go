// Package api is Rung's HTTP interface: it decodes, authorises, calls the node and encodes.
//
// A request is checked whole before any of it is passed on, so a malformed one changes nothing.
// One table of routes drives dispatch, roles, the parameters allowed and the OpenAPI document.
package api

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/internal/problem"
)

// Limits of a request and its connection.
const (
	maxEvents      = 10_000
	maxPage        = 1000
	maxBodyBytes   = 8 << 20
	maxHeaderBytes = 32 << 10
	maxConnections = 16_384

	// stallTimeout is the longest wait for the headers, or for the next bytes of a body.
	stallTimeout = 5 * time.Second
	// sendTimeout is how long a client has to take an answer, or the next part of an export.
	sendTimeout = 30 * time.Second
	idleTimeout = 2 * time.Minute
	// drainTimeout fits in the 30 s that Kubernetes allows by default.
	drainTimeout = 15 * time.Second
	// loadPatience lets a request that comes just after the start wait for the shards.
	loadPatience = 2 * time.Second
)

// Config is what a server needs besides its node.
type Config struct {
	// Keys is nil for a node without keys, which serves only programs on its own machine.
	Keys    *Keys
	Logger  *slog.Logger
	Metrics *prometheus.Registry
	Version string
}

// Server answers HTTP requests from a node.
type Server struct {
	cfg      Config
	node     *actors.Node
	routes   []*route
	metrics  http.Handler
	requests *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
	// bodyMemory is what the requests under way are estimated to hold.
	bodyMemory atomic.Int64
}

// New returns a server; it starts nothing.
func New(node *actors.Node, cfg Config) *Server {
	f := promauto.With(cfg.Metrics)
	s := &Server{
		cfg: cfg, node: node, routes: routes(),
		metrics: promhttp.HandlerFor(cfg.Metrics, promhttp.HandlerOpts{}),
		requests: f.NewCounterVec(prometheus.CounterOpts{
			Name: "rung_http_requests_total", Help: "Requests by route and status.",
		}, []string{"route", "status"}),
		seconds: f.NewHistogramVec(prometheus.HistogramOpts{
			Name: "rung_http_request_seconds", Help: "Time to answer, by route.", Buckets: prometheus.ExponentialBuckets(0.00005, 2, 18),
		}, []string{"route"}),
	}
	for _, r := range s.routes {
		r.prepare(s)
	}
	return s
}

// Run serves until ctx ends, and then lets the requests under way finish.
func (s *Server) Run(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler: s, MaxHeaderBytes: maxHeaderBytes, ErrorLog: slog.NewLogLogger(s.cfg.Logger.Handler(), slog.LevelWarn),
		ReadTimeout: stallTimeout, WriteTimeout: sendTimeout, IdleTimeout: idleTimeout,
	}
	served := make(chan error, 1)
	go func() { served <- server.Serve(netutil.LimitListener(listener, maxConnections)) }()
	select {
	case err := <-served:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if err := server.Shutdown(draining); err != nil {
		s.cfg.Logger.Warn("closing connections that did not finish in time", "err", err)
		err = server.Close()
		<-served
		return err
	}
	<-served
	return nil
}

// ServeHTTP implements http.Handler.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	began := time.Now()
	c := newCall(s, w, r)
	defer c.release()
	if err := c.serve(); err != nil {
		c.fail(err)
	}
	switch {
	case c.route == nil:
		s.requests.WithLabelValues("none", strconv.Itoa(c.status)).Inc()
		return
	case c.status == http.StatusOK:
		c.route.succeeded.Inc()
	default:
		s.requests.WithLabelValues(c.route.id, strconv.Itoa(c.status)).Inc()
	}
	c.route.seconds.Observe(time.Since(began).Seconds())
}

func (c *call) serve() error {
	noRoute := c.match()
	needs := roleRead
	if c.route != nil {
		needs = c.route.role
	}
	if err := c.authorise(needs); err != nil {
		return err
	}
	if noRoute != nil {
		return noRoute
	}
	if err := c.parse(); err != nil {
		return err
	}
	if !c.route.whileLoading {
		if err := c.awaitLoaded(); err != nil {
			return err
		}
	}
	return c.route.handle(c)
}

func (c *call) awaitLoaded() error {
	select {
	case <-c.node.Loaded():
		return nil
	default:
	}
	select {
	case <-c.node.Loaded():
		return nil
	case <-time.After(loadPatience):
		return problem.New(problem.Unavailable, "the node is loading its shards")
	}
}
