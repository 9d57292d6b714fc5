// Package actorsystem creates Proto.Actor systems that are set up alike.
package actorsystem

import (
	"context"
	"log/slog"

	"github.com/asynkron/protoactor-go/actor"
)

// New returns an actor system whose log shows only at the debug level. Proto.Actor reports as errors some
// things that are routine here, such as a peer going away. The caller must shut the system down.
func New(logger *slog.Logger) *actor.ActorSystem {
	if !logger.Enabled(context.Background(), slog.LevelDebug) {
		logger = slog.New(slog.DiscardHandler)
	}
	return actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return logger }))
}
