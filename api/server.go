// Package api is Rung's HTTP interface: it decodes, authorises, calls the node and encodes.
//
// A request is checked whole before any of it is passed on, so a malformed one changes nothing.
// One table of routes drives dispatch, roles, the parameters allowed and the OpenAPI document.
package api

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/valyala/fasthttp"
	"github.com/valyala/fasthttp/fasthttpadaptor"

	"github.com/rungdb/rung/internal/features"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/memory"
)

// Limits of a request and its connection.
const (
	maxEvents      = 10_000
	maxPage        = 1000
	maxBodyBytes   = 8 << 20
	maxHeaderBytes = 16 << 10

	// stallTimeout is the longest wait for the headers, or for the next bytes of a body.
	stallTimeout = 5 * time.Second
	// sendTimeout is how long a client has to take an answer, or the next part of an export.
	sendTimeout = 30 * time.Second
	idleTimeout = 2 * time.Minute
	// parkAfter is how long an idle connection keeps its buffers.
	parkAfter = 250 * time.Millisecond
	// drainTimeout fits in the 30 s that Kubernetes allows by default.
	drainTimeout = 15 * time.Second
	// loadPatience lets a request that comes just after the start wait for the shards.
	loadPatience = 2 * time.Second
)

// Config is what a server needs besides its node.
type Config struct {
	// Keys is nil for a node without keys, which serves only programs on its own machine.
	Keys *Keyring
	// TLS is nil for plain HTTP.
	TLS     *tls.Config
	Logger  *slog.Logger
	Metrics *prometheus.Registry
	Version string
	Rates   Rates
	Memory  *memory.Budget
}

// Server answers HTTP requests from a node.
type Server struct {
	cfg      Config
	region   *features.Region
	routes   []*route
	metrics  fasthttp.RequestHandler
	requests *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
	// keyedTurns and publicTurns are apart so that callers without a key cannot delay those with one.
	keyedTurns, publicTurns turns

	backups    atomic.Int64
	watches    watches
	limits     *limits
	turnedAway prometheus.Counter
}

// New returns a server; it starts nothing.
func New(region *features.Region, cfg Config) *Server {
	f := promauto.With(cfg.Metrics)
	s := &Server{
		cfg: cfg, region: region, routes: routes(), limits: newLimits(cfg.Rates),
		keyedTurns: newTurns(cfg.Memory), publicTurns: newTurns(cfg.Memory),
		turnedAway: f.NewCounter(prometheus.CounterOpts{Name: "rung_rate_limited_events_total", Help: "Events over a board's limit for one user."}),
		metrics:    fasthttpadaptor.NewFastHTTPHandler(promhttp.HandlerFor(cfg.Metrics, promhttp.HandlerOpts{})),
		requests: f.NewCounterVec(prometheus.CounterOpts{
			Name: "rung_http_requests_total", Help: "Requests by route and status.",
		}, []string{"route", "status"}),
		seconds: f.NewHistogramVec(prometheus.HistogramOpts{
			Name: "rung_http_request_seconds", Help: "Time to answer, by route.", Buckets: prometheus.ExponentialBuckets(0.00005, 2, 18),
		}, []string{"route"}),
	}
	s.watches.init(s)
	for _, r := range s.routes {
		r.prepare(s)
	}
	return s
}

