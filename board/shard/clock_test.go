package shard

import (
	"fmt"
	"testing"
	"time"

	"github.com/rungdb/rung/internal/stored"
)

func TestIDsFromTheFutureDoNotFillTheBudgetForGood(t *testing.T) {
	r := newRegion(t, 1)
	r.idLimit = 2 * idsPerChunk
	r.now = r.now.Add(72 * time.Hour)
	r.expect("applied", withID("fast"))
	r.now = r.now.Add(-72 * time.Hour)
	for i := 1; i < r.idLimit; i++ {
		r.expect("applied", withID(fmt.Sprint(i)))
	}
	r.expect("duplicate ids_full", withID("fast"), withID("next"))
	r.pass(IDMinimumAge + 2*time.Second)
	r.restart()
	r.expect("applied", withID("next"))
}

func TestATieTimeFromTheFutureGoesWithTheNextChange(t *testing.T) {
	r := newRegion(t, 1)
	r.now = r.now.Add(72 * time.Hour)
	r.write(plain, &stored.Event{Member: "ana", Op: stored.Op_OP_ADD, Operand: 1})
	r.now = r.now.Add(-72 * time.Hour)
	record := r.write(plain, &stored.Event{Member: "ana", Op: stored.Op_OP_ADD, Operand: 1})[0]
	if record.After.Tie != r.now.UnixNano() {
		t.Errorf("the tie time is %v ahead", time.Duration(record.After.Tie-r.now.UnixNano()))
	}
}
