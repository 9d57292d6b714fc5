package shard

import (
	"bytes"
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/ranking"
)

// Profiles holds each member's latest profile. A deleted one is kept, empty, so that an older one from another region
// does not return.
type Profiles struct {
	// byEntity has an index for each entity. An entry's score is its stamp, and its meta is the profile.
	byEntity map[string]*ranking.Index
	meter    *ranking.Meter
	count    int
}

type entityMember struct{ entity, member string }

func (a entityMember) compare(b entityMember) int {
	return cmp.Or(strings.Compare(a.entity, b.entity), strings.Compare(a.member, b.member))
}

// Len is the number of members who have had a profile.
func (p *Profiles) Len() int { return p.count }

// Get returns a member's profile, which is a JSON object, or "".
func (p *Profiles) Get(entity, member string) string {
	if index := p.byEntity[entity]; index != nil {
		item, _ := index.Get(member)
		return string(item.Meta)
	}
	return ""
}

// find returns nil if the member has never had a profile.
func (p *Profiles) find(who entityMember) *stored.Profile {
	if index := p.byEntity[who.entity]; index != nil {
		if item, found := index.Get(who.member); found {
			return profileOf(who.entity, item)
		}
	}
	return nil
}

func profileOf(entity string, item ranking.Item) *stored.Profile {
	return &stored.Profile{
		Entity: entity,
		Member: string(item.Member),
		Json:   slices.Clone(item.Meta),
		Stamp:  item.Score,
	}
}

func (p *Profiles) set(profile *stored.Profile) {
	index := p.byEntity[profile.Entity]
	if index == nil {
		index = new(ranking.Index)
		index.CountIn(p.meter)
		p.meter.Add(tableBytes)
		p.byEntity[profile.Entity] = index
	}
	key := ranking.Key{Score: profile.Stamp, Member: profile.Member}
	if _, existed := index.Set(key, append([]byte{}, profile.Json...)); !existed {
		p.count++
	}
}

func (p *Profiles) remove(who entityMember) {
	if index := p.byEntity[who.entity]; index != nil {
		if _, existed := index.Delete(who.member); existed {
			p.count--
		}
	}
}

// after yields the profiles that follow one, by entity and then by stamp. It yields all if last is nil.
func (p *Profiles) after(last *stored.Profile) iter.Seq[*stored.Profile] {
	return func(yield func(*stored.Profile) bool) {
		for _, entity := range slices.Sorted(maps.Keys(p.byEntity)) {
			if entity < last.GetEntity() {
				continue
			}
			index := ranking.Group{p.byEntity[entity]}
			offset := 0
			if last != nil && entity == last.Entity {
				offset = index.Ahead(ranking.Key{Score: last.Stamp, Member: last.Member}.Next())
			}
			for item := range index.From(offset) {
				if !yield(profileOf(entity, item)) {
					return
				}
			}
		}
	}
}

// placeOfProfile tells another region where a scan of the profiles has got to.
func placeOfProfile(profile *stored.Profile) string {
	return string(stored.Marshal(&stored.Profile{Entity: profile.Entity, Member: profile.Member, Stamp: profile.Stamp}))
}

// parseProfilePlace returns nil for the beginning.
func parseProfilePlace(place string) *stored.Profile {
	last := new(stored.Profile)
	if place == "" || proto.Unmarshal([]byte(place), last) != nil {
		return nil
	}
	return last
}

func profileSetBy(record *stored.Record) *stored.Profile {
	event := record.Event
	return &stored.Profile{Entity: event.Entity, Member: event.Member, Json: event.Meta, Stamp: record.Stamp}
}

func (d *Draft) latestProfile(who entityMember) *stored.Profile {
	return cmp.Or(d.profiles[who], d.state.Profiles.find(who))
}

func (d *Draft) noteProfile(record *stored.Record) {
	if d.profiles == nil {
		d.profiles = map[entityMember]*stored.Profile{}
	}
	d.profiles[entityMember{record.Event.Entity, record.Event.Member}] = profileSetBy(record)
}

// decideProfile stamps a profile later than the one that it replaces, whatever the clocks say.
func (d *Draft) decideProfile(record *stored.Record) (stored.Outcome, *problem.Error) {
	event := record.Event
	old := d.latestProfile(entityMember{event.Entity, event.Member})
	growth := len(event.Meta) - len(old.GetJson())
	if old == nil {
		growth += entryBytes + len(event.Member)
	}
	if growth > 0 {
		if refusal := d.Room.Take(growth); refusal != nil {
			return 0, refusal
		}
	}
	record.Stamp = max(event.Arrival, old.GetStamp()+1)
	d.noteProfile(record)
	if bytes.Equal(old.GetJson(), event.Meta) {
		return stored.Outcome_OUTCOME_UNCHANGED, nil
	}
	return stored.Outcome_OUTCOME_APPLIED, nil
}

// MirrorProfile takes another region's profile, unless this region has a later one.
func (d *Draft) MirrorProfile(profile *stored.Profile, origin string) {
	old := d.latestProfile(entityMember{profile.Entity, profile.Member})
	isLater := cmp.Or(cmp.Compare(profile.Stamp, old.GetStamp()), bytes.Compare(profile.Json, old.GetJson())) > 0
	if !isLater || d.state.Erasures.Of(board.Entity{Name: profile.Entity}, profile.Member) != nil {
		return
	}
	event := &stored.Event{
		Entity: profile.Entity, Member: profile.Member, Op: stored.Op_OP_PROFILE, Meta: profile.Json, Arrival: d.now,
	}
	d.noteProfile(d.add(&stored.Record{
		Event: event, Outcome: stored.Outcome_OUTCOME_APPLIED, Origin: origin, Stamp: profile.Stamp,
	}))
}
