package drill

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/loadtest/load"
)

const (
	// limitBoard is the path of the board that every load writes to.
	limitBoard = "/v1/boards/load"
	// bystander is a member who is on the board before the load begins, and must be served throughout.
	bystander    = "bystander"
	maxMetaBytes = 1024
	probeEvery   = 100 * time.Millisecond
)

func memberID(member int) string { return string(load.AppendID(nil, member)) }

// addEvent gives member i a score that few others have.
func addEvent(i int) string {
	return fmt.Sprintf(`{"member":%q,"add":%d}`, memberID(i), 1+uint64(i)*load.Scatter%1_000_000_000)
}

// metaEvent carries a meta object of exactly the given size.
func metaEvent(member, metaBytes int) string {
	padding := strings.Repeat("x", metaBytes-len(`{"p":""}`))
	return fmt.Sprintf(`{"member":%q,"add":1,"meta":{"p":"%s"}}`, memberID(member), padding)
}

func largeMetaEvent(member int) string { return metaEvent(member, maxMetaBytes) }

// defineBoard creates the load's board, with the bystander on it.
func defineBoard(ctx context.Context, n *limitedNode, definition string) error {
	if _, err := n.call(ctx, http.MethodPut, limitBoard, []byte(definition)); err != nil {
		return err
	}
	return addPoint(ctx, n, bystander)
}

// fillBoard defines a board, and floods it.
func fillBoard(ctx context.Context, n *limitedNode, definition string, events int, e eventMaker) (*admissions, error) {
	written := new(admissions)
	if err := defineBoard(ctx, n, definition); err != nil {
		return written, err
	}
	return written, n.flood(ctx, written, events, e)
}

func addPoint(ctx context.Context, n *limitedNode, member string) error {
	_, err := n.call(ctx, http.MethodPost, limitBoard+"/scores", fmt.Appendf(nil, `{"member":%q,"add":1}`, member))
	return err
}

func checkRank(ctx context.Context, n *limitedNode) error {
	if _, err := n.call(ctx, http.MethodGet, limitBoard+"/members/"+bystander, nil); err != nil {
		return fmt.Errorf("a rank was not answered: %w", err)
	}
	return nil
}

func checkWriteAndRank(ctx context.Context, n *limitedNode) error {
	if err := addPoint(ctx, n, bystander); err != nil {
		return fmt.Errorf("a write to an existing member was not taken: %w", err)
	}
	return checkRank(ctx, n)
}

func checkNewMember(ctx context.Context, n *limitedNode) error {
	if err := addPoint(ctx, n, "new-"+rand.Text()); err != nil {
		return fmt.Errorf("a new member was not taken: %w", err)
	}
	return nil
}

type nodeCheck func(context.Context, *limitedNode) error

// keepChecking repeats a check, because a node may notice its memory use only some time after a load.
func keepChecking(ctx context.Context, n *limitedNode, times int, check nodeCheck) error {
	for range n.scaled(times) {
		if err := check(ctx, n); err != nil {
			return err
		}
		if err := load.Sleep(ctx, probeEvery); err != nil {
			return err
		}
	}
	return nil
}

// loadEventIDs sends far more ids than the node can remember. They must not take the room of new members.
func loadEventIDs(ctx context.Context, n *limitedNode) (string, error) {
	members := n.scaled(10_000)
	written, err := fillBoard(ctx, n, `{}`, n.scaled(8_000_000), func(i int) string {
		return fmt.Sprintf(`{"member":%q,"add":1,"id":"event-%d"}`, memberID(i%members), i)
	})
	summary := written.describe("events")
	if err != nil {
		return summary, err
	}
	if err := keepChecking(ctx, n, 30, checkNewMember); err != nil {
		return summary, err
	}
	if err := n.Restart(ctx); err != nil {
		return summary, err
	}
	if err := keepChecking(ctx, n, 30, checkNewMember); err != nil {
		return summary, fmt.Errorf("after a restart: %w", err)
	}
	return summary, nil
}

