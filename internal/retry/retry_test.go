package retry

import (
	"testing"
	"time"
)

func TestDelaysDoubleUpToTheLimit(t *testing.T) {
	exact := Doubling(time.Second, 5*time.Second)
	jittered := Jittered(time.Second, 5*time.Second)
	differing := 0
	for i, seconds := range []time.Duration{1, 2, 4, 5, 5} {
		want := seconds * time.Second
		if got := exact.NextBackOff(); got != want {
			t.Errorf("delay %d is %v, want %v", i, got, want)
		}
		got := jittered.NextBackOff()
		if got < want/2 || got > want {
			t.Errorf("jittered delay %d is %v, want %v to %v", i, got, want/2, want)
		}
		if got != want*3/4 {
			differing++
		}
	}
	if differing == 0 {
		t.Error("no delay has jitter")
	}
}
