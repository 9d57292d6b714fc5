package kafka

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rungdb/rung/api"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wait"
)

// writeAgainAfter is the pause after a write that got no event any further.
const writeAgainAfter = 200 * time.Millisecond

// delivery takes the events of one poll to the journal or to the dead-letter topic.
type delivery struct {
	server  *api.Server
	letters *deadLetters
	health  *health
	// restored is the region's last restore when the session began.
	restored uint64

	// events are those still to be written, in order. records[i] is the message of events[i].
	events  []api.Inbound
	records []*kgo.Record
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
		events, err := api.Decode(r.Value, source, uint64(r.Offset))
		if err != nil {
			dead = append(dead, deadLetter(r, -1, problem.From(err)))
		}
		for _, e := range events {
			d.events = append(d.events, e)
			d.records = append(d.records, r)
		}
		// A poll is decoded in parts, as each of its messages may hold thousands of events.
		if len(d.events) >= eventsPerWrite {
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
		if err != nil || len(d.events) == 0 {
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
	restored, err := d.server.Queues().Restored(context.Background())
	if err != nil {
		d.pause(ctx, err)
		return nil, nil
	}
	if restored != d.restored {
		// These events would take the restored marks past the messages since the backup.
		return nil, errRestored
	}
	results, err := d.server.Take(keyName, d.events[:min(len(d.events), eventsPerWrite)])
	if err != nil {
		d.pause(ctx, err)
		return nil, nil
	}
	kept, now := 0, time.Now()
	for i, r := range d.records {
		switch {
		case i >= len(results) || isRetryable(results[i].Refusal):
			d.events[kept], d.records[kept] = d.events[i], r
			kept++
		case results[i].Refusal != nil:
			dead = append(dead, deadLetter(r, d.events[i].Index, results[i].Refusal))
		default:
			cursors[r.Partition].marked(results[i].Source, r, now)
		}
	}
	if kept == len(d.events) {
		d.pause(ctx, results[0].Refusal)
	}
	d.events, d.records = d.events[:kept], d.records[:kept]
	return dead, nil
}

func (d *delivery) pause(ctx context.Context, cause error) {
	d.health.report(ctx, writing, cause)
	wait.Pause(ctx, writeAgainAfter)
}

func isRetryable(refusal *problem.Error) bool {
	return refusal != nil && refusal.Code.Resend()
}