// loadLargeMeta makes existing members grow, which a limit on new members alone does not stop.
func loadLargeMeta(ctx context.Context, n *limitedNode) (string, error) {
	members, err := fillBoard(ctx, n, `{}`, n.scaled(600_000), addEvent)
	if err != nil {
		return members.describe("members"), err
	}
	var metas admissions
	err = n.flood(ctx, &metas, members.taken, largeMetaEvent)
	summary := members.describe("members") + "; " + metas.describe("metas")
	return summary, errors.Join(err, checkWriteAndRank(ctx, n))
}

// loadOnceActions has a new user in every event, each of whom the node must remember.
func loadOnceActions(ctx context.Context, n *limitedNode) (string, error) {
	const definition = `{"actions":{"LIKE":{"weight":1,"once":true}}}`
	members := n.scaled(10_000)
	written, err := fillBoard(ctx, n, definition, n.scaled(2_600_000), func(i int) string {
		return fmt.Sprintf(`{"member":%q,"action":"LIKE","user":"user-%d"}`, memberID(i%members), i)
	})
	return written.describe("actions"), errors.Join(err, checkWriteAndRank(ctx, n))
}

// loadWindowBuckets gives every member points in each of the last 279 hours.
func loadWindowBuckets(ctx context.Context, n *limitedNode) (string, error) {
	const definition = `{"window":{"bucket":"1h","steps":[{"upTo":"30d"}]}}`
	members := n.scaled(10_000)
	now := time.Now()
	written, err := fillBoard(ctx, n, definition, members*279, func(i int) string {
		at := now.Add(-time.Duration(i/members) * time.Hour)
		return fmt.Sprintf(`{"member":%q,"add":1,"at":%d}`, memberID(i%members), at.UnixMilli())
	})
	if err != nil {
		return written.describe("events"), err
	}
	// An undated write could fall into a new bucket, which a full node may rightly refuse.
	event := fmt.Appendf(nil, `{"member":%q,"add":1,"at":%d}`, memberID(0), now.UnixMilli())
	if _, err := n.call(ctx, http.MethodPost, limitBoard+"/scores", event); err != nil {
		return written.describe("events"), fmt.Errorf("a write to an existing bucket was not taken: %w", err)
	}
	return written.describe("events"), checkRank(ctx, n)
}

// loadStalledExports updates members all over the board after each export begins, so that no two exports can share
// their copy of it.
func loadStalledExports(ctx context.Context, n *limitedNode) (string, error) {
	members, err := fillBoard(ctx, n, `{}`, n.scaled(2_000_000), addEvent)
	var exports, updates admissions
	updatesEach := members.taken / 16
	for round := 0; round < 16 && err == nil; round++ {
		err = errors.Join(exports.record(1, n.hold(ctx, limitBoard+"/export?format=csv", n.key)),
			n.flood(ctx, &updates, updatesEach, func(i int) string { return addEvent(round*updatesEach + i) }),
			checkWriteAndRank(ctx, n))
	}
	if err == nil && exports.taken == 0 {
		err = errors.New("the node refused every export")
	}
	return members.describe("members") + "; " + exports.describe("exports") + "; " + updates.describe("updates"), err
}

// loadStalledWatchers opens pages of 0.4 to 1 MiB without a key. The bystander leads the board, so that each of the
// writes that check on the node also changes every page.
func loadStalledWatchers(ctx context.Context, n *limitedNode) (string, error) {
	const largestPage = 1000
	if _, err := fillBoard(ctx, n, `{"public":true}`, largestPage, largeMetaEvent); err != nil {
		return "", err
	}
	err := addPoint(ctx, n, bystander) // the others have one point each
	var watchers admissions
	for i := 0; i < n.scaled(600) && err == nil; i++ {
		err = watchers.record(1, n.hold(ctx, fmt.Sprintf("%s/watch?limit=%d", limitBoard, largestPage-i), ""))
	}
	if err == nil && watchers.taken == 0 {
		err = errors.New("the node refused every watcher")
	}
	if err == nil {
		err = keepChecking(ctx, n, 100, checkWriteAndRank)
	}
	return watchers.describe("watchers"), err
}

