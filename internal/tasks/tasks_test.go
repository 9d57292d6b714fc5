package tasks

import (
	"context"
	"testing"
)

func TestStopWaitsForTasksAndRefusesLaterOnes(t *testing.T) {
	group := NewGroup()
	finished := false
	group.Go(func(ctx context.Context) {
		<-ctx.Done()
		finished = true
	})
	group.Stop()
	if !finished {
		t.Error("Stop returned while a task was running")
	}
	if group.Go(func(context.Context) { t.Error("a task ran after Stop") }) {
		t.Error("a stopped group took a task")
	}
}
