package features

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/cluster/routing"
	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/internal/wire"
)

const (
	// stepTimeout covers the other node's own wait for freshness.
	stepTimeout = 2*routing.ConfirmTimeout + time.Second/2
	// readPatience lets a read that met a dead node try its standby.
	readPatience = stepTimeout + time.Second
)

// parts is a region's shards, grouped by the node that will answer for them.
type parts struct {
	view *View
	list []*part
}

type part struct {
	peer      routing.Node
	shards    []uint32
	freshened bool
}

func (v *View) split() (*parts, error) {
	p, r := &parts{view: v}, v.region
	for _, shard := range r.node.Shards.AllShards() {
		holder := r.c.Directory.HolderOf(shard)
		if holder == nil {
			return nil, unavailable("no node that answers has %s, and no answer is given from the other shards alone", r.slotName(shard))
		}
		i := slices.IndexFunc(p.list, func(known *part) bool { return known.peer == holder })
		if i < 0 {
			i, p.list = len(p.list), append(p.list, &part{peer: holder})
		}
		p.list[i].shards = append(p.list[i].shards, uint32(shard))
	}
	return p, nil
}

func (p *parts) spread() board.Spread {
	return board.Spread{Def: p.view.Def, Parts: len(p.list), Ask: p.ask}
}

// ask puts one step to each node at once. With an error, it still returns the answers that came.
func (p *parts) ask(only int, q *wire.Query) ([]*wire.Answer, error) {
	v, list, timeout := p.view, p.list, stepTimeout
	if only != board.All {
		list = list[only : only+1]
	}
	if v.strong {
		timeout += 2 * routing.StrongTimeout
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	asked, answers := time.Now(), make([]*wire.Answer, len(list))
	var group errgroup.Group
	for i, part := range list {
		call := &wire.Call{Body: &wire.Call_Query{Query: p.queryFor(part, q)}}
		group.Go(func() error {
			reply, err := v.region.ask(ctx, part.peer, call)
			if answers[i] = reply.GetAnswer(); errors.Is(err, transport.ErrNoReply) {
				return unavailable("node %s did not answer", part.peer.Info().Name) // a read is safe to repeat
			}
			return err
		})
	}
	err := group.Wait()
	for _, a := range answers {
		v.Join(Freshness{AsOf: asked.Add(-time.Duration(a.GetAge())), Stale: a.GetStale()})
	}
	return answers, err
}

func (p *parts) queryFor(part *part, step *wire.Query) *wire.Query {
	q, v := proto.CloneOf(step), p.view
	q.Board, q.Period, q.Global, q.Shards = v.Def, v.Period, v.Global, part.shards
	if !part.freshened {
		part.freshened, q.Freshen = true, &wire.Freshen{Strong: v.strong}
		for _, shard := range part.shards {
			q.Freshen.Acknowledged = append(q.Freshen.Acknowledged, v.region.c.Freshener.Acknowledged(int(shard)))
			if slices.Contains(v.latest, int(shard)) {
				q.Freshen.Latest = append(q.Freshen.Latest, shard)
			}
		}
	}
	return q
}

func ints(list []uint32) []int {
	out := make([]int, len(list))
	for i, n := range list {
		out[i] = int(n)
	}
	return out
}

func (r *Region) serveQuery(q *wire.Query) (a *wire.Answer, err error) {
	shards, began := ints(q.Shards), time.Now()
	f := Freshness{AsOf: began}
	if q.Freshen != nil {
		for i, shard := range shards {
			r.c.Freshener.Acknowledge(shard, q.Freshen.Acknowledged[i])
		}
		if f, err = r.c.Freshener.Freshen(shards, ints(q.Freshen.Latest), q.Freshen.Strong); err != nil {
			return nil, err
		}
	}
	table := board.Table{Def: q.Board, Period: q.Period, Global: q.Global}
	switch a = new(wire.Answer); {
	case q.Hidden > 0:
		a.Hides, err = r.node.Shards.Hidden(shards, q.Board.GetEntity(), q.HiddenAfter, int(q.Hidden))
	case q.Export:
		a, err = r.openExport(table, shards, q.Background)
	default:
		err = r.node.Shards.Read(table, shards, func(reader board.Reader) { a = reader.Answer(q) })
	}
	if err != nil {
		return nil, err
	}
	a.Stale, a.Age = f.Stale, int64(max(began.Sub(f.AsOf), 0))
	return a, nil
}
