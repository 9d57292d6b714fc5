package history

import (
	"context"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// Ref names an event by its journal and its place there.
type Ref struct {
	Lineage uint64
	Place   board.Place
}

func (r Ref) String() string {
	return strconv.FormatUint(r.Lineage, 36) + "-" + strconv.FormatUint(r.Place, 36)
}

// ParseRef undoes String.
func ParseRef(text string) (r Ref, err error) {
	lineage, place, _ := strings.Cut(text, "-")
	if r.Lineage, err = strconv.ParseUint(lineage, 36, 64); err == nil {
		r.Place, err = strconv.ParseUint(place, 36, 63)
	}
	if err != nil {
		return r, problem.New(problem.InvalidRequest, "%.40q is not the ref of an event", text)
	}
	return r, nil
}

// Event is a line of the audit trail: a shard's record, or a change to the catalog.
type Event struct {
	Ref
	// Board is empty for what covers all boards.
	Board    string
	Decimals int
	Record   *stored.Record
	Change   *stored.CatalogChange
}

// Arrival is when it came, in Unix nanoseconds.
func (e *Event) Arrival() int64 { return max(e.Record.GetEvent().GetArrival(), e.Change.GetTime()) }

// Op is the operation as users name it.
func (e *Event) Op() string {
	if e.Change != nil {
		return e.Change.Verb
	}
	return strings.ToLower(strings.TrimPrefix(e.Record.Event.Op.String(), "OP_"))
}

// Outcome is as users name it.
func (e *Event) Outcome() string {
	if e.Change != nil {
		return "applied"
	}
	return strings.ToLower(strings.TrimPrefix(e.Record.Outcome.String(), "OUTCOME_"))
}

// KeyName is that of the API key that sent it.
func (e *Event) KeyName() string { return e.Record.GetEvent().GetKeyName() + e.Change.GetKeyName() }

// Journal is how far one lineage of a slot's journal has been copied.
type Journal struct {
	Lineage uint64
	Began   int64
	Copied  uint64
}

// Journals lists the lineages of a slot's journal, oldest first. A restore or a salvage begins another.
func (db *DB) Journals(ctx context.Context, region string, slot int) (journals []Journal, _ error) {
	const statement = "SELECT lineage, min(began) AS since, max(copied) FROM rung_progress " +
		"WHERE region = ? AND shard = ? GROUP BY lineage ORDER BY since"
	var lineage, began, copied int64
	err := db.query(ctx, statement, []value{region, int64(slot)}, []value{&lineage, &began, &copied}, func() error {
		journals = append(journals, Journal{Lineage: uint64(lineage), Began: began, Copied: uint64(copied)})
		return nil
	})
	for i := 0; i < len(journals) && err == nil; i++ {
		journals[i].Copied, err = db.lastCopied(ctx, journals[i])
	}
	return journals, err
}

// lastCopied looks for events beyond a journal's row, as PutEvents may have been interrupted between the two.
func (db *DB) lastCopied(ctx context.Context, j Journal) (uint64, error) {
	var place int64
	err := db.query(ctx, "SELECT place FROM rung_events WHERE lineage = ? AND place >= ? ORDER BY place DESC LIMIT 1",
		[]value{int64(j.Lineage), int64(board.PlaceOf(j.Copied, 0))}, []value{&place}, func() error { return nil })
	return max(j.Copied, board.SequenceOf(uint64(place))), err
}

// PutEvents stores the events of whole messages, all or none, and then how far that has come.
func (db *DB) PutEvents(ctx context.Context, region string, slot int, j Journal, events []Event) error {
	var rows []value
	for _, e := range events {
		var message proto.Message = e.Record
		if e.Change != nil {
			message = e.Change
		}
		record, err := proto.Marshal(message)
		if err != nil {
			return err
		}
		sent := e.Record.GetEvent()
		rows = append(rows, int64(e.Lineage), int64(e.Place), int64(board.ErasureBucket(sent.GetMember())),
			sent.GetMember(), e.Board, int64(e.Decimals), e.Arrival(), e.Op(), e.Outcome(), sent.GetOperand(),
			e.Record.GetAfter().GetScore(), e.KeyName(), record)
	}
	if err := db.insert(ctx, eventsTable, rows...); err != nil {
		return err
	}
	return db.insert(ctx, progressTable, int64(j.Lineage), region, int64(slot), j.Began, int64(j.Copied))
}

// Events returns up to limit events of one journal between two places. Unless member is empty, they are that member's.
func (db *DB) Events(ctx context.Context, after Ref, before board.Place, member string, limit int) ([]Event, error) {
	where := "lineage = ? AND place > ? AND place < ?"
	args := []value{int64(after.Lineage), int64(after.Place), int64(before)}
	if member != "" {
		where += " AND bucket = ? AND member = ?"
		args = append(args, int64(board.ErasureBucket(member)), member)
	}
	statement := "SELECT place, member, board, decimals, record FROM rung_events WHERE " + where +
		" ORDER BY place" + db.conn.distinct(eventsTable) + " LIMIT " + strconv.Itoa(limit)
	var events []Event
	var place, decimals int64
	var name, rowMember string
	var record []byte
	err := db.query(ctx, statement, args, []value{&place, &rowMember, &name, &decimals, &record}, func() error {
		events = append(events, Event{Ref: Ref{after.Lineage, uint64(place)}, Board: name, Decimals: int(decimals)})
		event := &events[len(events)-1]
		if rowMember == "" {
			event.Change = new(stored.CatalogChange)
			return proto.Unmarshal(record, event.Change)
		}
		event.Record = new(stored.Record)
		return proto.Unmarshal(record, event.Record)
	})
	return events, err
}

// Gap is some of a journal's messages that were trimmed before they could be copied.
type Gap struct{ First, Last uint64 }

// PutGap records one.
func (db *DB) PutGap(ctx context.Context, lineage uint64, g Gap) error {
	return db.insert(ctx, gapsTable, int64(lineage), int64(g.First), int64(g.Last), db.env.Clock.Now().UnixNano())
}

// Gaps lists a journal's.
func (db *DB) Gaps(ctx context.Context, lineage uint64) (gaps []Gap, _ error) {
	var first, last int64
	err := db.query(
		ctx,
		"SELECT first_lost, last_lost FROM rung_gaps WHERE lineage = ?",
		[]value{int64(lineage)},
		[]value{&first, &last},
		func() error {
			gaps = append(gaps, Gap{uint64(first), uint64(last)})
			return nil
		},
	)
	return gaps, err
}
