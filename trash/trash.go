// Package trash frees the deleted boards that the catalog keeps, when their time is up or their memory is needed.
package trash

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/memory"
)

const (
	lookEvery = 500 * time.Millisecond
	// A twentieth of the boards' memory is kept free, for the writes that are under way together.
	marginShare = 20
	// abandonedAfter is when a board that is still being filled from a backup is given up.
	abandonedAfter = 24 * time.Hour
	// dropTimeout is how long a write waits for the shards to let go of a board.
	dropTimeout, dropPoll = 2 * time.Second, 2 * time.Millisecond
)

// Catalog is the region's boards. routing.Catalog describes the methods.
type Catalog interface {
	Local() (*catalog.Catalog, error)
	Change(ctx context.Context, keyName string, requests ...catalog.Request) ([]catalog.Result, error)
}

// Directory says what this node owns. routing.Directory describes the methods.
type Directory interface {
	Shards() int
	CatalogSlot() int
	Owns(slot int) bool
}

// LocalShards is this node's copies of the shards. actors.Shards describes the method.
type LocalShards interface {
	Inspect(number int, look func(*shard.State)) error
}

// Clock is the region's time. clock.Clock describes the methods.
type Clock interface {
	Settled() time.Time
	Confirmed() error
}

// Keeper is safe for concurrent use.
type Keeper struct {
	// Keep is how long a deleted board is kept.
	Keep      time.Duration
	Catalog   Catalog
	Directory Directory
	Shards    LocalShards
	Clock     Clock
	Memory    *memory.Budget
	Env       env.Env
	Logger    *slog.Logger

	// freeing keeps callers who all lack room from each freeing a board.
	freeing sync.Mutex
}

// Run works until ctx ends. Every node looks after its own memory, and the catalog's owner after the time.
func (k *Keeper) Run(ctx context.Context) error {
	k.Env.Every(ctx, lookEvery, func(time.Time) {
		k.MakeRoom(ctx, 0)
		if k.Directory.Owns(k.Directory.CatalogSlot()) && k.Clock.Confirmed() == nil {
			k.freeExpired(ctx)
		}
	})
	return nil
}

func (k *Keeper) freeExpired(ctx context.Context) {
	const boardsPerLook = 1000
	boards, err := k.Catalog.Local()
	if err != nil {
		return
	}
	var expired []catalog.Request
	now := k.Clock.Settled()
	for def := range boards.Trash().ByAge() {
		age := now.Sub(time.Unix(0, def.DeletedAt))
		if age < min(k.Keep, abandonedAfter) || len(expired) == boardsPerLook {
			break
		}
		if age >= k.lifetime(def) {
			expired = append(expired, catalog.Purge{Board: def.Incarnation})
		}
	}
	if len(expired) > 0 {
		_, _ = k.Catalog.Change(ctx, "", expired...) // The next look tries again.
	}
}

func (k *Keeper) lifetime(def *board.Definition) time.Duration {
	if def.Partial {
		return abandonedAfter
	}
	return k.Keep
}

// MakeRoom frees deleted boards, oldest first, until this node has room for some bytes or there are none left. If it
// fails, the write that needed the room is refused as on any full node.
func (k *Keeper) MakeRoom(ctx context.Context, bytes int64) {
	isShort := func() bool { return k.Memory.Room() < bytes+k.Memory.StoredLimit()/marginShare }
	if !isShort() || k.oldest() == nil {
		return
	}
	k.freeing.Lock()
	defer k.freeing.Unlock()
	for def := k.oldest(); def != nil && isShort(); def = k.oldest() {
		if _, err := k.Catalog.Change(ctx, "", catalog.Purge{Board: def.Incarnation}); err != nil {
			return
		}
		k.Logger.Warn("freed a deleted board before its time, as its memory is needed", "board", def.Name)
		for deadline := k.Env.Clock.Now().Add(dropTimeout); k.isHeld(def.Incarnation); {
			if k.Env.Clock.Now().After(deadline) || !k.Env.Sleep(ctx, dropPoll) {
				return
			}
		}
	}
}

// oldest returns nil if there is no board to free.
func (k *Keeper) oldest() *board.Definition {
	boards, err := k.Catalog.Local()
	if err != nil {
		return nil
	}
	for def := range boards.Trash().ByAge() {
		if !def.Partial {
			return def
		}
	}
	return nil
}

func (k *Keeper) isHeld(incarnation board.Incarnation) (held bool) {
	if boards, err := k.Catalog.Local(); err == nil && boards.ByIncarnation(incarnation) != nil {
		return true
	}
	for number := 0; number < k.Directory.Shards() && !held; number++ {
		// A shard that this node lacks takes none of its memory.
		_ = k.Shards.Inspect(number, func(state *shard.State) { held = state.Boards.Holds(incarnation) })
	}
	return held
}
