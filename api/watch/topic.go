package watch

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rungdb/rung/internal/problem"
)

// topic is a page that has watchers.
type topic struct {
	page        Page
	allocator   Allocator
	encodings   prometheus.Counter
	stopPolling context.CancelFunc

	watchers int // guarded by Hub.mu
	// upToDate is how many of the watchers have sent the latest version.
	upToDate atomic.Int64

	// refreshing guards tag, which is that of the latest version, or empty if that is not a page.
	refreshing sync.Mutex
	tag        string

	latest latestVersion
}

// refresh reads the page, and publishes a new version if the page has changed or can no longer be had.
func (t *topic) refresh() (err error) {
	t.refreshing.Lock()
	defer t.refreshing.Unlock()
	t.page.Read(func(snapshot Snapshot) {
		err = snapshot.Err
		switch {
		case err == nil && snapshot.Tag != t.tag:
			err = t.publishPage(snapshot)
		case err != nil && !problem.From(err).Code.Retryable():
			t.publishLast(fmt.Appendf(nil, "event: error\ndata: %s\n\n", snapshot.JSON))
		}
	})
	return err
}

// publishPage needs room only for the growth if nobody is still sending the version before. The watchers
// that are there thus go on when the pool is full.
func (t *topic) publishPage(snapshot Snapshot) error {
	pool := t.page.Pool
	text := slices.Concat([]byte("data: "), snapshot.JSON, []byte("\n\n"))
	lacking := versionBytes(text) - t.latest.unsharedBytes()
	if lacking > 0 {
		if !t.allocator.Take(pool, lacking) {
			return pool.Refusal(lacking)
		}
		defer pool.Return(lacking)
	}
	t.latest.publish(newVersion(pool, text, false))
	t.tag = snapshot.Tag
	t.encodings.Inc()
	return nil
}

// publishLast ends the topic's watches with a last text. A later watcher starts afresh.
func (t *topic) publishLast(text []byte) {
	t.tag = ""
	t.latest.publish(newVersion(t.page.Pool, text, true))
}

// endWith is publishLast for a caller that is not refreshing.
func (t *topic) endWith(text []byte) {
	t.refreshing.Lock()
	defer t.refreshing.Unlock()
	t.publishLast(text)
}
