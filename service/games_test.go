package service_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/internal/nodetest"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/query"
	"github.com/rungdb/rung/query/reads"
	"github.com/rungdb/rung/service"
)

// player is the naive model of a member on a board that ranks by points descending, then by time ascending, and then
// by level descending.
type player struct {
	name string
	// events are those that count, oldest first. The scores are worked out from them each time.
	events   []played
	segments [2]string
	hidden   bool
}

type played struct {
	id  string
	op  board.Op
	row [3]int64
}

func compareRows(a, b [3]int64) int {
	return cmp.Or(cmp.Compare(b[0], a[0]), cmp.Compare(a[1], b[1]), cmp.Compare(b[2], a[2]))
}

func (p *player) row() (row [3]int64) {
	for i, e := range p.events {
		switch {
		case e.op == board.OpAdd:
			row = [3]int64{row[0] + e.row[0], row[1] + e.row[1], row[2] + e.row[2]}
		case e.op == board.OpSet || i == 0 || compareRows(e.row, row) < 0:
			row = e.row
		}
	}
	return row
}

type gameModel struct {
	node    *nodetest.Node
	t       *testing.T
	random  *rand.Rand
	players []*player
}

var (
	segmentNames  = [2]string{"country", "guild"}
	segmentCounts = [2]int{2, 25}
	// gameTime dates every event, so that ids break all ties.
	gameTime = int64(1e18)
)

func (m *gameModel) score(p *player, id string) {
	e := played{id: id, op: []board.Op{board.OpAdd, board.OpSet, board.OpBest}[m.random.IntN(3)]}
	event := board.Event{Board: "g", Member: p.name, Op: e.op, ID: id, At: &gameTime, Segments: map[string]string{}}
	for column := range e.row {
		e.row[column] = m.random.Int64N(5) - 1
		event.Row = append(event.Row, strconv.FormatInt(e.row[column], 10))
	}
	for number, name := range segmentNames {
		switch m.random.IntN(8) {
		case 0:
			event.Segments[name] = ""
		case 1, 2, 3:
			event.Segments[name] = fmt.Sprint("v", m.random.IntN(segmentCounts[number]))
		default:
			continue
		}
		p.segments[number] = event.Segments[name]
	}
	p.events = append(p.events, e)
	if outcome := m.node.Submit(event); outcome != "applied" && outcome != "unchanged" {
		m.t.Fatalf("%+v is %s", event, outcome)
	}
}

func (m *gameModel) step(number int) {
	ctx := m.t.Context()
	caller := service.Caller{}
	p := m.players[m.random.IntN(len(m.players))]
	var err error
	switch roll := m.random.IntN(100); {
	case roll < 80 || len(p.events) == 0:
		m.score(p, strconv.Itoa(number))
	case roll < 88:
		at := m.random.IntN(len(p.events))
		_, err = m.node.Scores.Void(ctx, caller, service.EventRef{Board: "g", Member: p.name, ID: p.events[at].id})
		p.events = slices.Delete(p.events, at, at+1)
	case roll < 95 && p.hidden:
		err = m.node.Moderation.Unhide(ctx, caller, "", p.name)
		p.hidden = false
	case roll < 95:
		_, err = m.node.Moderation.Hide(ctx, caller, board.Hide{Member: p.name})
		p.hidden = true
	case roll < 98:
		_, err = m.node.Scores.Delete(ctx, caller, "g", p.name)
		p.events = nil
	default:
		_, err = m.node.Moderation.Erase(ctx, caller, "", p.name)
		*p = player{name: p.name + "+"}
	}
	nodetest.Must(m.t, err)
	if len(p.events) == 0 {
		p.segments = [2]string{}
	}
}

// ranked lists the visible players in order.
func (m *gameModel) ranked() []*player {
	ranked := slices.DeleteFunc(slices.Clone(m.players), func(p *player) bool { return p.hidden || len(p.events) == 0 })
	slices.SortFunc(ranked, func(a, b *player) int {
		return cmp.Or(compareRows(a.row(), b.row()), strings.Compare(a.name, b.name))
	})
	return ranked
}

func (m *gameModel) checkEntries(segment string, players []*player) {
	view, err := m.node.Reader.Open(m.t.Context(), "g", reads.Need{Segment: segment})
	nodetest.Must(m.t, err)
	top, err := view.Top(m.t.Context(), 0, len(m.players), board.Competition)
	nodetest.Must(m.t, err)
	if len(top.Entries) != len(players) {
		m.t.Fatalf("segment %q has %d entries, want %d", segment, len(top.Entries), len(players))
	}
	for i, p := range players {
		row := p.row()
		competition := 1 + slices.IndexFunc(players, func(other *player) bool { return other.row() == row })
		found, err := view.Members(m.t.Context(), []string{p.name}, board.Competition)
		nodetest.Must(m.t, err)
		for _, e := range []board.Entry{top.Entries[i], found.Entries[0]} {
			if e.Member != p.name || e.Score != row[0] || e.Further != board.FurtherOf(row[1:]...) ||
				e.Ranks[board.Competition] != competition {
				m.t.Fatalf("place %d of segment %q has %+v, want %s with %v at %d", i+1, segment, e, p.name, row,
					competition)
			}
		}
	}
}

