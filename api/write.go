package api

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/eventjson"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/query"
	"github.com/rungdb/rung/service"
)

// usualResultBytes is about the size of one result in an answer.
const usualResultBytes = 80

// writeScores takes one event or an array. The OpenAPI document offers it for one event, and writeBatch for an array,
// so that generated clients have one type for each answer.
func writeScores(r *request) error { return write(r, false) }

func writeBatch(r *request) error { return write(r, true) }

func write(r *request, needsArray bool) error {
	data, err := readJSON(r)
	if err != nil {
		return err
	}
	if data == nil {
		return problem.New(problem.MalformedJSON, "the body is empty; send an event or an array of events")
	}
	r.endTurn = r.server.writes.await(r.ctx, len(data))
	batch, err := eventjson.Decode(data, r.path.board)
	if err != nil {
		return err
	}
	if needsArray && !batch.IsArray {
		return invalid("the body must be an array of events")
	}
	if err := checkScopeOfEvents(r.scope(), batch.Events); err != nil {
		return err
	}
	options := service.Options{WithRanks: r.query.flag(paramRank), Ranks: r.query.ranks()}
	results, err := r.service.Scores.Submit(r.ctx, r.caller(), batch.Events, options)
	if err != nil {
		return err
	}
	if r.path.board != "" {
		for i := range batch.Events {
			batch.Events[i].Board = "" // The results need not repeat the path.
		}
	}
	if batch.IsArray {
		return sendResults(r, batch.Events, results)
	}
	if results[0].Refusal != nil {
		return results[0].Refusal
	}
	return r.send(http.StatusOK, appendResult(r.out, &batch.Events[0], &results[0]))
}

func sendResults(r *request, events []board.Event, results []board.Result) error {
	if refusal := sharedRefusal(results, r.path.board != ""); refusal != nil {
		return refusal
	}
	status := http.StatusOK
	out := append(slices.Grow(r.out, len(results)*usualResultBytes), `{"results":[`...)
	for i := range results {
		result := &results[i]
		out = append(appendResult(out, &events[i], result), ',')
		switch result.Outcome {
		case board.OutcomeUnknown:
			status = http.StatusServiceUnavailable
		case board.OutcomeRefused:
			status = max(status, http.StatusMultiStatus)
			r.retryAfter = max(r.retryAfter, result.Refusal.RetryAfter)
		}
	}
	return r.send(status, append(closeArray(out), '}'))
}

// sharedRefusal is the refusal of an array that failed as one, because its board is gone or because the node cannot
// take writes now.
func sharedRefusal(results []board.Result, oneBoard bool) *problem.Error {
	if len(results) == 0 || results[0].Refusal == nil {
		return nil
	}
	code := results[0].Refusal.Code
	coversAll := code.Retryable() && code != problem.OutcomeUnknown || oneBoard && code == problem.BoardNotFound
	differs := func(result board.Result) bool { return result.Refusal == nil || result.Refusal.Code != code }
	if !coversAll || slices.ContainsFunc(results, differs) {
		return nil
	}
	return results[0].Refusal
}

// appendResult names the event's board if it has one.
func appendResult(dst []byte, event *board.Event, result *board.Result) []byte {
	dst = query.AppendString(append(dst, `{"member":`...), event.Member)
	if result.HasScore {
		dst = query.AppendScores(dst, result.Def, result.Standing)
	}
	dst = append(dst, `,"outcome":"`...)
	dst = append(dst, result.Outcome.String()...)
	dst = append(dst, '"')
	if refusal := result.Refusal; refusal != nil {
		dst = query.AppendString(append(dst, `,"code":`...), string(refusal.Code))
		dst = query.AppendString(append(dst, `,"detail":`...), refusal.Detail)
	}
	if result.Rank > 0 {
		dst = strconv.AppendInt(append(dst, `,"rank":`...), int64(result.Rank), 10)
	}
	if result.PreviousRank > 0 {
		dst = strconv.AppendInt(append(dst, `,"previousRank":`...), int64(result.PreviousRank), 10)
	}
	if left, known := result.AttemptsLeft(); known {
		dst = strconv.AppendInt(append(dst, `,"attemptsLeft":`...), int64(left), 10)
	}
	if result.Created {
		dst = append(dst, `,"created":true`...)
	}
	if event.Board != "" {
		dst = query.AppendString(append(dst, `,"board":`...), event.Board)
	}
	return append(dst, '}')
}

func deleteMember(r *request) error {
	existed, err := r.service.Scores.Delete(r.ctx, r.caller(), r.path.board, r.path.member)
	if err == nil && !existed {
		return notRanked(r)
	}
	return r.sendNoContent(err)
}
