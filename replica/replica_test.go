package replica

import (
	"math/rand/v2"
	"testing"

	"github.com/rungdb/rung/journal/entry"
)

// fixture is a replica and a journal of one slot.
type fixture struct {
	*Replica
	heads *entry.Heads
}

func newOwner(t *testing.T) fixture {
	f := fixture{New(0, rand.New(rand.NewPCG(1, 1))), &entry.Heads{Slots: make([]entry.Head, 1)}}
	f.Loaded(entry.Position{})
	f.TakeOver()
	f.commit(f.Ready().Propose, true)
	if !f.CanAppend() {
		t.Fatal("the fence has not made the replica the owner")
	}
	return f
}

func (f fixture) commit(e *entry.Entry, own bool) Ready {
	verdict := f.heads.Apply(e)
	f.Step(&entry.Delivery{Entry: *e, Verdict: verdict, Own: own, Head: f.heads.Slots[0]})
	return f.Ready()
}

func (f fixture) append() *entry.Entry {
	f.Append(entry.Entry{Payload: []byte("x")})
	return f.Ready().Propose
}

func TestAnAppendOfUnknownOutcomeLandsOnce(t *testing.T) {
	f := newOwner(t)
	batch := f.append()
	for range UnknownAfter {
		f.Tick()
	}
	if f.Ready().Outcome != Unknown || f.CanAppend() {
		t.Error("a late append is not unknown, or lets another begin")
	}
	first := f.commit(batch, true)
	second := f.commit(batch, true)
	if first.Outcome != Committed || second.Outcome != Pending || len(second.Replay) > 0 || f.Position().Sequence != 2 {
		t.Errorf("the append ends with %+v, and its duplicate with %+v", first, second)
	}
}

func TestAnotherFenceEndsOwnershipAndTheAppend(t *testing.T) {
	f := newOwner(t)
	f.append()
	if ready := f.commit(&entry.Entry{Kind: entry.Fence, Writer: 2, Sequence: 1}, false); ready.Outcome != Fenced ||
		f.Role() != Standby {
		t.Errorf("the replica has the role %v, and %+v", f.Role(), ready)
	}
}

func TestAnAppendAmongSkippedEntriesIsReadBack(t *testing.T) {
	f := newOwner(t)
	batch := f.append()
	f.heads.Apply(batch)
	f.Step(&entry.Delivery{Skipped: true, Head: f.heads.Slots[0]})
	ready := f.Ready()
	if ready.Outcome != Lost || ready.Fetch == nil || ready.Fetch.Through != 2 {
		t.Fatalf("after the gap the replica wants %+v", ready)
	}
	f.Fetched(ready.Fetch.After, [][]byte{batch.Payload})
	if replayed := f.Ready().Replay; len(replayed) != 1 || f.Role() != Standby {
		t.Errorf("the replica replays %v in the role %v", replayed, f.Role())
	}
}
