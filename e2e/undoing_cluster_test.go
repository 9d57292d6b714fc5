package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/rungdb/rung/client"
)

// Each mistake is made through one node, undone through a second with the Go client, and looked at through a third.
func TestMistakesAreUndoneInAClusterAndShowInTheAuditTrail(t *testing.T) {
	t.Parallel()
	r := startRegion(t, 3, 3, "--shards", "4")
	maker, mender, reader := r.node(0), r.node(1).client, r.node(2)
	for _, undo := range []func(context.Context, *node, *client.Client, *node){
		undoDeletion, undoAbuse, undoStandings, undoErasure,
	} {
		undo(boundedContext(t), maker, mender, reader)
	}
	for path, acts := range map[string][]string{
		"/v1/changes": {
			`"op":"undelete"`, `"op":"purge"`, `"op":"block"`, `"op":"unblock"`, `"op":"recompute"`, `"op":"finalize"`,
		},
		"/v1/erasures":             {`"liftedAt"`},
		"/v1/members/post/events":  {`"op":"void"`, `"blocked":true`, `"op":"recompute"`},
		"/v1/members/cheat/events": {`"op":"disqualify"`, `"detail":"aimbot"`, `"op":"reinstate"`},
	} {
		trail := reader.get(path)
		for _, act := range acts {
			if !strings.Contains(trail, act) {
				t.Errorf("%s lacks %s: %s", path, act, trail)
			}
		}
	}
	reader.rung("verify")
}

func undoDeletion(ctx context.Context, maker *node, mender *client.Client, reader *node) {
	t := maker.t
	maker.call("POST", "/v1/boards/b/scores", oneScore).expect(t, 200, "")
	maker.call("DELETE", "/v1/boards/b", "").expect(t, 204, "")
	eventually(t, "the board is listed as deleted", func() bool {
		deleted, _, err := mender.Trash().List(ctx, client.Query{})
		must(t, err)
		return len(deleted) == 1 && deleted[0].Name == "b" && deleted[0].KeptUntil.After(deleted[0].DeletedAt)
	})
	_, err := mender.Trash().Undelete(ctx, "b", "back")
	must(t, err)
	reader.awaitAnswer("~/back/top", "1:ana=1 of 1")
	maker.call("DELETE", "/v1/boards/back", "").expect(t, 204, "")
	must(t, mender.Trash().Purge(ctx, "back"))
	reader.call("POST", "/v1/boards/back/undelete", "").expect(t, 404, "")
}

func undoAbuse(ctx context.Context, maker *node, mender *client.Client, reader *node) {
	t := maker.t
	const byBot = `{"member":"post","action":"SHARE","user":"bot"}`
	maker.call("PUT", "/v1/boards/t", `{"actions":{"SHARE":{"weight":5}}}`).expect(t, 201, "")
	maker.writeScores("t", `[`+byBot+`,`+byBot+`,{"member":"post","action":"SHARE","user":"fan"}]`)
	bot := mender.User("bot")
	events, err := bot.Events(ctx, client.EventQuery{Board: "t"})
	if err != nil || len(events.Events) != 2 {
		t.Errorf("the bot's events are %+v, %v", events, err)
	}
	if done, err := bot.Void(ctx, "t"); err != nil || done != (client.UserVoid{Voided: 2}) {
		t.Errorf("voiding gives %+v, %v", done, err)
	}
	must(t, bot.Block(ctx))
	if blocked, err := reader.client.User("bot").Blocked(ctx); err != nil || !blocked {
		t.Errorf("blocked is %v, %v", blocked, err)
	}
	maker.call("POST", "/v1/boards/t/scores", byBot).expect(t, 200, `"score":5`)
	must(t, bot.Unblock(ctx))
	maker.call("POST", "/v1/boards/t/scores", byBot).expect(t, 200, `"score":10`)

	maker.call("PUT", "/v1/boards/t", `{"actions":{"SHARE":{"weight":7}}}`).expect(t, 200, "")
	job, err := mender.Jobs().Recompute(ctx, "t")
	must(t, err)
	eventually(t, "the job is done", func() bool {
		job, err = mender.Jobs().Get(ctx, job.ID)
		must(t, err)
		return job.State == "done"
	})
	reader.expectScores("t", "post=14")
}

