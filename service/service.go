// Package service is what a caller can do: submit events, read boards, and administer them. HTTP and Kafka both call
// it, and it knows neither. Its arguments and results are plain Go types.
//
// An error means that nothing was changed, unless its code is problem.OutcomeUnknown. A result says what became of
// one event. A context bounds only the waiting before a write: once an event may be on its way to the journal, the
// call waits for its result.
package service

import (
	"context"
	"time"

	"github.com/rungdb/rung/audit"
	"github.com/rungdb/rung/backup/queues"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/cluster/routing"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/query/reads"
	"github.com/rungdb/rung/seasons"
)

// Caller is who asks for a change. The audit trail records it.
type Caller struct {
	// KeyName is empty on a node without keys.
	KeyName string
}

// Service is all that a caller can do, by subject.
type Service struct {
	// Region is the region's name, and Shards its number of shards.
	Region string
	Shards int
	Clock  Clock

	Scores     *Scores
	Counters   *Counters
	Boards     *Boards
	Members    *Members
	Rewards    *Rewards
	Moderation *Moderation
	Operations *Operations
	Rulings    *Rulings

	Reader     *reads.Reader
	Periods    *seasons.Periods
	Trail      *audit.Trail
	Receipts   *audit.Receipts
	Anomalies  *audit.Anomalies
	Recomputer *audit.Recomputer
	// Queues tells the consumer of a queue how far the region has come.
	Queues *queues.Tracker
}

// Clock is the region's time.
type Clock interface{ Now() time.Time }

// Catalog is the region's boards. routing.Catalog describes the methods.
type Catalog interface {
	Read() (*catalog.Catalog, reads.Freshness, error)
	Local() (*catalog.Catalog, error)
	Latest(ctx context.Context) (*catalog.Catalog, error)
	Change(ctx context.Context, keyName string, requests ...catalog.Request) ([]catalog.Result, error)
}

// findLatest finds a board or a counter to write to.
func findLatest(ctx context.Context, from Catalog, kind board.Kind, name string) (*board.Definition, error) {
	boards, err := from.Latest(ctx)
	if err != nil {
		return nil, err
	}
	return boards.Find(kind, name)
}

// RoomMaker frees deleted boards before a write is refused for lack of memory. trash.Keeper describes the method.
type RoomMaker interface {
	MakeRoom(ctx context.Context, bytes int64)
}

// changeCatalog makes one request, and returns its refusal as an error.
func changeCatalog(
	ctx context.Context, boards Catalog, caller Caller, request catalog.Request,
) (catalog.Result, error) {
	results, err := boards.Change(ctx, caller.KeyName, request)
	if err != nil {
		return catalog.Result{}, err
	}
	return results[0], results[0].Err
}

// writeAll sends writes that no rule of this package applies to, and returns the first refusal as its error.
func writeAll(ctx context.Context, writer *routing.Writer, writes ...*board.Write) error {
	admission, err := writer.Admit(len(writes))
	if err != nil {
		return err
	}
	defer admission.Release()
	if err := admission.Write(ctx, writes); err != nil {
		return err
	}
	for _, write := range writes {
		if write.Result.Refusal != nil {
			return write.Result.Refusal
		}
	}
	return nil
}

func invalid(format string, args ...any) error {
	return problem.New(problem.InvalidRequest, format, args...)
}
