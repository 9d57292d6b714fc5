package audit

import (
	"bytes"
	"cmp"
	"context"
	"errors"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/history"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/query"
)

// eventsPerErasureCheck is how many events are held until the shard is asked which of their members are erased.
const eventsPerErasureCheck = 1000

// ErrEnough ends a search of the audit trail early.
var ErrEnough = errors.New("enough events have been read")

// Query says which events are wanted. The zero value asks for all members' events.
type Query struct {
	// Changes asks for the changes to boards instead.
	Changes bool
	// Member and Board are empty for all. One member's events on a board include their hides.
	Member, Board string
	// Unless it is nil, Allows picks the boards. What covers all boards, such as a hide, is then left out.
	Allows func(board string) bool
	// User, unless it is empty, picks the events that name this user.
	User string
	// Period and ID, unless they are empty, pick the events of a period, and those that were sent with an id.
	Period, ID string
	// Entity is nil for all.
	Entity *string
	// From and To bound when the events happened. Each may be nil.
	From, To *int64
	// FirstShard is where a search of all members' events begins. After is the zero value for the oldest event there.
	FirstShard int
	After      history.Ref
	// NewestFirst is for List, with Changes or a Member.
	NewestFirst bool

	// Unless it is 0, onlySince keeps the search to the journal's messages from about that time on.
	onlySince int64
}

func (q *Query) matches(line history.Event) bool {
	at := cmp.Or(line.Record.GetEvent().GetAt(), line.Arrival())
	isMembersHide := line.Board == "" && q.Member != ""
	switch {
	case q.Board != "" && line.Board != q.Board && !isMembersHide:
		return false
	case q.Allows != nil && (line.Board == "" || !q.Allows(line.Board)):
		return false
	case q.ID != "" && line.Record.GetEvent().GetId() != q.ID:
		return false
	case q.From != nil && at < *q.From, q.To != nil && at > *q.To:
		return false
	}
	return q.Entity == nil || line.Record.GetEvent().GetEntity() == *q.Entity
}

// earliestArrival is 0 if any event may match. An event cannot be dated much later than its arrival.
func (q *Query) earliestArrival() int64 {
	if q.From == nil || *q.From <= 0 {
		return q.onlySince
	}
	return max(*q.From-2*int64(board.MaxAhead), q.onlySince)
}

// Missing says which events a search could not include.
type Missing struct {
	// Detail is empty unless the database is down, or events were trimmed before their time and have no copy.
	Detail       string
	DatabaseDown bool
	// lastLost is the last sequence of the present journal that is neither in it nor in the database.
	lastLost uint64
}

// Trail searches the audit trail.
type Trail struct {
	cfg      *Config
	searches *searchLimit
	events   *eventDecoder
}

// Search passes on the events that match, shard by shard and oldest first, until take returns ErrEnough. They
// include every event that was acknowledged before the call.
func (t *Trail) Search(ctx context.Context, q Query, take func(Event) error) (Missing, error) {
	boards, _, err := t.cfg.Catalog.Read()
	if err != nil {
		return Missing{}, err
	}
	userOn := map[board.Incarnation][]byte{}
	isOfUser := func(event *stored.Event) bool {
		hash, known := userOn[event.Board]
		if def := boards.ByIncarnation(event.Board); !known && def != nil {
			hash = board.HashUser(def, q.User)
			userOn[event.Board] = hash
		}
		return hash != nil && bytes.Equal(event.User, hash)
	}
	return t.search(ctx, q, func(line history.Event) error {
		if !q.matches(line) || q.User != "" && !isOfUser(line.Record.Event) {
			return nil
		}
		if event := eventOf(boards, line); q.Period == "" || event.Period == q.Period {
			return take(event)
		}
		return nil
	})
}

// FindMissing says what Search would lack, without reading any events. It fails if the database is down.
func (t *Trail) FindMissing(ctx context.Context, q Query) (Missing, error) {
	if t.cfg.copiesEvents() {
		ctx, cancel := context.WithTimeout(ctx, query.HistoryTimeout)
		defer cancel()
		if err := t.cfg.History.Ping(ctx); err != nil {
			return Missing{}, err
		}
	}
	return t.search(ctx, q, nil)
}

func (t *Trail) search(ctx context.Context, q Query, take func(history.Event) error) (missing Missing, _ error) {
	if err := t.searches.begin(ctx); err != nil {
		return missing, err
	}
	defer t.searches.end()
	for _, slot := range t.slotsOf(q) {
		missingHere, err := t.searchSlot(ctx, slot, q, take)
		if missing.Detail == "" || missingHere.DatabaseDown {
			missing = missingHere
		}
		if errors.Is(err, ErrEnough) {
			break
		}
		if err != nil {
			return missing, err
		}
	}
	return missing, nil
}

func (t *Trail) slotsOf(q Query) (slots []int) {
	shards := t.cfg.Directory.Shards()
	switch {
	case q.Changes:
		return []int{t.cfg.Directory.CatalogSlot()}
	case q.Member != "":
		return []int{board.ShardOf(q.Member, shards)}
	}
	for number := q.FirstShard; number < shards; number++ {
		slots = append(slots, number)
	}
	return slots
}

func (t *Trail) searchSlot(ctx context.Context, slot int, q Query, take func(history.Event) error) (Missing, error) {
	end, err := t.cfg.Router.End(ctx, slot)
	if err != nil {
		return Missing{}, err
	}
	var held []history.Event
	flush := func() error {
		lines, err := t.events.withoutErased(ctx, slot, held)
		held = held[:0]
		for i := 0; i < len(lines) && err == nil; i++ {
			err = take(lines[i])
		}
		return err
	}
	w := &walk{
		cfg: t.cfg, events: t.events, slot: slot, end: end, useDatabase: q.onlySince == 0,
		member: q.Member, after: q.After, since: q.earliestArrival(), onlyRecent: q.onlySince != 0,
	}
	if boards, err := t.cfg.Catalog.Local(); err == nil && q.User != "" {
		if def := boards.Get(board.KindBoard, q.Board); def != nil {
			w.needles = stored.Needles{board.HashUser(def, q.User)}
		}
	}
	if take != nil {
		w.take = func(line history.Event) error {
			held = append(held, line)
			if len(held) < eventsPerErasureCheck {
				return nil
			}
			return flush()
		}
	}
	err = w.run(ctx)
	if err == nil {
		err = flush()
	}
	if err == nil || errors.Is(err, ErrEnough) {
		err = cmp.Or(w.checkTrimBySize(ctx, q.After), err)
	}
	return w.missing, err
}
