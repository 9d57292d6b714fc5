package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rungdb/rung/internal/child"
)

// shiftedClock is a file that tells a node how far its clock is from the machine's. The node must have been built with
// the tag clockshift.
type shiftedClock struct {
	t    *testing.T
	path string
}

func newShiftedClock(t *testing.T, shift time.Duration) shiftedClock {
	c := shiftedClock{t, filepath.Join(t.TempDir(), "shift")}
	c.set(shift)
	return c
}

func (c shiftedClock) set(shift time.Duration) {
	must(c.t, os.WriteFile(c.path+".new", []byte(shift.String()), 0o600))
	must(c.t, os.Rename(c.path+".new", c.path))
}

func (c shiftedClock) wrapper() []string { return []string{"env", "CLOCK_SHIFT_FILE=" + c.path} }

// dailyFromNow defines days that began an hour ago, so that no test runs across the end of one.
func dailyFromNow() string {
	return fmt.Sprintf(`{"reset":{"every":"1d","start":%q}}`, time.Now().Add(-time.Hour).Format(time.RFC3339))
}

func eventDatedNow(member string) string {
	return fmt.Sprintf(`{"member":%q,"best":1,"at":%q}`, member, time.Now().Format(time.RFC3339Nano))
}

// expectWriteAccepted repeats a write while it gets 503. The write must then be accepted, and show in a strong read.
func expectWriteAccepted(n *node, board, member, event string) {
	n.t.Helper()
	var a answer
	eventually(n.t, "a write is answered", func() bool {
		a = n.call("POST", "/v1/boards/"+board+"/scores", event)
		return a.status != 503
	})
	a.expect(n.t, 200, `"score"`)
	got := n.freshAnswer("GET", "/v1/boards/"+board+"/members/"+member+"?consistency=strong", "")
	if !strings.HasPrefix(got, "200") {
		n.t.Errorf("after a write was taken, a strong read of it gives %s", got)
	}
}

func TestALoneNodeGoesOnOnceItsClockIsRight(t *testing.T) {
	t.Parallel()
	n := newNode(t, "--shards", "2")
	clock := newShiftedClock(t, 0)
	n.wrapper = clock.wrapper()
	n.start()
	n.call("PUT", "/v1/boards/daily", dailyFromNow())
	n.call("PUT", "/v1/boards/manual", `{"reset":{"every":"manual","grace":"0s"}}`)
	expectWriteAccepted(n, "daily", "ana", `{"member":"ana","add":5}`)
	expectWriteAccepted(n, "daily", "cheat", `{"member":"cheat","add":99}`)

	n.Kill()
	clock.set(72 * time.Hour)
	n.start()
	n.awaitAnswer("/v1/boards/daily/periods?limit=1", `"stored":true`)
	expectWriteAccepted(n, "daily", "early", `{"member":"early","add":1,"id":"fast"}`)
	n.call("PUT", "/v1/hidden/cheat", "").expect(t, 200, "cheat")
	n.call("POST", "/v1/boards/manual/periods/1/close", "").expect(t, 200, `"id":"1"`)
	expectWriteAccepted(n, "manual", "bo", `{"member":"bo","add":2}`)

	n.Kill()
	clock.set(0)
	for restart := range 2 {
		n.start()
		member := fmt.Sprint("m", restart)
		board := fmt.Sprint("new", restart)
		n.call("PUT", "/v1/boards/"+board, dailyFromNow())
		expectWriteAccepted(n, board, member, `{"member":"`+member+`","add":1}`)
		expectWriteAccepted(n, board, "dated", eventDatedNow("dated"))
		expectWriteAccepted(n, "daily", "dated", eventDatedNow("dated"))
		n.expectScores("daily", "ana=5 dated=1")
		n.call("GET", "/v1/boards/daily/top", "").expect(t, 200, `"period":"1","final":false`)
		n.call("GET", "/v1/boards/daily/top?period=4", "").expect(t, 200, `"member":"early"`)
		n.awaitAnswer("/v1/boards/manual/top", `"member":"bo"`)
		n.call("GET", "/v1/changes?board=daily", "").expect(t, 200, `"op":"reopen"`)
		n.rung("verify")
		n.Kill()
	}
	if log := n.Log(); !strings.Contains(log, "events from the future") {
		t.Errorf("the log does not mention the clock:\n%s", log)
	}
}

