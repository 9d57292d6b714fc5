package env

import (
	"bytes"
	"context"
	"testing"
	"time"
)

func TestASeedDecidesAFakesRandomBytes(t *testing.T) {
	first, _ := Fake(1)
	again, _ := Fake(1)
	other, _ := Fake(2)
	data := first.RandomBytes(13)
	if len(data) != 13 || !bytes.Equal(data, again.RandomBytes(13)) || bytes.Equal(data, other.RandomBytes(13)) {
		t.Errorf("seed 1 gives %x, which is not particular to it", data)
	}
}

func TestSleepEndsWithTheClockOrTheContext(t *testing.T) {
	e, clock := Fake(1)
	ctx, cancel := context.WithCancel(t.Context())
	slept := make(chan bool)
	go func() {
		slept <- e.Sleep(ctx, time.Hour)
		slept <- e.Sleep(ctx, time.Hour)
	}()
	if err := clock.BlockUntilContext(ctx, 1); err != nil {
		t.Fatal(err)
	}
	clock.Advance(time.Hour)
	if !<-slept {
		t.Error("a sleep that lasted its time reports that it was cut short")
	}
	cancel()
	if <-slept {
		t.Error("a sleep that was cut short reports that it lasted")
	}
}
