package features

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/ranking"
	"github.com/rungdb/rung/regions"
)

// View is one read of a board. Its Freshness is complete once a question has been answered.
type View struct {
	board.Table
	// Freshness is that of this region's scores.
	Freshness
	Abroad []regions.Freshness // of a global read
	// Final says that the period's standings are.
	Final bool

	region *Region
	strong bool
	latest []int // shards
	ended  bool  // the period is over
	whole  bool  // this node holds every shard, and has freshened them
	// background is set for a read that no caller waits for.
	background bool
}

// Public reports that this node knows a board as one that anybody may read. It waits for nothing.
func (r *Region) Public(name string) bool {
	if !closed(r.loaded) {
		return false
	}
	c := r.node.Catalog.Current()
	return c != nil && c.Get(name).GetPublic()
}

// Read begins a read of a board. Even with an error, the view says whether it was stale.
func (r *Region) Read(name string, need Need) (View, error) {
	// What is said of other regions must not be newer than the copies that are freshened next.
	def, abroad := r.globalBoard(name, need)
	v, err := r.begin(need)
	if err != nil {
		return v, err
	}
	boards, err := r.node.Catalog.Boards()
	if err != nil {
		return v, err
	}
	if v.Def, err = boards.Find(name); err != nil && !r.c.Directory.Alone() {
		var f Freshness
		if boards, f, err = r.Boards(); err == nil { // it may have been made a moment ago
			v.Def, err = boards.Find(name)
		}
		v.Join(f)
	}
	if v.Global = need.Global; err == nil {
		err = v.choose(boards, need.Period)
	}
	switch {
	case err != nil || !need.Global || v.Final && v.Def.Sharing != nil:
		return v, err
	case v.Def.Sharing == nil:
		return v, r.Regions.Monitor.NotGlobal(v.Def)
	case def != v.Def:
		return r.Read(name, need)
	}
	v.Abroad = abroad
	if i := slices.IndexFunc(abroad, func(a regions.Freshness) bool { return a.Stale }); i >= 0 && need.Strong {
		return v, unavailable("the scores of region %s are stale here; read without consistency=strong to have them as they are", abroad[i].Region)
	}
	return v, nil
}

func (r *Region) globalBoard(name string, need Need) (*board.Definition, []regions.Freshness) {
	if catalog := r.node.Catalog.Current(); need.Global && catalog != nil {
		if def := catalog.Get(name); def.GetSharing() != nil {
			return def, r.Regions.Monitor.Freshness(def)
		}
	}
	return nil, nil
}

// Overall is the freshness of the whole answer, with the other regions' parts.
func (v *View) Overall() Freshness {
	f := v.Freshness
	for _, a := range v.Abroad {
		if !a.Retired {
			f.Join(a.Freshness)
		}
	}
	return f
}

func (r *Region) begin(need Need) (v View, err error) {
	v = View{region: r, strong: need.Strong, whole: true}
	r.node.Requests.Add(1)
	if r.c.Directory.Alone() {
		v.Freshness, err = r.c.Freshener.Freshen(nil, nil, false)
		return v, err
	}
	for _, member := range need.Members {
		if shard := board.ShardOf(member, r.Shards()); !slices.Contains(v.latest, shard) {
			v.latest = append(v.latest, shard)
		}
	}
	slots, latest := []int{r.catalogSlot()}, v.latest
	if len(latest) > 0 {
		latest = append(slices.Clone(latest), r.catalogSlot()) // or the member's board may be an old one
	}
	v.whole = !slices.ContainsFunc(r.node.Shards.AllShards(), func(shard int) bool { return r.node.Replicas.Role(shard) == wire.Role_ROLE_ABSENT })
	if v.whole {
		slots = append(slots, r.node.Shards.AllShards()...)
	}
	v.Freshness, err = r.c.Freshener.Freshen(slots, latest, need.Strong)
	return v, err
}

// answer starts again if it finds that the board's scores have been replaced.
func answer[T any](v *View, local func() (T, error), spread func(*parts) (T, error)) (T, error) {
	for tries := 0; ; tries++ {
		result, err := answerOnce(v, local, spread)
		if err == nil || err.Error() != board.ErrReplaced.Detail || tries == 3 {
			return result, err
		}
		boards, _, err := v.region.Boards()
		if err != nil {
			return result, err
		}
		v.Def = cmp.Or(boards.ByIncarnation(v.Def.Incarnation), v.Def)
	}
}

