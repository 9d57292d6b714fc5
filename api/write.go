package api

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/features"
	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// ranksPerLock bounds how long the ranks of a large write keep the shards from writing.
const ranksPerLock = 64

func (c *call) writeScores() error {
	body, err := decodeBody[events](c)
	if err != nil {
		return err
	}
	if body.list == nil && !body.array {
		return problem.New(problem.MalformedJSON, "the body is empty; send an event or an array of events")
	}
	if err := body.check(c.board); err != nil {
		return err
	}
	writes, err := c.write(body.list)
	if err != nil {
		return err
	}
	if refusal := wholeRefusal(writes, body.array, c.board != ""); refusal != nil {
		return refusal
	}
	ranks := c.ranksAfter(writes)
	if !body.array {
		return c.send(http.StatusOK, appendResult(c.out, &writes[0], ranks[0]))
	}
	status, out := http.StatusOK, append(c.out, `{"results":[`...)
	var retryAfter time.Duration
	for i := range writes {
		if i > 0 {
			out = append(out, ',')
		}
		out = appendResult(out, &writes[i], ranks[i])
		switch writes[i].Result.Reported() {
		case stored.Outcome_OUTCOME_UNSPECIFIED:
			status = http.StatusServiceUnavailable
		case stored.Outcome_OUTCOME_REFUSED:
			status = max(status, http.StatusMultiStatus)
			retryAfter = max(retryAfter, writes[i].Result.Refusal.RetryAfter)
		}
	}
	c.retryAfter = retryAfter
	return c.send(status, append(out, "]}"...))
}

// wholeRefusal is the refusal of a single event, or of an array that failed as one: because its
// board is gone, or because the node cannot take writes now.
func wholeRefusal(writes []actors.Write, array, oneBoard bool) *problem.Error {
	if len(writes) == 0 || writes[0].Result.Refusal == nil {
		return nil
	}
	first := writes[0].Result.Refusal
	shared := first.Code.Retryable() && first.Code != problem.OutcomeUnknown || oneBoard && first.Code == problem.BoardNotFound
	differs := func(w actors.Write) bool { return w.Result.Refusal == nil || w.Result.Refusal.Code != first.Code }
	if !array || shared && !slices.ContainsFunc(writes, differs) {
		return first
	}
	return nil
}

// write sends checked events to the node, and gives each a result. After an error none was taken.
func (c *call) write(list []event) ([]actors.Write, error) {
	admission, err := c.region.Admit(len(list))
	if err != nil {
		return nil, err
	}
	defer admission.Release()
	writes, now := make([]actors.Write, len(list)), c.region.Now()
	if err := c.findBoards(list, writes, now); err != nil {
		return nil, err
	}
	sent := make([]*actors.Write, 0, len(list))
	received := time.Now()                 // allowances go by the monotonic clock
	limited := map[string]*problem.Error{} // by source
	for i := range writes {
		w, e := &writes[i], &list[i]
		if w.Board != nil {
			w.Event = e.record(w.Board, c.keyName, now)
		} else {
			w.Event = e.withoutBoard(w.Result.Refusal)
		}
		// After an ordered sender's event is turned away, so are its later ones, to keep their order.
		overLimit := limited[e.Source]
		if overLimit == nil {
			overLimit = c.limitUser(w.Board, e, received)
		}
		if overLimit != nil {
			w.Event.Unusable, w.Result.Refusal = stored.RefusalOf(overLimit), overLimit
			if e.Source != "" {
				limited[e.Source] = overLimit
			}
		}
		// Only its shard knows whether a refused event was taken before, and can remember that it was not.
		if w.Result.Refusal == nil || w.Event.Source != "" || w.Event.Id != "" {
			sent = append(sent, w)
		}
	}
	return writes, admission.Write(sent)
}

// ranksAfter is 0 for each write without a rank: none was asked for, the member is hidden, or the
// board cannot be read fresh now, which must not make a taken write look failed.
func (c *call) ranksAfter(writes []actors.Write) []int {
	ranks := make([]int, len(writes))
	if !c.flag(paramRank) {
		return ranks
	}
	for start, end := 0, 0; start < len(writes); start = end {
		def := writes[start].Board
		period := periodOf(&writes[start])
		for end < min(len(writes), start+ranksPerLock) && writes[end].Board == def && periodOf(&writes[end]) == period {
			end++
		}
		if def == nil {
			continue
		}
		members := make([]string, 0, end-start)
		for _, w := range writes[start:end] {
			members = append(members, w.Event.Member)
		}
		var err error
		if c.view, err = c.region.Read(def.Name, features.Need{Period: period}); err != nil || c.view.Def.Incarnation != def.Incarnation {
			continue
		}
		page, err := c.view.Members(members, c.ranks())
		for i, member := range members {
			if at := slices.IndexFunc(page.Entries, func(e board.Entry) bool { return e.Member == member }); at >= 0 && err == nil && !c.view.Stale {
				ranks[start+i] = page.Entries[at].Ranks[c.ranks()]
			}
		}
	}
	return ranks
}

// periodOf names the period that a write went to, if its board has any.
func periodOf(w *actors.Write) string {
	if w.Board.GetPeriods() == nil {
		return ""
	}
	c := board.CalendarOf(w.Board)
	return c.ID(c.Current(cmp.Or(w.Event.GetAt(), w.Event.Arrival)))
}

func appendResult(dst []byte, w *actors.Write, rank int) []byte {
	dst = board.AppendString(append(dst, `{"member":`...), w.Event.Member)
	if st := w.Result.Standing; st != nil {
		dst = fixed.Append(append(dst, `,"score":`...), st.Score, int(w.Board.Decimals))
	}
	dst = append(append(append(dst, `,"outcome":"`...), actors.OutcomeNames[w.Result.Reported()]...), '"')
	if refusal := w.Result.Refusal; refusal != nil {
		dst = board.AppendString(append(dst, `,"code":`...), string(refusal.Code))
		dst = board.AppendString(append(dst, `,"detail":`...), refusal.Detail)
	} else if rank > 0 {
		dst = strconv.AppendInt(append(dst, `,"rank":`...), int64(rank), 10)
	}
	return append(dst, '}')
}

// writeOne sends an administrator's event about the member in the path.
func (c *call) writeOne(def *board.Definition, e *stored.Event) (stored.Outcome, error) {
	e.Member, e.KeyName = c.member, c.keyName
	w := &actors.Write{Board: def, Event: e}
	if err := c.region.Write([]*actors.Write{w}); err != nil {
		return 0, err
	}
	if w.Result.Refusal != nil {
		return 0, w.Result.Refusal
	}
	return w.Result.Outcome, nil
}

func (c *call) boardToWrite() (*board.Definition, error) {
	catalog, err := c.region.BoardsToWrite()
	if err != nil {
		return nil, err
	}
	return catalog.Find(c.board)
}

func (c *call) deleteMember() error {
	def, err := c.boardToWrite()
	if err != nil {
		return err
	}
	outcome, err := c.writeOne(def, &stored.Event{Op: stored.Op_OP_DELETE})
	if err != nil {
		return err
	}
	if outcome == stored.Outcome_OUTCOME_UNCHANGED {
		return c.notRanked()
	}
	return c.sendNothing(http.StatusNoContent)
}
