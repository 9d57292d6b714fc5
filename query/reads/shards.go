package reads

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/cluster/routing"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/query"
	"github.com/rungdb/rung/query/parts"
)

const (
	// rerouteTimeout lets a read that met a dead node try its standby.
	rerouteTimeout = parts.StepTimeout + time.Second
	// maxReplacements is how often one read starts again because the board's scores were replaced, or a shard
	// has yet to convert them. It pauses for replacementPause before each but the first of those.
	maxReplacements  = 50
	replacementPause = 20 * time.Millisecond
)

// readMemory runs a read on the shards' indexes, with some erased slots added. On this node, the whole read takes
// place under one holding of the shards' locks.
func readMemory[T any](
	ctx context.Context, v *View, erased query.ErasedSlots, read func(query.Source) (T, error),
) (T, error) {
	local := func() (result T, readErr error) {
		err := v.reader.cfg.Shards.Read(v.Table, v.reader.allShards, func(shards *query.Shards) {
			result, readErr = read(erased.AddTo(shards))
		})
		if err != nil {
			return result, err
		}
		return result, readErr
	}
	remote := func(nodes []*parts.Remote) (T, error) { return read(erased.AddTo(v.merge(nodes))) }
	return readShards(ctx, v, local, remote)
}

// askHolders returns answers that between them cover each shard once.
func askHolders[T any](ctx context.Context, v *View, ask func(parts.Holder) (T, error)) ([]T, error) {
	local := func() ([]T, error) {
		answer, err := ask(v.reader.localHolder())
		return []T{answer}, err
	}
	remote := func(nodes []*parts.Remote) ([]T, error) {
		return query.AskEach(nodes, func(node *parts.Remote) (T, error) { return ask(node) })
	}
	return readShards(ctx, v, local, remote)
}

// readShards is readShardsOnce, but starts again with the board's new definition if its scores have been replaced.
func readShards[T any](
	ctx context.Context, v *View, local func() (T, error), remote func([]*parts.Remote) (T, error),
) (T, error) {
	for replacements := 0; ; replacements++ {
		result, err := readShardsOnce(ctx, v, local, remote)
		if err == nil || !errors.Is(err, shard.ErrReplaced) || replacements == maxReplacements {
			return result, err
		}
		boards, _, err := v.reader.cfg.FreshCatalog.Read()
		if err != nil {
			return result, err
		}
		def := cmp.Or(boards.ByIncarnation(v.Def.Incarnation), v.Def)
		if def.LastConversion() != v.Def.LastConversion() { // The question was put in the old form.
			return result, shard.ErrConverting
		}
		v.Def = def
		if replacements > 0 && !v.reader.cfg.Env.Sleep(ctx, replacementPause) {
			return result, ctx.Err()
		}
	}
}

// readShardsOnce calls local if this node has all the shards, and otherwise remote with the nodes that do.
func readShardsOnce[T any](
	ctx context.Context, v *View, local func() (T, error), remote func([]*parts.Remote) (T, error),
) (result T, err error) {
	cfg := &v.reader.cfg
	if v.allLocal {
		result, err = local()
		if !problem.Reroutable(err) || cfg.Directory.Alone() {
			return result, err
		}
		// A shard has left this node since the read began.
	}
	err = cfg.Router.RetryWhileUnavailable(ctx, rerouteTimeout, func() error {
		nodes, err := v.splitShards()
		if err != nil {
			return err
		}
		result, err = remote(nodes)
		for _, node := range nodes {
			v.Join(node.Freshness())
		}
		return err
	})
	return result, err
}

func (r *Reader) localHolder() parts.Local {
	return parts.Local{States: r.cfg.Shards, Exports: r.cfg.Exports, Teams: r.cfg.Teams, Shards: r.allShards}
}

// splitShards groups the region's shards by the node that will answer for them, which may be this one.
func (v *View) splitShards() ([]*parts.Remote, error) {
	cfg := &v.reader.cfg
	var holders []routing.Node
	var shards [][]parts.Shard // by holder
	for _, shard := range v.reader.allShards {
		holder := cfg.Directory.HolderOf(shard)
		if holder == nil {
			return nil, unavailable("no node that answers has %s, and no answer is given from the other shards alone",
				cfg.Directory.SlotName(shard))
		}
		i := slices.Index(holders, holder)
		if i < 0 {
			i = len(holders)
			holders = append(holders, holder)
			shards = append(shards, nil)
		}
		shards[i] = append(shards[i], parts.Shard{
			Number:       shard,
			Acknowledged: cfg.Freshener.Acknowledged(shard),
			Latest:       slices.Contains(v.latest, shard),
		})
	}
	nodes := make([]*parts.Remote, len(holders))
	for i, holder := range holders {
		nodes[i] = parts.NewRemote(cfg.Env, holder, shards[i], v.strong)
	}
	return nodes, nil
}

func (v *View) merge(nodes []*parts.Remote) *query.Merged {
	list := make([]query.Part, len(nodes))
	for i, node := range nodes {
		list[i] = node.Part(v.Table)
	}
	return query.NewMerged(v.Def, list)
}
