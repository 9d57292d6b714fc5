package journal

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// MaxMessageBytes is the most that one append or checkpoint section may hold.
const MaxMessageBytes = maxPayload - 1024

const (
	maxPayload = 1 << 20
	// requestTimeout bounds one exchange with the server, an fsync included.
	requestTimeout = 5 * time.Second
)

// embedded is the JetStream server and the connection to it. Outside a cluster it opens no port,
// and on a node without a seat there is only the connection.
type embedded struct {
	cfg    Config
	logger *serverLogger
	server atomic.Pointer[server.Server]
	conn   *nats.Conn
	js     jetstream.JetStream

	restarting sync.Mutex
}

func startEmbedded(cfg Config) (_ *embedded, err error) {
	e := &embedded{cfg: cfg, logger: &serverLogger{logger: cfg.Logger.With("part", "jetstream")}}
	options := []nats.Option{
		nats.MaxReconnects(-1), nats.ReconnectWait(50 * time.Millisecond), nats.ReconnectBufSize(-1), nats.NoEcho(),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { e.logger.Warnf("%v", err) }),
	}
	if cfg.Cluster != nil {
		options = append(options, cfg.Cluster.clientOption)
	}
	if cfg.Cluster == nil || cfg.Cluster.Seat > 0 {
		if err := e.start(); err != nil {
			return nil, err
		}
		options = append(options, nats.InProcessServer(e))
	}
	if e.conn, err = nats.Connect(cfg.Cluster.clientURLs(), options...); err == nil {
		e.js, err = jetstream.New(e.conn, jetstream.WithDefaultTimeout(time.Minute))
	}
	if err != nil {
		e.stop()
		return nil, fmt.Errorf("connect to the journal: %w", err)
	}
	return e, nil
}

func (e *embedded) start() error {
	options := &server.Options{
		ServerName: "rung", DontListen: true, NoSigs: true, MaxPayload: maxPayload,
		JetStream: true, StoreDir: e.cfg.Dir,
		// The default syncs every two minutes, which loses acknowledged writes.
		SyncAlways: true,
		// The default is a share of the space that is free at start. Type disk decides instead.
		JetStreamMaxStore: 1 << 60,
	}
	if e.cfg.Cluster != nil {
		e.cfg.Cluster.configure(options)
	}
	s, err := server.NewServer(options)
	if err != nil {
		return fmt.Errorf("start the journal: %w", err)
	}
	e.logger.fatal.Store(nil)
	s.SetLogger(e.logger, false, false)
	s.Start()
	if fatal := e.logger.fatal.Load(); fatal != nil {
		err = errors.New(*fatal)
	} else if !s.ReadyForConnections(time.Minute) {
		err = errors.New("not ready after a minute")
	}
	if err != nil {
		s.Shutdown()
		return fmt.Errorf("start the journal: %w", err)
	}
	e.server.Store(s)
	return nil
}

// InProcessConn lets the connection find the server again after a restart.
func (e *embedded) InProcessConn() (net.Conn, error) { return e.server.Load().InProcessConn() }

// revive restarts a server that ran out of space, as its streams keep that error for good.
// Other write errors are left standing: after a failed fsync the page cache cannot be trusted.
func (e *embedded) revive() {
	if !e.restarting.TryLock() {
		return
	}
	defer e.restarting.Unlock()
	if !e.logger.outOfSpace.Load() {
		return
	}
	e.logger.Warnf("restarting the journal, which ran out of space")
	e.stopServer()
	e.logger.outOfSpace.Store(false)
	if err := e.start(); err != nil {
		e.logger.outOfSpace.Store(true)
		e.logger.Errorf("%v", err)
	}
}

func (e *embedded) stop() {
	e.conn.Close()
	e.stopServer()
}

func (e *embedded) stopServer() {
	if s := e.server.Load(); s != nil {
		s.Shutdown()
		s.WaitForShutdown()
	}
}

// serverLogger passes the server's log on, and notes the errors that it reports nowhere else.
type serverLogger struct {
	logger     *slog.Logger
	fatal      atomic.Pointer[string]
	outOfSpace atomic.Bool
}

var routine = regexp.MustCompile(
	`(?i)stream state|waiting for routing|trying to connect to route|health ?check|` +
		`meta leader|catchup|plaintext passwords|metalayer`,
)

func (l *serverLogger) Tracef(string, ...any) {}
func (l *serverLogger) Debugf(string, ...any) {}

func (l *serverLogger) Noticef(format string, args ...any) {
	l.logger.Debug(fmt.Sprintf(format, args...))
}

// Warnf is quiet about what any unclean stop or election brings.
func (l *serverLogger) Warnf(format string, args ...any) {
	level := slog.LevelWarn
	text := fmt.Sprintf(format, args...)
	if routine.MatchString(text) {
		level = slog.LevelDebug
	}
	l.logger.Log(context.Background(), level, text)
}

func (l *serverLogger) Errorf(format string, args ...any) {
	if strings.HasPrefix(format, "JetStream out of") { // a cluster member then stops its JetStream
		l.outOfSpace.Store(true)
	}
	for _, arg := range args {
		if err, ok := arg.(error); ok &&
			(errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG)) {
			l.outOfSpace.Store(true)
		}
	}
	if text := fmt.Sprintf(format, args...); routine.MatchString(text) {
		l.logger.Debug(text)
	} else {
		l.logger.Error(text)
	}
}

func (l *serverLogger) Fatalf(format string, args ...any) {
	l.fatal.Store(new(fmt.Sprintf(format, args...)))
}
