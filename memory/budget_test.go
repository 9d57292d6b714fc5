package memory

import (
	"testing"

	"github.com/rungdb/rung/internal/problem"
)

func newBudget(t *testing.T, limit int64) *Budget {
	b, err := NewBudget(limit, 0)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func fill(p *Pool) {
	for p.Take(64 * KiB) {
		continue
	}
}

func TestAllUsesTogetherStayWithinTheLimit(t *testing.T) {
	for _, limit := range []int64{150 * MiB, 2 * GiB, 64 * GiB} {
		for _, storedShare := range []int64{0, 50, 100} {
			b := newBudget(t, limit)
			b.AddStored(b.StoredLimit() * storedShare / 100)
			total := min(programBytes, limit/4) + b.Stored() + b.IDBytes() + b.GarbageBytes()
			total += int64(b.RateLimitedUsers()) * userBytes
			for _, p := range b.Pools() {
				fill(p)
				total += p.Used()
			}
			if total > limit || b.StoredLimit() < limit/3 {
				t.Errorf("of %s, %s can be used and %s stored", Size(limit), Size(total), Size(b.StoredLimit()))
			}
		}
	}
}

func TestNoPoolTakesAnothersShareOrTheRoomForScores(t *testing.T) {
	b := newBudget(t, GiB)
	room := b.Room()
	fill(b.Public)
	if !b.Requests.Take(GiB/16) || b.Room() != room || b.Public.OverCapacity() {
		t.Errorf("after one pool is full there is room for %s of %s", Size(b.Room()), Size(room))
	}
	b.AddStored(room / 2)
	if !b.Public.OverCapacity() || b.Requests.OverCapacity() {
		t.Error("it is not just the borrower who must give memory back")
	}
}

func TestARefusalSaysWhetherWaitingHelps(t *testing.T) {
	b := newBudget(t, 150*MiB)
	b.AddStored(b.Room())
	var first, second Reservation
	if err := first.Resize(b.Requests, 30*MiB); problem.From(err).Code != problem.MemoryFull {
		t.Errorf("more than can ever be had gives %v", err)
	}
	if err := first.Resize(b.Requests, 12*MiB); err != nil {
		t.Errorf("the only taker is refused: %v", err)
	}
	if err := second.Resize(b.Requests, MiB); problem.From(err).Code != problem.Busy {
		t.Errorf("a second taker gets %v", err)
	}
	first.Release()
	if used := b.Requests.Used(); used != 0 {
		t.Errorf("%d bytes are left in use", used)
	}
}

func TestIDsMayTakeHalfTheLimit(t *testing.T) {
	if _, err := NewBudget(GiB, GiB); err == nil {
		t.Error("ids may take all the memory")
	}
}
