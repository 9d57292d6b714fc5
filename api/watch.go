package api

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wait"
)

const (
	// maxWatchers leaves a third of the connections to other requests, and anonymous ones get fewer.
	maxWatchers  = 10_000
	maxAnonymous = 8000
	maxTopics    = 2000
	// A topic is looked at every watchEvery, and later by perWatcher for each that must then be sent to.
	watchEvery = 100 * time.Millisecond
	perWatcher = 100 * time.Microsecond
	// keepAlive also finds the watchers that have gone.
	keepAlive = 10 * time.Second
)

// watches shares one reading and one encoding of a page among all who watch it. Each watcher sends
// the latest version when it is ready to, so a slow one skips versions and holds nobody up.
type watches struct {
	server    *Server
	encodings prometheus.Counter
	ctx       context.Context // ends when the server stops
	end       func()

	mu       sync.Mutex
	topics   map[string]*topic
	watchers int
}

type topic struct {
	key      string
	watchers int // guarded by the watches' lock
	end      func()

	mu      sync.Mutex
	reader  call
	tag     string
	current atomic.Pointer[edition]
}

// edition is one event. It never changes, and outdated is closed when there is a later one.
type edition struct {
	text     []byte
	last     bool
	outdated chan struct{}
}

func (w *watches) init(s *Server) {
	f := promauto.With(s.cfg.Metrics)
	w.server, w.topics = s, map[string]*topic{}
	w.ctx, w.end = context.WithCancel(context.Background())
	w.encodings = f.NewCounter(prometheus.CounterOpts{Name: "rung_watch_encodings_total", Help: "Pages encoded for watchers."})
	f.NewGaugeFunc(prometheus.GaugeOpts{Name: "rung_watchers", Help: "Open watches."}, func() float64 {
		w.mu.Lock()
		defer w.mu.Unlock()
		return float64(w.watchers)
	})
}

func (w *watches) join(c *call) (*topic, error) {
	query := slices.Clone(c.query)
	slices.SortFunc(query, func(a, b [2]string) int { return strings.Compare(a[0], b[0]) })
	key := fmt.Sprintf("%q %q %t", c.board, query, c.anonymous)
	w.mu.Lock()
	defer w.mu.Unlock()
	t, watchers, topics := w.topics[key], maxWatchers, maxTopics
	if c.anonymous {
		watchers, topics = maxAnonymous, maxTopics*maxAnonymous/maxWatchers
	}
	if w.watchers >= watchers || t == nil && len(w.topics) >= topics {
		return nil, problem.New(problem.Busy, "the node has its limit of %d watchers, or of %d different pages watched", watchers, topics)
	}
	if t == nil {
		ctx, end := context.WithCancel(w.ctx)
		t = &topic{key: key, end: end, reader: call{Server: w.server, board: c.board, query: query, anonymous: c.anonymous}}
		w.topics[key] = t
		go w.follow(ctx, t)
	}
	w.watchers, t.watchers = w.watchers+1, t.watchers+1
	return t, nil
}

func (w *watches) leave(t *topic) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.watchers, t.watchers = w.watchers-1, t.watchers-1; t.watchers == 0 {
		delete(w.topics, t.key)
		t.end()
	}
}

func (w *watches) follow(ctx context.Context, t *topic) {
	for pause := watchEvery; wait.Pause(ctx, pause); {
		_, _ = w.refresh(t) // what lasts reaches the watchers as an event
		w.mu.Lock()
		pause = watchEvery + time.Duration(t.watchers)*perWatcher
		w.mu.Unlock()
	}
}

// refresh reads the page, and makes a new edition if it has changed or can no longer be had.
func (w *watches) refresh(t *topic) (*edition, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	next := &edition{outdated: make(chan struct{})}
	var out []byte
	var total int
	var tag string
	err := guarded(func() (err error) {
		out, total, tag, err = t.reader.top()
		return err
	})
	switch {
	case err == nil && tag != t.tag:
		next.text = append(t.reader.appendEnd(append([]byte("data: "), out...), total), "\n\n"...)
		w.encodings.Inc()
	case err != nil && !problem.From(err).Code.Passing():
		document, _ := json.Marshal(t.reader.describe(err)) // its text is valid
		next.text, next.last = fmt.Appendf(nil, "event: error\ndata: %s\n\n", document), true
	default:
		return t.current.Load(), err
	}
	if old := t.current.Swap(next); old != nil {
		close(old.outdated)
	}
	if t.tag = tag; out != nil {
		t.reader.out = out[:0]
	}
	return next, err
}

func (c *call) watch() error {
	w := &c.watches
	t, err := w.join(c)
	if err != nil {
		return err
	}
	first, err := w.refresh(t) // it must show every write acknowledged through this node, like any read
	if err != nil {
		w.leave(t)
		return err
	}
	c.header(http.StatusOK, "text/event-stream")
	c.setHeader("Cache-Control", "no-store")
	c.setHeader("X-Accel-Buffering", "no")
	c.req.SetBodyStream(&watcher{w, t, c.req.Conn(), first, first.text, time.NewTicker(keepAlive)}, chunked)
	return nil
}

// watcher is read, and closed, by the server after the handler has returned.
type watcher struct {
	watches *watches
	topic   *topic
	conn    net.Conn
	edition *edition
	rest    []byte
	ticker  *time.Ticker
}

func (w *watcher) Read(p []byte) (int, error) {
	if len(w.rest) == 0 {
		if w.edition.last {
			return 0, io.EOF
		}
		select {
		case <-w.edition.outdated:
			w.edition = w.topic.current.Load()
			w.rest = w.edition.text
		case <-w.ticker.C:
			w.rest = []byte(":\n\n")
		case <-w.watches.ctx.Done():
			return 0, cmp.Or(w.conn.SetWriteDeadline(time.Now().Add(time.Second)), io.EOF)
		}
		if err := w.conn.SetWriteDeadline(time.Now().Add(sendTimeout)); err != nil {
			return 0, err
		}
	}
	n := copy(p, w.rest)
	w.rest = w.rest[n:]
	return n, nil
}

func (w *watcher) Close() error {
	w.ticker.Stop()
	w.watches.leave(w.topic)
	return nil
}