// loadAnomalies asks about a board on which every member has a recent gain.
func loadAnomalies(ctx context.Context, n *limitedNode) (string, error) {
	members, err := fillBoard(ctx, n, `{}`, n.scaled(2_000_000), addEvent)
	summary := members.describe("members")
	if err != nil {
		return summary, err
	}
	began := time.Now()
	if _, err := n.call(ctx, http.MethodGet, limitBoard+"/anomalies", nil); err != nil {
		return summary, err
	}
	summary += fmt.Sprintf("; answered in %.1f s", time.Since(began).Seconds())
	return summary, checkWriteAndRank(ctx, n)
}

// loadIdleConnections leaves connections open after one request each, as the pools of many game servers do.
func loadIdleConnections(ctx context.Context, n *limitedNode) (string, error) {
	err := defineBoard(ctx, n, `{}`)
	var connections admissions
	for i := 0; i < n.scaled(10_000) && err == nil; i++ {
		err = connections.record(1, n.hold(ctx, limitBoard+"/top", n.key))
	}
	if err == nil {
		// The check must not ride on a connection that was opened before the others.
		n.http.CloseIdleConnections()
		err = keepChecking(ctx, n, 30, checkNewMember)
	}
	return connections.describe("connections"), err
}

// loadRefusedBoards fills the node, and then writes to boards that do not exist. A refused event must not create its
// board. The filling ignores --scale, as the check needs a full node.
func loadRefusedBoards(ctx context.Context, n *limitedNode) (string, error) {
	const (
		// These members' meta alone is several times the limit.
		tooManyMembers = 1_000_000
		maxRequests    = 100
	)
	members, err := fillBoard(ctx, n, `{}`, tooManyMembers, largeMetaEvent)
	var firstWrites admissions
	boardsEach := n.scaled(5000)
	for request := 0; request < maxRequests && firstWrites.refusedRequests == 0 && err == nil; request++ {
		results, postErr := n.post(ctx, "/v1/scores", request*boardsEach, (request+1)*boardsEach, func(i int) string {
			return fmt.Sprintf(`{"board":"new-%d","member":"ana","add":1}`, i)
		})
		err = firstWrites.recordBatch(boardsEach, results, postErr)
	}
	summary := members.describe("members") + "; " + firstWrites.describe("first writes")
	if err != nil {
		return summary, err
	}
	if firstWrites.refusedRequests == 0 {
		return summary, errors.New("the node never refused a write to a new board")
	}
	boards, err := countBoards(ctx, n)
	if err != nil {
		return summary, err
	}
	if created := boards - 1; created != firstWrites.taken {
		return summary, fmt.Errorf("%d boards were created by %d writes that were taken", created, firstWrites.taken)
	}
	return summary, checkWriteAndRank(ctx, n)
}

func countBoards(ctx context.Context, n *limitedNode) (int, error) {
	c, err := client.New(client.Config{URL: n.process.URL, Key: n.key})
	if err != nil {
		return 0, err
	}
	total := 0
	query := client.Query{Limit: 1000}
	for {
		boards, next, err := c.Boards(ctx, query)
		total += len(boards)
		if err != nil || next == "" {
			return total, err
		}
		query.Cursor = next
	}
}

// loadGrowingMeta replaces each member's meta with a slightly larger one, again and again. What is left in the end is
// a sixth of the limit, so the node must take all of it, which it can only do by reusing what it freed.
func loadGrowingMeta(ctx context.Context, n *limitedNode) (string, error) {
	const stepBytes = 32
	members := n.scaled(30_000)
	written, err := fillBoard(ctx, n, `{}`, members*(maxMetaBytes/stepBytes), func(i int) string {
		return metaEvent(i%members, (1+i/members)*stepBytes)
	})
	summary := written.describe("events")
	if err != nil {
		return summary, err
	}
	if written.refusedByCode[string(problem.MemoryFull)] > 0 {
		return summary, fmt.Errorf("the node was full with at most %s of meta", mebibytes(members*maxMetaBytes))
	}
	return summary, checkNewMember(ctx, n)
}
