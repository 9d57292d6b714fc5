package history

import (
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/stored"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openTemporary(t *testing.T) *DB {
	db, err := OpenFile(env.System(), filepath.Join(t.TempDir(), "history.db"))
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

// putStandings ranks some members in the order given.
func putStandings(t *testing.T, db *DB, def *board.Definition, members ...string) (board.TableID, []board.Entry) {
	var entries []board.Entry
	for i, member := range members {
		entries = append(entries, board.Entry{
			Member: member, Score: int64(-i), Meta: `{"a":1}`, Ranks: [2]int{i + 1, i + 1}, Token: math.MaxUint64,
		})
	}
	final := &board.FinalPeriod{Board: def.Incarnation, Period: 1, Total: uint64(len(entries)), Entity: def.Entity.Name}
	must(t, db.PutEntries(t.Context(), final.Table(), slices.Values(entries)))
	must(t, db.PutFinal(t.Context(), def, final))
	return final.Table(), entries
}

func seasonal(incarnation board.Incarnation, entity string) *board.Definition {
	return &board.Definition{Incarnation: incarnation, Periods: new(board.Reset), Entity: board.Entity{Name: entity}}
}

func TestStandingsCanBeStoredTwiceAndReadByPlaceOrMember(t *testing.T) {
	db := openTemporary(t)
	members := []string{"ana", "Ana", "'); DROP TABLE rung_standings; --", "?"}
	putStandings(t, db, seasonal(math.MaxUint64, ""), members...)
	id, want := putStandings(t, db, seasonal(math.MaxUint64, ""), members...)
	if got, err := db.Page(t.Context(), id, 1, 10); !slices.Equal(got, want[1:]) {
		t.Errorf("the page is %v, %v", got, err)
	}
	if got, err := db.Members(t.Context(), id, []string{"Ana", "nobody"}); !slices.Equal(got, want[1:2]) {
		t.Errorf("the members are %v, %v", got, err)
	}
	must(t, db.DropBoard(t.Context(), id.Board))
	if boards, err := db.Boards(t.Context()); len(boards) != 0 || err != nil {
		t.Errorf("after the drop, the boards are %v, %v", boards, err)
	}
}

func TestAnErasureReachesOnlyTheBoardsOfItsEntity(t *testing.T) {
	db := openTemporary(t)
	players, _ := putStandings(t, db, seasonal(1, ""), "41", "42")
	guilds, _ := putStandings(t, db, seasonal(3, "guild"), "41", "42")
	erasure := stored.NewErasure("", "42", make([]byte, board.HashBytes))
	must(t, db.Erase(t.Context(), catalog.New(), 0, []*stored.Erasure{erasure}))
	for id, want := range map[board.TableID]string{players: "", guilds: "42"} {
		got, err := db.Page(t.Context(), id, 0, 10)
		if len(got) != 2 || got[0].Member != "41" || got[1].Member != want || (got[1].Meta == "") != (want == "") {
			t.Errorf("board %d has %v, %v", id.Board, got, err)
		}
	}
	if done, err := db.Erasures(t.Context(), 0, erasure.Key); len(done) != 1 {
		t.Errorf("the erasures on record are %v, %v", done, err)
	}
}

func TestEventsExpireByTheirArrivalAndLeaveThePosition(t *testing.T) {
	db := openTemporary(t)
	var events []Event
	for i, arrival := range []int64{300, 100, 200} {
		record := &stored.Record{Event: &stored.Event{Member: "ana", Arrival: arrival}}
		events = append(events, Event{Ref: Ref{Lineage: 9, Place: board.PlaceOf(uint64(i+1), 0)}, Record: record})
	}
	must(t, db.PutEvents(t.Context(), "eu", 0, Journal{Lineage: 9, Copied: 3}, events))
	_, err := db.Expire(t.Context(), []uint64{9}, time.Unix(0, 250))
	must(t, err)
	if left, err := db.Events(t.Context(), Ref{Lineage: 9}, math.MaxInt64, "ana", 10); len(left) != 1 ||
		left[0].Arrival() != 300 {
		t.Errorf("left are %v, %v", left, err)
	}
	if journals, err := db.Journals(t.Context(), "eu", 0); len(journals) != 1 || journals[0].Copied != 3 {
		t.Errorf("the journals are %v, %v", journals, err)
	}
}

func TestABadURLIsRefusedWithoutBeingQuoted(t *testing.T) {
	for _, url := range []string{"postgres://u:secret@h/db", "mysql://u:secret@h", "mysql://u:p@h/db?secret=1"} {
		if _, err := Open(env.System(), url); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s gives %v", url, err)
		}
	}
}
