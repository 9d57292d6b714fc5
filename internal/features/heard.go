package features

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wire"
)

// freshAbroad is how old another region's part of an answer may be without being stale.
const freshAbroad = 3 * time.Second

// heard is how current one shard's part of another region is. See wire.Heard.
type heard struct {
	region   string
	at       time.Time // zero if never
	revision uint64
	pending  []board.Incarnation
	retired  bool
}

func (s *slot) heard() []heard {
	if list := s.abroad.Load(); list != nil {
		return *list
	}
	return nil
}

func (s *slot) hear(h heard) {
	for {
		old := s.abroad.Load()
		var next []heard
		if old != nil {
			next = slices.DeleteFunc(slices.Clone(*old), func(o heard) bool { return o.region == h.region })
		}
		if next = append(next, h); s.abroad.CompareAndSwap(old, &next) {
			return
		}
	}
}

// progress implements routing.RegionProgress.
type progress struct{ r *Region }

func (p progress) Describe(slot int) (list []*wire.Heard) {
	for _, h := range p.r.slots[slot].heard() {
		age := int64(-1)
		if !h.at.IsZero() {
			age = int64(max(time.Since(h.at), 0))
		}
		list = append(list, &wire.Heard{Region: h.region, Age: age, Revision: h.revision, Pending: h.pending, Retired: h.retired})
	}
	return list
}

// Learn takes an owner's word of other regions. Reads here then wait for the sequence that it rests on.
func (p progress) Learn(slot int, c *wire.Copy, asked time.Time) {
	r := p.r
	list := make([]heard, len(c.Heard))
	for i, h := range c.Heard {
		if list[i] = (heard{h.Region, time.Time{}, h.Revision, h.Pending, h.Retired}); h.Age >= 0 {
			list[i].at = asked.Add(-time.Duration(h.Age))
		}
	}
	r.c.Freshener.Acknowledge(slot, c.Sequence)
	r.slots[slot].abroad.Store(&list)
}

// Abroad is how current a global answer's part of another region is.
type Abroad struct {
	Region string
	// AsOf is the Unix epoch while the region's scores have yet to be taken in full.
	Freshness
	Retired bool
	// Conflict says why that region's board is not merged, if so.
	Conflict string
}

// abroadOf lists the other regions by name. With a nil board, it tells of the links alone.
func (r *Region) abroadOf(def *board.Definition) (list []Abroad) {
	now, never := time.Now(), time.Unix(0, 0)
	for _, f := range r.abroad {
		a := Abroad{Region: f.Region, Freshness: Freshness{AsOf: now}, Conflict: f.accord.Load().conflicts[def.GetName()]}
		for _, s := range r.slots[:r.Shards()] {
			all, at := s.heard(), never
			if i := slices.IndexFunc(all, func(h heard) bool { return h.region == f.Region }); i >= 0 && all[i].covers(def) {
				at = all[i].at
			}
			a.Join(Freshness{AsOf: at, Stale: now.Sub(at) > freshAbroad})
		}
		a.Stale, list = a.Stale || a.Conflict != "", append(list, a)
	}
	for _, h := range r.slots[0].heard() {
		if h.retired && r.foreignNamed(h.region) == nil {
			list = append(list, Abroad{Region: h.region, Freshness: Freshness{AsOf: h.at}, Retired: true})
		}
	}
	slices.SortFunc(list, func(a, b Abroad) int { return strings.Compare(a.Region, b.Region) })
	return list
}

func (h heard) covers(def *board.Definition) bool {
	return !h.at.IsZero() && (def == nil || def.Sharing.Since <= h.revision && !slices.Contains(h.pending, def.Incarnation))
}

// PeerStatus is another region as this node sees it.
type PeerStatus struct {
	Region string    `json:"region"`
	State  string    `json:"state" enum:"current,stale,retired"`
	AsOf   time.Time `json:"asOf,omitzero" required:"false" doc:"Up to when its writes have arrived. Absent if none has."`
	Lag    float64   `json:"lagSeconds" doc:"Since then, or since this node started."`
	Fault  string    `json:"fault,omitempty" doc:"Why it cannot be followed, or what is amiss in its --peer."`
}

// Conflict is a board that two regions define in ways that cannot be merged.
type Conflict struct {
	Board  string `json:"board"`
	Region string `json:"region"`
	Detail string `json:"detail"`
}

func (r *Region) peerStatus() (peers []PeerStatus) {
	for _, a := range r.abroadOf(nil) {
		p := PeerStatus{Region: a.Region, State: "current", AsOf: a.AsOf.UTC().Truncate(time.Millisecond)}
		if a.AsOf.Unix() == 0 {
			p.AsOf, a.AsOf = time.Time{}, r.slots[0].born
		}
		if f := r.foreignNamed(a.Region); f == nil {
			p.State = "retired"
		} else if p.Lag, p.Fault = time.Since(a.AsOf).Round(time.Millisecond).Seconds(), r.faultOf(f); a.Stale {
			p.State = "stale"
		}
		peers = append(peers, p)
	}
	return peers
}

func (r *Region) faultOf(f *foreign) string {
	a := f.accord.Load()
	if fault := cmp.Or(a.fault, *cmp.Or(f.fault.Load(), new(""))); fault != "" {
		return fault
	}
	if !slices.Contains(a.peers, r.cfg.Region) {
		return "it does not follow this region; give it --peer " + r.cfg.Region + "=…"
	}
	for _, name := range a.peers {
		if name != r.cfg.Region && r.foreignNamed(name) == nil {
			return "it follows region " + name + ", and this region does not; their global boards differ"
		}
	}
	return ""
}

func (r *Region) conflicts() (list []Conflict) {
	for _, f := range r.abroad {
		conflicts := f.accord.Load().conflicts
		for _, name := range slices.Sorted(maps.Keys(conflicts)) {
			list = append(list, Conflict{name, f.Region, conflicts[name]})
		}
	}
	return list
}

// notGlobal refuses a global read of a regional board.
func (r *Region) notGlobal(def *board.Definition) error {
	for _, f := range r.abroad {
		if cause := f.accord.Load().conflicts[def.Name]; cause != "" {
			return problem.New(problem.BoardConflict, "board %q is not merged: %s", def.Name, cause)
		}
	}
	return problem.New(problem.InvalidRequest, `scope=global needs a global board, and %q is not; define it with "global":"sum", "best" or "latest"`, def.Name)
}
