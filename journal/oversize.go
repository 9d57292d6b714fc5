package journal

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/stored"
)

// A log that begins late may have dropped young events, or only have been idle after its old ones. So a trim by size is
// recorded in the checkpoints' commits, which outlive the process and which every node can read. The stream's metadata
// would not do: JetStream stores that in two files, and a crash between them makes the stream unreadable.

// noteTrimBySize asks for a checkpoint unless the last one will go on saying so for a while.
func (l *Log) noteTrimBySize(now time.Time) {
	c := &l.checkpoints
	c.trimmedBySize.Store(now.UnixNano())
	newer, _ := c.kept()
	if now.Sub(time.Unix(0, newer.GetTrimmedBySize())) > c.store.cfg.MaxAge/2 {
		l.WantCheckpoint()
	}
}

// TrimmedBySize reports that the log may have dropped events that would not yet be too old.
func (l *Log) TrimmedBySize(ctx context.Context, now time.Time) (bool, error) {
	last, err := l.checkpoints.lastTrimBySize(ctx)
	return last != 0 && now.Sub(time.Unix(0, last)) < l.checkpoints.store.cfg.MaxAge, err
}

// lastTrimBySize reads the commits, as another node may have trimmed the log. It returns 0 for never.
func (c *checkpoints) lastTrimBySize(ctx context.Context) (int64, error) {
	last := c.trimmedBySize.Load()
	found, err := c.commits(ctx)
	for _, m := range found {
		var commit stored.Commit
		f, damage := c.decode(m)
		// A damaged commit is for recovery to report.
		if damage == nil && proto.Unmarshal(f.payload, &commit) == nil {
			last = max(last, commit.TrimmedBySize)
		}
	}
	return last, err
}
