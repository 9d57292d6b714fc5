// Package api is Rung's HTTP interface. It decodes a request, checks its key, calls package service, and encodes the
// answer.
//
// A request is checked whole before any of it is passed on, so a malformed one changes nothing. One table of routes
// drives dispatch, roles, the parameters allowed and the OpenAPI document. A handler is a function of a request.
package api

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/valyala/fasthttp"
	"github.com/valyala/fasthttp/fasthttpadaptor"

	"github.com/rungdb/rung/api/connection"
	"github.com/rungdb/rung/api/keys"
	"github.com/rungdb/rung/api/watch"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/ratelimit"
	"github.com/rungdb/rung/memory"
	"github.com/rungdb/rung/service"
)

// Limits of a request.
const (
	maxPage        = 1000
	maxBodyBytes   = 8 << 20
	maxHeaderBytes = 16 << 10
	// drainTimeout fits in the 30 s that Kubernetes allows by default.
	drainTimeout = 15 * time.Second
	// loadTimeout lets a request that comes just after the start wait for the shards.
	loadTimeout = 2 * time.Second
)

// Node is the node that a server answers for.
type Node interface {
	// Loaded is closed once the node can answer requests. Until then Service returns nil.
	Loaded() <-chan struct{}
	Service() *service.Service
	// Ready returns nil if the node can read and write every shard, and ReadyForReads if it can answer reads.
	Ready() error
	ReadyForReads() error
}

// Config is what a server needs besides its node.
type Config struct {
	// Keys is nil for a node without keys, which serves only programs on its own machine.
	Keys *keys.Ring
	// Tokens is nil for a node that takes no players' tokens.
	Tokens *keys.Tokens
	// TLS is nil for plain HTTP.
	TLS *tls.Config
	// UserReadRate is the reads a second of each user that a header or a token names, or 0 for no limit.
	UserReadRate int
	Users        *ratelimit.Users

	Memory  *memory.Budget
	Version string
	Env     env.Env
	Logger  *slog.Logger
	Metrics *prometheus.Registry
}

// Server answers HTTP requests from a node.
type Server struct {
	cfg    Config
	node   Node
	routes []*route
	// routesByDepth is keyed by the number of segments in the path.
	routesByDepth map[int][]*route
	listener      *connection.Listener
	watches       *watch.Hub
	turns         pageTurns
	writes        writeTurns
	guard         *keys.Guard

	// ctx is that of all requests. It ends when they have had their time to drain.
	ctx context.Context
	// streams counts the goroutines that write streamed answers.
	streams sync.WaitGroup

	serveMetrics  fasthttp.RequestHandler
	requests      *prometheus.CounterVec
	failedSignIns prometheus.Counter
}

// New returns a server for a socket. It starts nothing.
func New(node Node, tcp *net.TCPListener, cfg Config) *Server {
	s := &Server{cfg: cfg, node: node, routes: routes(), turns: newPageTurns(cfg.Memory, cfg.Env)}
	s.writes = newWriteTurns()
	s.listener = connection.NewListener(tcp, connection.Config{
		TLS: cfg.TLS, Memory: cfg.Memory, Env: cfg.Env, Logger: cfg.Logger, Metrics: cfg.Metrics,
	})
	s.watches = watch.NewHub(s.listener, cfg.Env, cfg.Metrics)
	s.serveMetrics = fasthttpadaptor.NewFastHTTPHandler(promhttp.HandlerFor(cfg.Metrics, promhttp.HandlerOpts{}))
	factory := promauto.With(cfg.Metrics)
	s.requests = factory.NewCounterVec(prometheus.CounterOpts{
		Name: "rung_http_requests_total",
		Help: "Requests by route and status.",
	}, []string{"route", "status"})
	s.guard = keys.NewGuard()
	s.failedSignIns = factory.NewCounter(prometheus.CounterOpts{
		Name: "rung_failed_sign_ins_total",
		Help: "Requests with a key or a token that was refused.",
	})
	seconds := factory.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "rung_http_request_seconds",
		Help:    "Time to answer, by route.",
		Buckets: prometheus.ExponentialBuckets(0.00005, 2, 18),
	}, []string{"route"})
	s.routesByDepth = map[int][]*route{}
	for _, r := range s.routes {
		r.segments = strings.Split(r.path, "/")
		s.routesByDepth[len(r.segments)] = append(s.routesByDepth[len(r.segments)], r)
		r.succeeded = s.requests.WithLabelValues(r.id, "200")
		r.seconds = seconds.WithLabelValues(r.id)
	}
	return s
}

