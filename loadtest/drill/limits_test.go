package drill

import (
	"testing"

	"github.com/rungdb/rung/client"
)

func TestThePeakMayPassTheLimitByFifteenPercent(t *testing.T) {
	if within, beyond := checkPeak(1149, 1000), checkPeak(1151, 1000); within != nil || beyond == nil {
		t.Errorf("a peak within the margin gives %v, and one beyond it %v", within, beyond)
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
