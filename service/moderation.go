package service

import (
	"context"
	"time"

	"github.com/rungdb/rung/audit"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/cluster/routing"
)

const maxReasonBytes = 1024

// Eraser erases members. audit.Eraser describes the methods.
type Eraser interface {
	Erase(ctx context.Context, entity, member, keyName string) (audit.Receipt, error)
	Recall(ctx context.Context) string
}

// Moderation takes members off all boards of their entity.
type Moderation struct {
	Writer *routing.Writer
	Eraser Eraser
	Clock  Clock
}

// Hide keeps a member out of the rankings, and their scores as they are. It returns the hide with its start.
func (m *Moderation) Hide(ctx context.Context, caller Caller, hide board.Hide) (board.Hide, error) {
	if len(hide.Reason) > maxReasonBytes {
		return hide, invalid("reason has %d bytes, and the limit is %d", len(hide.Reason), maxReasonBytes)
	}
	if hide.Until != nil && *hide.Until <= m.Clock.Now().UnixNano() {
		until := time.Unix(0, *hide.Until).UTC().Format(time.RFC3339Nano)
		return hide, invalid("until must be in the future, found %q", until)
	}
	write := &board.Write{
		KeyName: caller.KeyName,
		Event:   &board.Event{Member: hide.Member, Op: board.OpHide, Hide: &hide},
	}
	err := writeAll(ctx, m.Writer, write)
	hide.Since = write.Arrival
	return hide, err
}

// Unhide shows a member again.
func (m *Moderation) Unhide(ctx context.Context, caller Caller, entity, member string) error {
	event := &board.Event{Member: member, Op: board.OpUnhide, Hide: &board.Hide{Entity: entity}}
	return writeAll(ctx, m.Writer, &board.Write{KeyName: caller.KeyName, Event: event})
}

// Erase removes a member for good, and returns a receipt that tracks the rest of that.
func (m *Moderation) Erase(ctx context.Context, caller Caller, entity, member string) (audit.Receipt, error) {
	return m.Eraser.Erase(ctx, entity, member, caller.KeyName)
}