// Run serves until ctx ends, and then lets the requests under way finish.
func (s *Server) Run(ctx context.Context) error {
	requestCtx, endRequests := context.WithCancel(context.WithoutCancel(ctx))
	s.ctx = requestCtx
	defer s.streams.Wait()
	defer endRequests()
	defer s.listener.DisconnectAll()

	server := s.newHTTPServer()
	var background sync.WaitGroup
	background.Go(func() { s.listener.Run(ctx) })
	background.Go(func() { s.watches.Run(ctx) })
	err := server.Serve(s.listener) // It returns only once the listener is closed.
	background.Wait()

	draining, cancel := context.WithTimeout(requestCtx, drainTimeout)
	defer cancel()
	if errors.Is(server.ShutdownWithContext(draining), context.DeadlineExceeded) {
		s.cfg.Logger.Warn("some requests did not finish in time", "waited", drainTimeout)
	}
	return err
}

var limitBodyPools = sync.OnceFunc(func() { fasthttp.SetBodySizePoolLimit(smallAnswerBytes, smallAnswerBytes) })

func (s *Server) newHTTPServer() *fasthttp.Server {
	limitBodyPools()
	return &fasthttp.Server{
		Handler:      func(http *fasthttp.RequestCtx) { s.handle(http, serve) },
		ErrorHandler: s.handleUnreadable,
		Logger:       serverLogger{s.cfg.Logger},
		ConnState:    connection.TrackState,

		ReadTimeout:  connection.StallTimeout,
		WriteTimeout: connection.SendTimeout,
		IdleTimeout:  connection.ParkAfter,
		// A worker without a connection is charged to no pool.
		MaxIdleWorkerDuration: time.Second,
		// The headers must fit the first buffer, and a top page goes out in one write if it fits the second.
		ReadBufferSize:  maxHeaderBytes,
		WriteBufferSize: 16 << 10,
		// The handlers read bodies, after the key is checked and against a budget.
		StreamRequestBody:            true,
		DisablePreParseMultipartForm: true,

		NoDefaultServerHeader: true,
		NoDefaultContentType:  true,
		SecureErrorLogMessage: true,
		CloseOnShutdown:       true,
	}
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

func (s *Server) handle(http *fasthttp.RequestCtx, handler handler) {
	began := s.cfg.Env.Clock.Now()
	r := newRequest(s, http)
	defer r.release()
	r.conn.MarkBusy()
	if err := recovered(func() error { return handler(r) }); err != nil {
		r.fail(err)
	}
	if err := holdAnswer(r); err != nil {
		http.Response.Header.Del("ETag")
		r.fail(err)
	}
	setCaching(&http.Response.Header, cacheableBoard(r))
	compressAnswer(r)
	if r.key != nil && http.Response.IsBodyStream() {
		cutOffWhenRevoked(r)
	}
	status := cmp.Or(r.refusedWith, http.Response.StatusCode())
	if r.route == nil {
		s.requests.WithLabelValues("none", strconv.Itoa(status)).Inc()
		return
	}
	if status == fasthttp.StatusOK {
		r.route.succeeded.Inc()
	} else {
		s.requests.WithLabelValues(r.route.id, strconv.Itoa(status)).Inc()
	}
	r.route.seconds.Observe(s.cfg.Env.Clock.Since(began).Seconds())
}

// handleUnreadable answers what never became a request.
func (s *Server) handleUnreadable(http *fasthttp.RequestCtx, err error) {
	s.handle(http, func(r *request) error {
		r.linger()
		if errors.As(err, new(*fasthttp.ErrSmallBuffer)) {
			return problem.New(problem.HeadersTooLarge,
				"the request line and headers have more than the limit of %d bytes", maxHeaderBytes)
		}
		if connection.IsTimeout(err) {
			return errSlow
		}
		return invalid("this is not an HTTP/1.1 request: %.200v", err)
	})
}

// recovered turns a panic into an error.
func recovered(run func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return run()
}
