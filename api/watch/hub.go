// Package watch sends the changes of a page to its watchers, as server-sent events.
//
// All who watch the same page share a topic, which reads and encodes the page once for them. Each watcher sends
// the latest version when it is ready to, so a slow one skips versions and holds nobody up. Every version is charged
// to a memory pool for as long as anybody holds it.
package watch

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/memory"
)

// MediaType is that of server-sent events.
const MediaType = "text/event-stream"

const (
	// maxWatchers leaves a third of the connections to other requests. Callers without a key get fewer.
	maxWatchers          = 10_000
	maxAnonymousWatchers = 8000
	maxTopics            = 2000
	maxAnonymousTopics   = maxTopics * maxAnonymousWatchers / maxWatchers

	// A topic's page is read every pollEvery, and later by delayPerWatcher for each that must then be sent to.
	pollEvery       = 100 * time.Millisecond
	delayPerWatcher = 100 * time.Microsecond
	// starvedTimeout ends the watches of a page whose changes there has been no memory for.
	starvedTimeout = 5 * time.Second
)

// Page is something that can be watched.
type Page struct {
	// Key is the same for all requests that get the same answers.
	Key string
	// Anonymous is set for callers without an API key.
	Anonymous bool
	// Pool is charged with the page's versions.
	Pool *memory.Pool
	// Read reads the page, and calls use once. It is called long after the request has been handled.
	Read func(use func(Snapshot))
}

// Snapshot is the outcome of reading a page.
type Snapshot struct {
	// JSON is the page or, if Err is set, the problem document. It is valid only until use returns.
	JSON []byte
	// Tag changes when the page does.
	Tag string
	Err error
}

// Allocator takes bytes of a pool, and may shed stalled connections to make room.
type Allocator interface {
	Take(pool *memory.Pool, bytes int64) bool
}

// Hub holds a server's topics.
type Hub struct {
	allocator Allocator
	env       env.Env
	encodings prometheus.Counter
	// running ends when Run does. It is ended under mu, so that no poller starts afterwards.
	running context.Context
	stop    context.CancelFunc
	pollers sync.WaitGroup

	mu       sync.Mutex
	topics   map[string]*topic
	watchers int
}

// NewHub starts nothing.
func NewHub(allocator Allocator, e env.Env, metrics prometheus.Registerer) *Hub {
	h := &Hub{allocator: allocator, env: e, topics: map[string]*topic{}}
	h.running, h.stop = context.WithCancel(context.Background())
	factory := promauto.With(metrics)
	h.encodings = factory.NewCounter(prometheus.CounterOpts{
		Name: "rung_watch_encodings_total", Help: "Pages encoded for watchers.",
	})
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "rung_watchers", Help: "Open watches."}, func() float64 {
		h.mu.Lock()
		defer h.mu.Unlock()
		return float64(h.watchers)
	})
	return h
}

// Run waits until ctx ends. It then ends every stream, and waits for the topics' goroutines.
func (h *Hub) Run(ctx context.Context) {
	<-ctx.Done()
	h.mu.Lock()
	h.stop()
	h.mu.Unlock()
	h.pollers.Wait()
}

// Watch begins a watch of a page. The stream must be closed.
func (h *Hub) Watch(page Page, conn Conn) (*Stream, error) {
	t, err := h.join(page)
	if err != nil {
		return nil, err
	}
	// The first event must show every write acknowledged through this node, like any read.
	if err := t.refresh(); err != nil {
		h.leave(t)
		return nil, err
	}
	return &Stream{hub: h, topic: t, conn: conn}, nil
}

func (h *Hub) join(page Page) (*topic, error) {
	watcherLimit, topicLimit := maxWatchers, maxTopics
	if page.Anonymous {
		watcherLimit, topicLimit = maxAnonymousWatchers, maxAnonymousTopics
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	t := h.topics[page.Key]
	if h.watchers >= watcherLimit || t == nil && len(h.topics) >= topicLimit {
		return nil, problem.New(problem.Busy,
			"the node has its limit of %d watchers, or of %d different pages watched", watcherLimit, topicLimit)
	}
	if t == nil {
		ctx, stopPolling := context.WithCancel(h.running)
		t = &topic{page: page, allocator: h.allocator, encodings: h.encodings, stopPolling: stopPolling}
		h.topics[page.Key] = t
		if ctx.Err() == nil {
			h.pollers.Go(func() { h.poll(ctx, t) })
		}
	}
	h.watchers++
	t.watchers++
	return t, nil
}

func (h *Hub) leave(t *topic) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.watchers--
	t.watchers--
	if t.watchers == 0 {
		delete(h.topics, t.page.Key)
		t.stopPolling()
		t.latest.close()
	}
}

// poll keeps a topic's latest version current until ctx ends.
func (h *Hub) poll(ctx context.Context, t *topic) {
	lastHadRoom := h.env.Clock.Now()
	for pause := pollEvery; h.env.Sleep(ctx, pause); {
		var err error
		if t.upToDate.Load() > 0 { // Stalled watchers cost no reads.
			err = t.refresh() // An error that lasts reaches the watchers as an event.
		}
		if !lacksRoom(err) {
			lastHadRoom = h.env.Clock.Now()
		} else if h.env.Clock.Since(lastHadRoom) > starvedTimeout {
			t.endWith(RetryEvent(h.env, time.Second, problem.From(err).Code))
		}
		h.mu.Lock()
		pause = pollEvery + time.Duration(t.watchers)*delayPerWatcher
		h.mu.Unlock()
	}
}

// lacksRoom reports a refusal that is due to the load on a node that is otherwise sound.
func lacksRoom(err error) bool {
	if err == nil {
		return false
	}
	code := problem.From(err).Code
	return code.Retryable() && !code.NodeFailure()
}

// RetryEvent asks a client to connect again. It waits up to twice the least time, so that clients do not all come
// back together. The cause is a comment, as an error event would tell the page that the watch has failed for good.
func RetryEvent(e env.Env, least time.Duration, cause problem.Code) []byte {
	delay := least + time.Duration(e.Rand.Int64N(int64(least)))
	return fmt.Appendf(nil, ": %s\nretry: %d\n\n", cause, delay.Milliseconds())
}
