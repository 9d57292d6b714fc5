package api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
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
	"github.com/rungdb/rung/memory"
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
	// starvedTimeout ends the watches of a page whose changes there has been no memory for.
	starvedTimeout = 5 * time.Second
)

const eventStreamType = "text/event-stream"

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
	key       string
	board     string
	query     [][2]string
	anonymous bool
	listener  *listener
	pool      *memory.Pool
	end       func()

	watchers int // guarded by the watches' lock
	// ready is how many of the watchers have sent all that there is.
	ready atomic.Int64

	refreshing sync.Mutex
	tag        string

	editions editions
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
		t = &topic{
			key: key, end: end, board: c.board, query: query, anonymous: c.anonymous,
			listener: c.conn.listener, pool: c.answerPool(),
		}
		w.topics[key] = t
		go w.follow(ctx, t)
	}
	w.watchers, t.watchers = w.watchers+1, t.watchers+1
	return t, nil
}

func (w *watches) leave(t *topic) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.watchers--
	t.watchers--
	if t.watchers == 0 {
		delete(w.topics, t.key)
		t.end()
		t.editions.close()
	}
}

func (w *watches) follow(ctx context.Context, t *topic) {
	lastRoom := time.Now()
	for pause := watchEvery; wait.Pause(ctx, pause); {
		var err error
		if t.ready.Load() > 0 { // stalled watchers cost no reads
			err = w.refresh(t) // an error that lasts reaches the watchers as an event
		}
		if err == nil || problem.From(err).Code.Status() != http.StatusTooManyRequests {
			lastRoom = time.Now()
		} else if time.Since(lastRoom) > starvedTimeout {
			w.finish(t, appendRetry(nil, time.Second, problem.From(err).Code))
		}
		w.mu.Lock()
		pause = watchEvery + time.Duration(t.watchers)*perWatcher
		w.mu.Unlock()
	}
}

// finish ends a topic's watches with a last text. A later watcher starts afresh.
func (w *watches) finish(t *topic, text []byte) {
	t.refreshing.Lock()
	defer t.refreshing.Unlock()
	t.tag = ""
	t.editions.publish(newEdition(t.pool, text, true))
}

// refresh reads the page, and makes a new edition if it has changed or can no longer be had.
func (w *watches) refresh(t *topic) error {
	t.refreshing.Lock()
	defer t.refreshing.Unlock()
	reader := newCall(w.server)
	defer reader.release()
	reader.board, reader.query, reader.anonymous = t.board, append(reader.query, t.query...), t.anonymous
	var out []byte
	var total int
	var tag string
	err := guarded(func() (err error) {
		out, total, tag, err = reader.top()
		return err
	})
	switch {
	case err == nil && tag != t.tag:
		text := slices.Concat([]byte("data: "), out, reader.appendEnd(nil, total), []byte("\n\n"))
		if err := t.publishPage(text); err != nil {
			return err
		}
		t.tag = tag
		w.encodings.Inc()
	case err != nil && !problem.From(err).Code.Retryable():
		document, _ := json.Marshal(reader.describe(err)) // its text is valid
		t.tag = ""
		t.editions.publish(newEdition(t.pool, fmt.Appendf(nil, "event: error\ndata: %s\n\n", document), true))
	}
	return err
}

// publishPage needs room only for the growth if nobody is still sending the edition before. The watchers
// that are there thus go on when the pool is full.
func (t *topic) publishPage(text []byte) error {
	lacking := editionBytes(text) - t.editions.unsharedBytes()
	if lacking > 0 {
		if !t.listener.take(t.pool, lacking) {
			return t.pool.Refusal(lacking)
		}
		defer t.pool.Return(lacking)
	}
	t.editions.publish(newEdition(t.pool, text, false))
	return nil
}

func (c *call) watch() error {
	if err := c.conn.hold(c.answerPool(), 0); err != nil {
		return err
	}
	w := &c.watches
	t, err := w.join(c)
	if err != nil {
		return err
	}
	// The first page must show every write acknowledged through this node, like any read.
	if err := w.refresh(t); err != nil {
		w.leave(t)
		return err
	}
	c.header(http.StatusOK, eventStreamType)
	c.setHeader("X-Accel-Buffering", "no")
	c.req.SetBodyStream(&watcher{w, t, c.conn}, chunked)
	return nil
}

// fromEventSource reports a watch by a client that any status but 200 ends for good, as it does a browser's.
func (c *call) fromEventSource() bool {
	return c.route != nil && c.route.id == "watch" && c.req.IsGet() &&
		bytes.Contains(c.req.Request.Header.Peek("Accept"), []byte(eventStreamType))
}

// askToReconnect refuses with a stream that ends at once.
func (c *call) askToReconnect(p problemDocument) {
	c.retryAfter = max(c.retryAfter, time.Second)
	c.header(http.StatusOK, eventStreamType)
	c.req.SetBody(appendRetry(nil, c.retryAfter, p.Code))
}

// appendRetry waits up to twice the least time, so that clients do not all come back together. The cause is a
// comment, as an error event would tell the page that the watch has failed for good.
func appendRetry(dst []byte, least time.Duration, cause problem.Code) []byte {
	return fmt.Appendf(dst, ": %s\nretry: %d\n\n", cause, (least + rand.N(least)).Milliseconds())
}

// watcher is written out, and closed, by the server after the handler has returned.
type watcher struct {
	watches *watches
	topic   *topic
	conn    *conn
}

// SupportsBodyWriteTo has fasthttp call WriteTo, which needs no copy of an edition, instead of Read.
func (w *watcher) SupportsBodyWriteTo() bool { return true }
func (w *watcher) Read([]byte) (int, error)  { return 0, errors.ErrUnsupported }

// WriteTo returns no count, as fasthttp has no use for one.
func (w *watcher) WriteTo(to io.Writer) (int64, error) {
	for {
		e := w.topic.editions.acquire()
		outdated, last := e.outdated, e.last
		err := w.send(to, e.text)
		e.release()
		if err != nil || last {
			return 0, err
		}
		more, err := w.await(to, outdated)
		if !more {
			return 0, err
		}
	}
}

// await reports whether there is a later edition to send.
func (w *watcher) await(to io.Writer, outdated <-chan struct{}) (bool, error) {
	w.topic.ready.Add(1)
	defer w.topic.ready.Add(-1)
	for {
		select {
		case <-outdated:
			return true, nil
		case <-w.watches.ctx.Done():
			return false, w.conn.SetWriteDeadline(time.Now().Add(time.Second))
		case <-w.conn.cut:
			return false, net.ErrClosed
		case <-time.After(keepAlive):
			if err := w.send(to, []byte(":\n\n")); err != nil {
				return false, err
			}
		}
	}
}

func (w *watcher) send(to io.Writer, text []byte) error {
	w.conn.startWaiting()
	defer w.conn.waitingSince.Store(shedLast)
	if err := w.conn.SetWriteDeadline(time.Now().Add(sendTimeout)); err != nil {
		return err
	}
	_, err := to.Write(text)
	return err
}

func (w *watcher) Close() error {
	w.watches.leave(w.topic)
	return nil
}
