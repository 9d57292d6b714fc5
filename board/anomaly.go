package board

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/rungdb/rung/internal/pb"
)

// What makes a member stand out.
const (
	// A surge is this many times both their own usual gain and that of the board's median member.
	surgeFactor = 10
	// Few users are fewUsers who gave this share of the gain, over at least leastEvents.
	fewUsers    = 3
	fewShare    = 0.6
	leastEvents = 30
	// A surge is broad if it came from this many users, and the busiest few gave little of it.
	broadUsers = 20
	broadShare = 0.2
	// usersTracked bounds a member's users. One who gives much of the gain is among the first that many.
	usersTracked = 256
)

// Suspicion orders anomalies.
type Suspicion int

// A broad surge is what going viral looks like, and is Low; any other is Medium. Few users are High.
const (
	Low Suspicion = iota
	Medium
	High
)

// Anomaly is a member who stands out, and the evidence. Gains are in the board's units.
type Anomaly struct {
	Member           string
	Suspicion        Suspicion
	Surge, FewUsers  bool
	Gain, Usual      float64
	Events, Users    int
	BusiestUserShare float64 // of the busiest few together
}

// Detector gathers a board's gains in a recent time, and in a longer one before that.
type Detector struct {
	def              *Definition
	from, recent, to int64
	members          map[string]*gains
}

type gains struct {
	before, recent float64
	events         int
	byUser         map[uint64]float64
}

// NewDetector compares the time from recent on with that before it. All are Unix nanoseconds.
func NewDetector(def *Definition, from, recent, to int64) *Detector {
	return &Detector{def, from, recent, to, map[string]*gains{}}
}

// Arrivals passes on the board's records in a message that counted.
func Arrivals(message []byte, board Incarnation, take func(*pb.Record)) error {
	return records(message, binary.LittleEndian.AppendUint64(nil, board), func(_ int, r *pb.Record) error {
		if r.Event.Board == board && Counted(r) {
			take(r)
		}
		return nil
	})
}

// Take counts a record.
func (d *Detector) Take(r *pb.Record) {
	e, gain := r.Event, float64(r.Event.Operand)
	if e.Op == pb.Op_OP_SET || e.Op == pb.Op_OP_BEST {
		if gain = float64(r.After.GetScore()) - float64(cmp.Or(r.Before, r.After).GetScore()); d.def.Ascending {
			gain = -gain
		}
	}
	if gain <= 0 || e.Arrival < d.from || e.Arrival > d.to {
		return
	}
	g := d.members[e.Member]
	if g == nil {
		g = new(gains)
		d.members[e.Member] = g
	}
	if e.Arrival < d.recent {
		g.before += gain
		return
	}
	if g.recent, g.events = g.recent+gain, g.events+1; len(e.User) >= 8 {
		if g.byUser == nil {
			g.byUser = map[uint64]float64{}
		}
		if user := binary.LittleEndian.Uint64(e.User); len(g.byUser) < usersTracked || g.byUser[user] > 0 {
			g.byUser[user] += gain
		}
	}
}

// Anomalies lists the most suspicious first, and among equals the greatest gain.
func (d *Detector) Anomalies() (list []Anomaly) {
	var all []float64
	for _, g := range d.members {
		if g.events > 0 {
			all = append(all, g.recent)
		}
	}
	slices.Sort(all)
	var judged, concentrated int
	for member, g := range d.members {
		if g.events == 0 {
			continue
		}
		a := Anomaly{Member: member, Gain: g.recent, Usual: g.before * float64(d.to-d.recent) / float64(d.recent-d.from), Events: g.events, Users: len(g.byUser)}
		shares := slices.Sorted(maps.Values(g.byUser))
		for _, gain := range shares[max(len(shares)-fewUsers, 0):] {
			a.BusiestUserShare += gain / g.recent
		}
		a.Surge = a.Gain >= surgeFactor*max(a.Usual, all[(len(all)-1)/2])
		if a.FewUsers = a.Events >= leastEvents && a.BusiestUserShare >= fewShare; a.FewUsers {
			concentrated++
		}
		if a.Events >= leastEvents && a.Users > 0 {
			judged++
		}
		if a.Surge || a.FewUsers {
			list = append(list, a)
		}
	}
	for i := range list {
		a := &list[i]
		// Where members earn their own points, few users are the rule.
		if a.FewUsers = a.FewUsers && (concentrated < 10 || 10*concentrated < 9*judged); a.FewUsers {
			a.Suspicion = High
		} else if a.Users < broadUsers || a.BusiestUserShare > broadShare {
			a.Suspicion = Medium
		}
	}
	slices.SortFunc(list, func(a, b Anomaly) int {
		return cmp.Or(cmp.Compare(b.Suspicion, a.Suspicion), cmp.Compare(b.Gain, a.Gain), strings.Compare(a.Member, b.Member))
	})
	return slices.DeleteFunc(list, func(a Anomaly) bool { return !a.Surge && !a.FewUsers })
}
