package kafka

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/rungdb/rung/internal/env"
)

// activity is something that must work for messages to be taken. Its text follows "cannot" in the log.
type activity string

const (
	measuring  activity = "ask Kafka about the topic"
	consuming  activity = "read from Kafka"
	writing    activity = "write events from Kafka"
	refusing   activity = "write to the dead-letter topic"
	committing activity = "commit offsets to Kafka"
)

// warnEvery spaces out the warnings about one activity.
const warnEvery = 10 * time.Second

// health tracks which activities are failing.
type health struct {
	env    env.Env
	logger *slog.Logger

	mu      sync.Mutex
	failing map[activity]bool
	warned  map[activity]time.Time
}

// newHealth counts the consumer as down until it has measured the lag and begun to read.
func newHealth(logger *slog.Logger, e env.Env) *health {
	return &health{env: e,
		logger:  logger,
		failing: map[activity]bool{measuring: true, consuming: true},
		warned:  map[activity]time.Time{},
	}
}

// report records the outcome of the latest attempt. A failure after ctx has ended is not logged.
func (h *health) report(ctx context.Context, what activity, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		delete(h.failing, what)
		return
	}
	h.failing[what] = true
	if ctx.Err() == nil && h.env.Clock.Since(h.warned[what]) >= warnEvery {
		h.warned[what] = h.env.Clock.Now()
		h.logger.Warn("cannot "+string(what)+"; trying again", "err", err)
	}
}

func (h *health) up() float64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.failing) > 0 {
		return 0
	}
	return 1
}
