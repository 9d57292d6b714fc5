package shard

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/rungdb/rung/internal/stored"
)

// entryMeta is an entry's meta and where it came from. The zero value is no meta.
type entryMeta struct {
	json []byte
	// arrival is that of the event that brought it. Regions merge by it.
	arrival int64
	// op is that event's operation. It is unspecified in entries of the first release.
	op stored.Op
}

func metaOf(e *stored.Event) entryMeta {
	if len(e.Meta) == 0 {
		return entryMeta{}
	}
	return entryMeta{json: e.Meta, arrival: e.Arrival, op: e.Op}
}

// describesScore reports that the meta came with a best, and so is wrong beside any other score.
func (m entryMeta) describesScore() bool { return m.op == stored.Op_OP_BEST }

// metaEffect is what an event that is taken does to its entry's meta.
type metaEffect int

const (
	metaKept metaEffect = iota
	// metaReplaced stores the event's meta, even if that is empty.
	metaReplaced
	// metaOutdated is for a new score that comes without meta. It removes meta that described the old one.
	metaOutdated
	// metaContested is for a best with the score and the time of the one that stands. The greater meta
	// wins, so that their order of arrival plays no part.
	metaContested
)

// effectOnMeta takes the standings before and after the event, as evaluate gives them.
func effectOnMeta(e *stored.Event, before, after *stored.Standing) metaEffect {
	switch {
	case before == nil || after == nil:
		return metaReplaced
	case e.Op == stored.Op_OP_BEST && after == before:
		if len(e.Meta) > 0 && e.Operand == before.Score && bytes.Equal(e.Further, before.Further) &&
			e.Time() == before.Tie {
			return metaContested
		}
		return metaKept
	case len(e.Meta) > 0:
		return metaReplaced
	case after != before && (e.Op == stored.Op_OP_BEST || e.Op == stored.Op_OP_SET):
		return metaOutdated
	}
	return metaKept
}

// replaces reports whether an event's meta takes the place of the old one.
func (effect metaEffect) replaces(old, sent entryMeta) bool {
	switch effect {
	case metaOutdated:
		return old.describesScore()
	case metaContested:
		return !old.describesScore() || bytes.Compare(sent.json, old.json) > 0
	}
	return effect == metaReplaced
}

// changeMeta notes in a record what its event does to the entry's meta, and returns the meta that results.
func changeMeta(r *stored.Record, old entryMeta, after *stored.Standing) entryMeta {
	sent := metaOf(r.Event)
	if len(sent.json) == 0 && len(old.json) == 0 {
		return old
	}
	if !effectOnMeta(r.Event, r.Before, after).replaces(old, sent) {
		if len(sent.json) > 0 {
			r.MetaChange = &stored.MetaChange{Ignored: true}
		}
		return old
	}
	r.MetaChange = replacing(old, sent)
	return sent
}

func replacing(old, next entryMeta) *stored.MetaChange {
	change := &stored.MetaChange{OldOp: old.op, OldTime: old.arrival}
	if !bytes.Equal(old.json, next.json) {
		change.Old = append([]byte{}, old.json...)
	}
	return change
}

// metaSetBy returns the meta that a record gives its entry, and false if it leaves that alone.
func metaSetBy(r *stored.Record) (entryMeta, bool) {
	e, change := r.Event, r.MetaChange
	switch {
	case change == nil:
		return entryMeta{json: e.Meta, arrival: e.Arrival}, len(e.Meta) > 0
	case change.Ignored:
		return entryMeta{}, false
	case e.Op == stored.Op_OP_VOID:
		return entryMeta{json: e.Meta, arrival: change.Time, op: change.Op}, true
	}
	return metaOf(e), true
}

// metaReplay works out the meta that an entry would have without some of its events. The meta at the
// start of the replay shows only in the first record that replaced it, so the steps wait for that.
type metaReplay struct {
	// earlier is the last meta in the records before the replay. It stands in for the initial meta
	// if the record that replaced that is of the first release, and does not have it.
	earlier entryMeta
	initial *entryMeta
	steps   []metaStep
}

type metaStep struct {
	effect metaEffect
	sent   entryMeta
}

// observe takes each record of the replay, as it was journaled.
func (m *metaReplay) observe(r *stored.Record) {
	_, replaced := metaSetBy(r)
	if m.initial != nil || !r.Taken() || r.NoEffect || !replaced {
		return
	}
	change := r.MetaChange
	switch {
	case r.Before == nil:
		m.initial = new(entryMeta)
	case change == nil:
		m.initial = &m.earlier
	case change.Old == nil:
		m.initial = &entryMeta{json: r.Event.Meta, arrival: change.OldTime, op: change.OldOp}
	default:
		m.initial = &entryMeta{json: change.Old, arrival: change.OldTime, op: change.OldOp}
	}
}

// step takes an event that still counts.
func (m *metaReplay) step(effect metaEffect, sent entryMeta) {
	isRepeat := len(m.steps) > 0 && effect == metaOutdated && m.steps[len(m.steps)-1].effect == metaOutdated
	if effect == metaKept || isRepeat {
		return
	}
	if effect == metaReplaced {
		m.steps = m.steps[:0]
	}
	m.steps = append(m.steps, metaStep{effect, sent})
}

// restore has a void's record bring back the meta that the remaining events give.
func (m *metaReplay) restore(void *stored.Record, current entryMeta) {
	m.initial = cmp.Or(m.initial, &current) // For the next of several voids, current is another.
	meta := *m.initial
	for _, step := range m.steps {
		if step.effect.replaces(meta, step.sent) {
			meta = step.sent
		}
	}
	if void.After == nil {
		meta = entryMeta{}
	}
	if bytes.Equal(meta.json, current.json) && meta.op == current.op {
		return
	}
	void.Event.Meta = slices.Clone(meta.json)
	void.MetaChange = replacing(current, meta)
	void.MetaChange.Op = meta.op
	void.MetaChange.Time = meta.arrival
}