// Run serves until ctx ends, and then lets the requests under way finish.
func (s *Server) Run(ctx context.Context, tcp *net.TCPListener) error {
	server := &fasthttp.Server{
		Handler:      func(req *fasthttp.RequestCtx) { s.handle(req, (*call).serve) },
		ErrorHandler: s.handleUnreadable,
		Logger:       serverLogger{s.cfg.Logger},
		ReadTimeout:  stallTimeout, WriteTimeout: sendTimeout, IdleTimeout: parkAfter, ConnState: followState,
		// A worker without a connection is charged to no pool.
		MaxIdleWorkerDuration: time.Second,
		// The headers must fit the first, and a top page goes out in one write if it fits the second.
		ReadBufferSize: maxHeaderBytes, WriteBufferSize: 16 << 10,
		// Bodies are read by the handlers, after the key is checked and against a budget.
		StreamRequestBody: true, DisablePreParseMultipartForm: true,
		NoDefaultServerHeader: true, NoDefaultContentType: true, SecureErrorLogMessage: true, CloseOnShutdown: true,
	}
	fasthttp.SetBodySizePoolLimit(smallAnswerBytes, smallAnswerBytes)
	listener := newListener(tcp, s.cfg)
	defer context.AfterFunc(ctx, s.watches.end)()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	var background sync.WaitGroup
	background.Go(func() { listener.run(ctx) })
	background.Go(func() { listener.giveBack(ctx) })
	err := server.Serve(listener) // it returns only once the listener is closed
	background.Wait()
	defer listener.closeConns()
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if errors.Is(server.ShutdownWithContext(draining), context.DeadlineExceeded) {
		s.cfg.Logger.Warn("some requests did not finish in time", "waited", drainTimeout)
	}
	return err
}

// serverLogger is quiet about clients that go away, but not about a panic in a streamed answer.
type serverLogger struct{ logger *slog.Logger }

func (l serverLogger) Printf(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); strings.Contains(text, "panic while") {
		l.logger.Error(text)
	} else {
		l.logger.Debug(text)
	}
}

func (s *Server) handle(req *fasthttp.RequestCtx, serve func(*call) error) {
	began := time.Now()
	c := newCall(s)
	defer c.release()
	c.req, c.conn = req, connOf(req.Conn())
	c.conn.waitingSince.Store(neverShed)
	if err := guarded(func() error { return serve(c) }); err != nil {
		c.fail(err)
	}
	if err := c.holdAnswer(); err != nil {
		req.Response.Header.Del("ETag")
		c.fail(err)
	}
	setCaching(&req.Response.Header, c.cacheableBoard())
	if c.grant != nil && req.Response.IsBodyStream() {
		c.grant.cutOffWhenRevoked(req)
	}
	switch status := cmp.Or(c.refusedWith, req.Response.StatusCode()); {
	case c.route == nil:
		s.requests.WithLabelValues("none", strconv.Itoa(status)).Inc()
		return
	case status == http.StatusOK:
		c.route.succeeded.Inc()
	default:
		s.requests.WithLabelValues(c.route.id, strconv.Itoa(status)).Inc()
	}
	c.route.seconds.Observe(time.Since(began).Seconds())
}

// handleUnreadable answers what never became a request.
func (s *Server) handleUnreadable(req *fasthttp.RequestCtx, err error) {
	s.handle(req, func(c *call) error {
		c.linger()
		if errors.As(err, new(*fasthttp.ErrSmallBuffer)) {
			return problem.New(problem.HeadersTooLarge, "the request line and headers have more than the limit of %d bytes", maxHeaderBytes)
		}
		if isTimeout(err) {
			return errSlow
		}
		return invalid("this is not an HTTP/1.1 request: %.200v", err)
	})
}

func guarded(run func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v\n%s", r, debug.Stack())
		}
	}()
	return run()
}

func (c *call) serve() error {
	needs, unfit := roleRead, c.match()
	if c.route != nil {
		needs = c.route.role
	}
	if unfit == nil {
		unfit = c.parse()
	}
	if unfit == nil && c.mayBePublic() {
		// Until it has loaded, the node does not know which boards are public. A 401 would be taken as final.
		if err := c.awaitLoaded(); err != nil {
			c.allowOrigins()
			return err
		}
	}
	if c.req.IsOptions() && c.route != nil {
		return c.preflight()
	}
	if err := c.admit(needs); err != nil {
		return err
	}
	if err := cmp.Or(unfit, c.limitRequest()); err != nil {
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
	case <-c.region.Loaded():
		return nil
	default:
	}
	select {
	case <-c.region.Loaded():
		return nil
	case <-time.After(loadPatience):
		return c.region.Ready()
	}
}
