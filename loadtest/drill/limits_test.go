package drill

import (
	"testing"

	"github.com/rungdb/rung/client"
)

func TestThePeakMayPassTheLimitByFifteenPercentAndTheAllowance(t *testing.T) {
	for _, c := range []struct {
		cmd    LimitsCommand
		peak   int
		passes bool
	}{
		{LimitsCommand{}, 1149, true},
		{LimitsCommand{}, 1151, false},
		{LimitsCommand{JournalAllowance: 100}, 1249, true},
		{LimitsCommand{JournalAllowance: 100}, 1251, false},
	} {
		if err := c.cmd.checkPeak(c.peak, 1000); (err == nil) != c.passes {
			t.Errorf("peak %d with allowance %d: got %v", c.peak, c.cmd.JournalAllowance, err)
		}
	}
}

func TestOnlyRefusalsForLackOfRoomAreRightAnswers(t *testing.T) {
	var a admissions
	partly := []client.Result{{Outcome: client.Applied}, {Outcome: client.Refused, Code: "memory_full"}}
	if err := a.recordBatch(2, partly, nil); err != nil {
		t.Fatal(err)
	}
	if err := a.recordBatch(1000, nil, &client.Error{Code: "busy"}); err != nil {
		t.Fatal(err)
	}
	if got, want := a.describe("events"), "1 events taken, 1,000 busy, 1 memory_full"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if a.refusedRequests != 2 {
		t.Errorf("%d requests count as refused, want 2", a.refusedRequests)
	}
	if a.recordBatch(1, nil, &client.Error{Code: "unavailable"}) == nil {
		t.Error("unavailable passed as a right answer")
	}
}
