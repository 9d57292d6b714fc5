// Package anomaly finds the members of a board whose recent gains stand out.
package anomaly

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/intmath"
	"github.com/rungdb/rung/internal/stored"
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
	// usersCounted is the most users that an anomaly reports.
	usersCounted = 256
)

// MaxAnomalies is the most that a Detector lists.
const MaxAnomalies = 1000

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
	Gain             int64
	Usual            float64
	Events, Users    int
	BusiestUserShare float64 // of the busiest few together
}

// Detector gathers a board's gains in a recent time, and in a longer one before that. It takes one
// shard's records at a time. Of earlier shards it keeps one number for each active member, and the
// few members who may yet be listed.
type Detector struct {
	def              *board.Definition
	from, recent, to int64

	shard shardGains

	recentGains []float64
	candidates  []Anomaly
	// Of the members with enough events, judged have users, and concentrated have few users.
	judged, concentrated int
}

// NewDetector compares the time from recent on with that before it. All are Unix nanoseconds.
func NewDetector(def *board.Definition, from, recent, to int64) *Detector {
	return &Detector{def: def, from: from, recent: recent, to: to}
}

// Bytes is the detector's memory, but for its bounded list of candidates.
func (d *Detector) Bytes() int64 { return int64(d.shard.bytes() + 8*cap(d.recentGains)) }

// Take counts a record.
func (d *Detector) Take(r *stored.Record) {
	e := r.Event
	gain := e.Operand
	if e.Op == stored.Op_OP_SET || e.Op == stored.Op_OP_BEST {
		from, to := cmp.Or(r.Before, r.After).GetScore(), r.After.GetScore()
		if d.def.Ascending {
			from, to = to, from
		}
		gain = intmath.Widen(to).Plus(intmath.Multiply(from, -1)).Clamp()
	}
	if gain <= 0 || e.Arrival < d.from || e.Arrival > d.to {
		return
	}
	member := d.shard.find(e.Member)
	gains := &d.shard.members[member]
	if e.Arrival < d.recent {
		gains.before += float64(gain)
		return
	}
	gains.recent += min(gain, math.MaxInt64-gains.recent)
	gains.events++
	if len(e.User) >= 8 {
		d.shard.gifts = append(d.shard.gifts, gift{member, binary.LittleEndian.Uint64(e.User), float64(gain)})
	}
}

// EndShard follows the last record of a shard's members.
func (d *Detector) EndShard() {
	for member, byUser := range d.shard.withUsers() {
		gains := &d.shard.members[member]
		if gains.events == 0 {
			continue
		}
		d.recentGains = append(d.recentGains, float64(gains.recent))
		a := d.describe(gains, byUser)
		if a.Events >= leastEvents && a.Users > 0 {
			d.judged++
		}
		if a.FewUsers {
			d.concentrated++
		}
		if a.Surge || a.FewUsers {
			a.Member = string(d.shard.name(member))
			d.candidates = append(d.candidates, a)
		}
		if len(d.candidates) >= 8*MaxAnomalies {
			d.dropLesserCandidates()
		}
	}
	d.shard = shardGains{}
}

// describe judges a member by their own gains alone. It sorts byUser.
func (d *Detector) describe(gains *memberGains, byUser []float64) Anomaly {
	a := Anomaly{Gain: gains.recent, Events: int(gains.events), Users: min(len(byUser), usersCounted)}
	a.Usual = gains.before * float64(d.to-d.recent) / float64(d.recent-d.from)
	slices.Sort(byUser)
	for _, gain := range byUser[max(len(byUser)-fewUsers, 0):] {
		a.BusiestUserShare += gain / float64(gains.recent)
	}
	a.Surge = float64(a.Gain) >= surgeFactor*a.Usual
	a.FewUsers = a.Events >= leastEvents && a.BusiestUserShare >= fewShare
	return a
}

func (a *Anomaly) isBroad() bool { return a.Users >= broadUsers && a.BusiestUserShare <= broadShare }

func byGain(a, b Anomaly) int {
	return cmp.Or(cmp.Compare(b.Gain, a.Gain), strings.Compare(a.Member, b.Member))
}

// dropLesserCandidates keeps the greatest gains of each kind. Whatever the rest of the board is like,
// no other candidate can be among the first MaxAnomalies.
func (d *Detector) dropLesserCandidates() {
	slices.SortFunc(d.candidates, byGain)
	var withFewUsers, broadSurges, otherSurges int
	d.candidates = slices.DeleteFunc(d.candidates, func(a Anomaly) bool {
		keep := false
		count := func(kind *int) {
			*kind++
			keep = keep || *kind <= MaxAnomalies
		}
		if a.FewUsers {
			count(&withFewUsers)
		}
		if a.Surge && a.isBroad() {
			count(&broadSurges)
		} else if a.Surge {
			count(&otherSurges)
		}
		return !keep
	})
}

// Anomalies lists the most suspicious first, and among equals the greatest gain. It ends the detector.
func (d *Detector) Anomalies() (list []Anomaly) {
	d.EndShard()
	if len(d.candidates) == 0 {
		return nil
	}
	slices.Sort(d.recentGains)
	median := d.recentGains[(len(d.recentGains)-1)/2]
	// Where members earn their own points, few users are the rule.
	fewUsersStandOut := d.concentrated < 10 || 10*d.concentrated < 9*d.judged
	for _, a := range d.candidates {
		a.Surge = a.Surge && float64(a.Gain) >= surgeFactor*median
		a.FewUsers = a.FewUsers && fewUsersStandOut
		switch {
		case a.FewUsers:
			a.Suspicion = High
		case !a.Surge:
			continue
		case !a.isBroad():
			a.Suspicion = Medium
		}
		list = append(list, a)
	}
	slices.SortFunc(list, func(a, b Anomaly) int { return cmp.Or(cmp.Compare(b.Suspicion, a.Suspicion), byGain(a, b)) })
	return list[:min(len(list), MaxAnomalies)]
}