func TestAJumpOfALoneNodesClockEndsNothingAtOnce(t *testing.T) {
	t.Parallel()
	n := newNode(t, "--shards", "2")
	clock := newShiftedClock(t, 0)
	n.wrapper = clock.wrapper()
	n.start()
	n.call("PUT", "/v1/boards/daily", dailyFromNow())
	n.call("PUT", "/v1/boards/hot", `{"window":{"bucket":"1m","steps":[{"upTo":"1h"}]}}`)
	n.call("PUT", "/v1/boards/quick", `{"reset":{"every":"1s","grace":"0s"}}`)
	for _, board := range []string{"daily", "hot"} {
		expectWriteAccepted(n, board, "ana", `{"member":"ana","add":5,"id":"once"}`)
	}
	clock.set(72 * time.Hour)
	eventually(t, "the jump is reported",
		func() bool { return strings.Contains(n.Log(), "the clock has jumped forward") })
	n.awaitAnswer("/v1/boards/quick/periods?limit=3", `"state":"final"`) // Periods have been checked since the jump.
	expectWriteAccepted(n, "hot", "bo", `{"member":"bo","add":1}`)
	clock.set(0)
	for _, board := range []string{"daily", "hot"} {
		n.call("POST", "/v1/boards/"+board+"/scores", `{"member":"ana","add":5,"id":"once"}`).
			expect(t, 200, `"score":5,"outcome":"duplicate"`)
	}
	if changes := n.get("/v1/changes?board=daily"); strings.Contains(changes, "reopen") {
		t.Errorf("the day had been made final: %s", changes)
	}
}

// The first node owns the catalog, and so would be the one to end periods.
func TestAClusterOutvotesOneWrongClock(t *testing.T) {
	t.Parallel()
	hosts, err := child.LoopbackHosts(3)
	must(t, err)
	clock := newShiftedClock(t, 72*time.Hour)
	hosts[0].Wrapper = clock.wrapper()
	r := startRegionOn(t, hosts, 3, "--shards", "3")
	wrong := r.node(0)
	wrong.call("PUT", "/v1/boards/daily", dailyFromNow()).expect(t, 201, "daily")
	for round, shift := range []time.Duration{72 * time.Hour, -72 * time.Hour, 0} {
		clock.set(shift)
		eventually(t, "the node says how far its clock is off", func() bool {
			return (time.Duration(wrong.metric("rung_clock_offset_seconds"))*time.Second - shift).Abs() < time.Minute
		})
		for _, asked := range []*node{wrong, r.node(1)} {
			eventually(t, "rung status names the wrong clock, and no other", func() bool {
				out, err := asked.tryRung("status")
				if shift == 0 {
					return err == nil
				}
				want := fmt.Sprintf("%+.0f", shift.Seconds())[:4]
				return strings.Count(out, "is off by") == 1 && strings.Contains(out, "node n1 is off by "+want)
			})
		}
		for i := range 3 {
			member := fmt.Sprint("m", round, i)
			expectWriteAccepted(r.node(i), "daily", member, `{"member":"`+member+`","add":1}`)
			expectWriteAccepted(r.node(i), "daily", member+"d", eventDatedNow(member+"d"))
		}
	}
	for i := range 3 {
		got := r.node(i).freshAnswer("GET", "/v1/boards/daily/top", "")
		if !strings.Contains(got, `"total":18,"period":"1","final":false`) {
			t.Errorf("node %d shows %s", i+1, got)
		}
	}
	if log := wrong.Log(); !strings.Contains(log, "this node's clock is off") {
		t.Errorf("the log does not mention the clock:\n%s", log)
	}
}
