package problem

import (
	"errors"
	"fmt"
	"testing"
	"time"
)

func TestAClientThatSeesOnlyTheStatusRetriesTheSameCodes(t *testing.T) {
	for code, status := range Statuses {
		if code.Retryable() != RetryableStatus(status) {
			t.Errorf("%s is retryable: %t, but its status %d says otherwise", code, code.Retryable(), status)
		}
	}
}

func TestFromKeepsTheCodeAndAddsTheContext(t *testing.T) {
	wrapped := fmt.Errorf("shard 3: %w", &Error{Code: Busy, Detail: "it is busy", RetryAfter: time.Second})
	want := Error{Code: Busy, Detail: "shard 3: it is busy", RetryAfter: time.Second}
	if got := From(wrapped); *got != want {
		t.Errorf("got %+v, want %+v", *got, want)
	}
	if got := From(errors.New("unavailable")).Code; got != Internal {
		t.Errorf("an error without a code is %s", got)
	}
}