func undoStandings(ctx context.Context, maker *node, mender *client.Client, reader *node) {
	t := maker.t
	reviewed := strings.Replace(tournament, `"grace"`, `"review":"1h","grace"`, 1)
	maker.call("PUT", "/v1/boards/s", `{"bands":[{"name":"champion","top":1}],`+reviewed+"}").
		expect(t, 201, "")
	maker.writeScores("s", `[{"member":"cheat","add":9},{"member":"ana","add":3}]`)
	maker.call("POST", "/v1/boards/s/periods/1/close", "").expect(t, 200, "")
	reader.awaitAnswer("~/s/periods", `"state":"review"`)
	review := mender.Review("s", "1")
	_, err := review.Finalize(ctx)
	must(t, err)
	first := awaitChecksum(reader, client.Query{}, 1)
	maker.call("POST", "/v1/boards/s/periods/1/claims", `{"member":"cheat"}`).expect(t, 201, "")

	period, applied, err := review.Disqualify(ctx, "cheat", "aimbot")
	if err != nil || !applied || period.Checksum == first {
		t.Errorf("disqualifying gives %+v, %v, %v", period, applied, err)
	}
	reader.awaitAnswer("~/s/top?period=1", `{"rank":1,"member":"ana","score":3,"band":"champion"}],"total":1`)
	claims, _, err := review.Claims(ctx, client.Query{})
	if err != nil || len(claims) != 1 || claims[0].Member != "cheat" {
		t.Errorf("the claims are %+v, %v", claims, err)
	}
	period, applied, err = review.Reinstate(ctx, "cheat", "appeal")
	if err != nil || !applied || period.Checksum != first {
		t.Errorf("reinstating gives %+v, %v, %v", period, applied, err)
	}
}

func undoErasure(ctx context.Context, maker *node, mender *client.Client, reader *node) {
	t := maker.t
	receipt := maker.erase("typo").ID
	listed, _, err := mender.Erasures().List(ctx, client.Query{})
	if err != nil || len(listed) != 1 || listed[0].ID != receipt {
		t.Errorf("the receipts are %+v, %v", listed, err)
	}
	eventually(t, "the erasure can be lifted", func() bool { return mender.Erasures().Lift(ctx, receipt) == nil })
	reader.call("POST", "/v1/boards/again/scores", `{"member":"typo","add":1}`).expect(t, 200, `"score":1`)
}

func TestARecomputationThatIsCutOffHalfWayResumes(t *testing.T) {
	t.Parallel()
	const members = 5000
	n := startNode(t, "--shards", "128")
	weigh := func(like int) {
		n.call("PUT", "/v1/boards/b", fmt.Sprintf(`{"actions":{"LIKE":{"weight":%d}}}`, like))
	}
	weigh(1)
	likes := make([]client.Event, 2*members)
	for i := range likes {
		likes[i] = client.Event{Board: "b", Member: fmt.Sprint("m", i%members), Action: "LIKE"}
	}
	_, err := n.client.Write(boundedContext(t), likes)
	must(t, err)
	countAt := func(like int) int {
		score := client.Int(int64(2 * like))
		count, err := n.client.Count(boundedContext(t), "b", score, score, client.Query{})
		must(t, err)
		return count
	}

	// The kill may come too late, so it is tried with one weight after another until the restarted node is half way.
	like := 1
	eventually(t, "a crash falls within a recomputation", func() bool {
		like++
		weigh(like)
		job, err := n.client.Jobs().Recompute(boundedContext(t), "b")
		must(t, err)
		for begun := false; !begun; { // Without a pause, so as not to miss it.
			begun = countAt(like) > 0
		}
		n.crash()
		reached := countAt(like)
		n.awaitAnswer("/v1/jobs/"+job.ID, `"state":"done"`)
		if got := countAt(like); got != members {
			t.Fatalf("%d of %d members have the weight %d", got, members, like)
		}
		return reached < members
	})
}