func (m *gameModel) check() {
	ranked := m.ranked()
	m.checkEntries("", ranked)
	view, err := m.node.Reader.Open(m.t.Context(), "g", reads.Need{})
	nodetest.Must(m.t, err)
	for number, name := range segmentNames {
		byValue := map[string][]*player{}
		for _, p := range ranked {
			byValue[p.segments[number]] = append(byValue[p.segments[number]], p)
		}
		delete(byValue, "")
		var want []board.Team
		for value, players := range byValue {
			m.checkEntries(name+":"+value, players)
			team := board.Team{Value: value, Members: len(players)}
			for _, p := range players {
				team.Score += p.row()[0]
			}
			want = append(want, team)
		}
		slices.SortFunc(want, func(a, b board.Team) int {
			return cmp.Or(cmp.Compare(b.Score, a.Score), strings.Compare(a.Value, b.Value))
		})
		for i := range want {
			want[i].Rank = i + 1
		}
		got, err := view.Teams(m.t.Context(), number, query.TeamQuery{Limit: 100})
		if err != nil || !slices.Equal(got.Teams, want) {
			m.t.Fatalf("the teams by %s are %v (%v), want %v", name, got.Teams, err, want)
		}
	}
}

func TestColumnsSegmentsAndTeamsAgreeWithAModel(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &gameModel{
				node:   nodetest.Start(t, nodetest.Options{Shards: 2}),
				t:      t,
				random: rand.New(rand.NewPCG(seed, 0)),
			}
			m.node.Define(&board.Definition{
				Name: "g", Segments: segmentNames[:],
				Columns: []board.Column{{Name: "points"}, {Name: "time", Ascending: true}, {Name: "level"}},
			})
			for i := range 150 {
				m.players = append(m.players, &player{name: fmt.Sprint("p", i)})
			}
			for number := range 900 {
				m.step(number)
				if number%100 == 99 {
					m.check()
				}
			}
		})
	}
}

func TestTeamsThatAreFirstReadDuringWritesMissNone(t *testing.T) {
	n := nodetest.Start(t, nodetest.Options{})
	const boards, members = 10, 300
	for number := range boards {
		name := fmt.Sprint("b", number)
		n.Define(&board.Definition{Name: name, Segments: []string{"guild"}})
		events := make([]board.Event, members)
		for i := range events {
			events[i] = board.Event{
				Board:    name,
				Member:   fmt.Sprint("m", i),
				Op:       board.OpAdd,
				Amount:   "1",
				Segments: map[string]string{"guild": "all"},
			}
		}
		read := func() []board.Team {
			view, err := n.Reader.Open(t.Context(), name, reads.Need{})
			nodetest.Must(t, err)
			page, err := view.Teams(t.Context(), 0, query.TeamQuery{Value: "all"})
			nodetest.Must(t, err)
			return page.Teams
		}
		n.Submit(events...)
		var writing sync.WaitGroup
		for some := range slices.Chunk(events, members/10) {
			writing.Go(func() { n.Submit(some...) })
		}
		read()
		writing.Wait()
		want := board.Team{Rank: 1, Value: "all", Score: 2 * members, Members: members}
		if got := read(); got[0] != want {
			t.Fatalf("board %s has the team %+v, want %+v", name, got[0], want)
		}
	}
}

func TestAWriteThatRacesAChangeOfRulesIsNeitherLostNorMisread(t *testing.T) {
	n := nodetest.Start(t, nodetest.Options{})
	for round := range 100 {
		name := fmt.Sprint("b", round)
		n.Define(&board.Definition{Name: name})
		next := &board.Definition{Name: name, Ascending: true}
		if round%2 == 1 { // The board is not empty, and gains decimals.
			n.Submit(nodetest.Set(name, "ana", 1))
			next = &board.Definition{Name: name, Decimals: 2}
		}
		var changing sync.WaitGroup
		changing.Go(func() {
			_, err := n.Boards.Define(t.Context(), service.Caller{}, catalog.Define{Rules: next})
			if err != nil && (round%2 == 1 || problem.From(err).Code != problem.BoardConflict) {
				t.Error(err)
			}
		})
		for range round / 10 { // Each read delays the write a little.
			n.Top(name, "")
		}
		outcome := n.Submit(nodetest.Set(name, "ana", 7))
		for outcome == string(problem.RulesChanged) {
			outcome = n.Submit(nodetest.Set(name, "ana", 7))
		}
		changing.Wait()
		n.ExpectTop(name, "", "ana=7")
	}
}
