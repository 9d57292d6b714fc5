package kafka

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rungdb/rung/backup/queues"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/service"
)

// writeAgainAfter is the pause after a write that got no event any further.
const writeAgainAfter = 200 * time.Millisecond

// delivery takes the events of one poll to the journal or to the dead-letter topic.
type delivery struct {
	env     env.Env
	scores  Submitter
	queues  *queues.Tracker
	letters *deadLetters
	health  *health
	// restored is the region's last restore when the session began.
	restored uint64

	// pending are the events that have yet to be written, in order.
	pending []pendingEvent
}

// run moves the cursors past the records, once every event has been dealt with. After an error the
// cursors must not be used again.
func (d *delivery) run(ctx context.Context, fetches kgo.Fetches, cursors map[int32]*cursor) error {
	var dead []*kgo.Record
	for r := range fetches.RecordsAll() {
		c := cursors[r.Partition]
		if c == nil {
			return fmt.Errorf("partition %d was fetched, but is not assigned", r.Partition)
		}
		source := c.sourceOf(r)
		if r.Attrs.IsControl() {
			continue
		}
		events, err := decodeMessage(r, source)
		if err != nil {
			dead = append(dead, deadLetter(r, notInArray, problem.From(err)))
		}
		d.pending = append(d.pending, events...)
		// A poll is decoded in parts, as each of its messages may hold thousands of events.
		if len(d.pending) >= eventsPerWrite {
			if err := d.flush(ctx, dead, cursors); err != nil {
				return err
			}
			dead = nil
		}
	}
	if err := d.flush(ctx, dead, cursors); err != nil {
		return err
	}
	d.health.report(ctx, writing, nil)
	for r := range fetches.RecordsAll() {
		cursors[r.Partition].pass(r)
	}
	return nil
}

// flush deals with all the decoded events. Letters go first, since a write may take a mark past their events.
func (d *delivery) flush(ctx context.Context, dead []*kgo.Record, cursors map[int32]*cursor) error {
	for {
		err := d.letters.write(ctx, dead)
		if err != nil || len(d.pending) == 0 {
			return err
		}
		dead, err = d.writeSome(ctx, cursors)
		if err != nil {
			return err
		}
	}
}

// writeSome writes the first events, keeps those to be tried again, and returns letters for the refused.
func (d *delivery) writeSome(ctx context.Context, cursors map[int32]*cursor) (dead []*kgo.Record, _ error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	restored, err := d.queues.Restored(ctx)
	if err != nil {
		d.pause(ctx, err)
		return nil, nil
	}
	if restored != d.restored {
		// These events would take the restored marks past the messages since the backup.
		return nil, errRestored
	}
	events := make([]board.Event, min(len(d.pending), eventsPerWrite))
	for i := range events {
		events[i] = d.pending[i].event
	}
	results, err := d.scores.Submit(ctx, service.Caller{KeyName: keyName}, events, service.Options{FromQueue: true})
	if err != nil {
		d.pause(ctx, err)
		return nil, nil
	}
	now := d.env.Clock.Now()
	remaining := d.pending[:0]
	for i, p := range d.pending {
		switch {
		case i >= len(results) || isRetryable(results[i].Refusal):
			remaining = append(remaining, p)
		case results[i].Refusal != nil:
			dead = append(dead, deadLetter(p.record, p.index, results[i].Refusal))
		case results[i].Outcome == board.OutcomeDuplicate:
			cursors[p.record.Partition].marked("", p.record, now)
		default:
			cursors[p.record.Partition].marked(p.event.Source, p.record, now)
		}
	}
	if len(remaining) == len(d.pending) {
		d.pause(ctx, results[0].Refusal)
	}
	d.pending = remaining
	return dead, nil
}

func (d *delivery) pause(ctx context.Context, cause error) {
	d.health.report(ctx, writing, cause)
	d.env.Sleep(ctx, writeAgainAfter)
}

func isRetryable(refusal *problem.Error) bool {
	return refusal != nil && refusal.Code.Resend()
}