// answerOnce asks this node's copies if it has them all, and otherwise the nodes that do.
func answerOnce[T any](v *View, local func() (T, error), spread func(*parts) (T, error)) (result T, _ error) {
	r := v.region
	if v.whole {
		if result, err := local(); err == nil || r.c.Directory.Alone() || problem.From(err).Code != problem.Unavailable {
			return result, err
		}
	}
	err := r.c.Router.RetryWhileUnavailable(context.Background(), readPatience, func() error {
		p, err := v.split()
		if err == nil {
			result, err = spread(p)
		}
		return err
	})
	return result, err
}

func reading[T any](v *View, read func(board.Reader) T) func() (T, error) {
	return func() (result T, _ error) {
		node := v.region.node
		err := node.Shards.Read(v.Table, node.Shards.AllShards(), func(r board.Reader) { result = read(r) })
		return result, err
	}
}

// The methods below read what the shards have in their indexes.

func (v *View) members(members []string, ranks board.Ranks) (board.Page, error) {
	return answer(v, reading(v, func(r board.Reader) board.Page {
		page := board.Page{Entries: make([]board.Entry, 0, len(members)), Total: r.Total()}
		for _, member := range members {
			if e, ok := r.Member(member, ranks); ok {
				page.Entries = append(page.Entries, e)
			}
		}
		return page
	}), func(p *parts) (board.Page, error) { return p.spread().Members(members, ranks) })
}

func (v *View) top(offset, limit int, ranks board.Ranks) (board.Excerpt, error) {
	return answer(v, func() (board.Excerpt, error) { return v.region.node.Tops.Top(v.Table, offset, limit, ranks) },
		func(p *parts) (board.Excerpt, error) {
			page, err := p.spread().Page(offset, limit, ranks)
			return page.Excerpt(v.Def, ranks), err
		})
}

func (v *View) after(key ranking.Key, limit int, ranks board.Ranks) (board.Page, error) {
	return answer(v, reading(v, func(r board.Reader) board.Page { return r.After(key, limit) }),
		func(p *parts) (board.Page, error) { return p.spread().After(key, limit, ranks) })
}

func (v *View) around(member string, limit int, ranks board.Ranks) (board.Page, error) {
	return answer(v, reading(v, func(r board.Reader) board.Page {
		page, _ := r.Around(member, limit)
		return page
	}), func(p *parts) (board.Page, error) { return p.spread().Around(member, limit, ranks) })
}

// count returns the number of scores from least to most, and of all.
func (v *View) count(least, most int64) ([2]int, error) {
	return answer(v, reading(v, func(r board.Reader) [2]int { return [2]int{r.Count(least, most), r.Total()} }),
		func(p *parts) ([2]int, error) {
			count, total, err := p.spread().Count(least, most)
			return [2]int{count, total}, err
		})
}

// collect joins all shards' answers to a query that asks for no ranks.
func (v *View) collect(q *wire.Query) (*wire.Answer, error) {
	return answer(v, reading(v, func(r board.Reader) *wire.Answer { return r.Answer(q) }), func(p *parts) (*wire.Answer, error) {
		answers, err := p.ask(board.All, q)
		all := new(wire.Answer)
		for _, a := range answers {
			proto.Merge(all, cmp.Or(a, new(wire.Answer)))
		}
		return all, err
	})
}

func (v *View) export() (*actors.Export, error) {
	node := v.region.node
	local := func() (*actors.Export, error) {
		return node.Exports.Export(v.Table, node.Shards.AllShards(), v.background)
	}
	return answer(v, local, (*parts).export)
}

// Hidden returns up to limit of an entity's hidden members in order, starting after the given one.
func (r *Region) Hidden(entity, after string, limit int) ([]*stored.Hide, Freshness, error) {
	v, err := r.begin(Need{})
	if err != nil {
		return nil, v.Freshness, err
	}
	v.Def = board.Entity{Name: entity}.Blank()
	hides, err := answer(&v, func() ([]*stored.Hide, error) {
		return r.node.Shards.Hidden(r.node.Shards.AllShards(), entity, after, limit)
	},
		func(p *parts) (hides []*stored.Hide, _ error) {
			answers, err := p.ask(board.All, &wire.Query{Hidden: uint32(limit), HiddenAfter: after})
			for _, a := range answers {
				hides = append(hides, a.GetHides()...)
			}
			return actors.FirstHides(hides, limit), err
		})
	return hides, v.Freshness, err
}
