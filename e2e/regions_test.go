package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestGlobalBoards(t *testing.T) {
	t.Parallel()
	eu, us, cn := newThreeRegions(t)
	restartRegions(eu, us, cn)
	eu.call("POST", "/v1/boards/b/scores", `{"member":"a","add":1}`).expect(t, 404, "define it first")
	eu.call("PUT", "/v1/boards/b", `{"global":"sum"}`).expect(t, 201, `"global":"sum"`)
	us.call("PUT", "/v1/boards/moves", `{"global":"latest"}`)
	cn.call("PUT", "/v1/boards/own", `{}`)
	cn.writeScores("own", `{"member":"secret","add":1}`)
	for _, s := range []*peerRegion{eu, us, cn} {
		s.writeScores("b",
			fmt.Sprintf(`[{"member":"%s","add":100},{"member":"all","add":60,"meta":{"in":"%[1]s"}}]`, s.region.Name))
	}
	awaitAnswerInAll("~/b/top?scope=global", "1:all=180 2:cn=100 3:us=100 4:eu=100 of 4", eu, us, cn)
	eu.expectScores("b", "eu=100 all=60")
	spec := loadSpec(t, eu.node)
	reads := map[string]string{
		"/members/all?":                 `"meta":{"in":"cn"},"percentile":100,"total":4`,
		"/members/us/around?limit=1&":   `"entries":[{"rank":3,"member":"us","score":100}]`,
		"/count?min=101&":               `"count":1,"total":4`,
		"/top?consistency=strong&":      `"regions":{"eu":{"asOf":`,
		"/export?ranks=competition&":    "2,eu,100,",
		"/top?offset=3&limit=1&ranks=&": `"member":"eu"`,
	}
	for path, want := range reads {
		eu.awaitAnswer("~/b"+path+"scope=global", want)
		must(t, spec.check("GET", "/v1/boards/b"+path, eu.call("GET", "/v1/boards/b"+path+"scope=global", "")))
	}
	eu.call("GET", "/api/rank/v1/list?rankKey=b&bizId=us&scope=global", "").expect(t, 200, `"myRank":3`)
	cn.call("GET", "/v1/boards/own/top?scope=global", "").expect(t, 400, "needs a global board")
	eu.call("GET", "/v1/boards/own", "").expect(t, 404, "no board")
	us.call("PUT", "/v1/boards/b", `{"global":"best"}`).expect(t, 409, "changing global")

	// A player who moves counts once, and can move back without changing their score there.
	eu.writeScores("moves", `{"member":"ana","set":50}`)
	us.writeScores("moves", `{"member":"ana","set":70}`)
	awaitAnswerInAll("~/moves/top?scope=global", "1:ana=70 of 1", eu, us, cn)
	eu.writeScores("moves", `{"member":"ana","set":50}`)
	awaitAnswerInAll("~/moves/top?scope=global", "1:ana=50 of 1", eu, us, cn)

	us.call("PUT", "/v1/hidden/all", `{"reason":"bot"}`)
	awaitAnswerInAll("~/b/top?scope=global", "1:cn=100 2:us=100 3:eu=100 of 3", eu, us, cn)
	cn.expectScores("b", "cn=100")

	// Cut off, a region goes on, also after a restart; the others delete and define a board meanwhile.
	cn.region.Partitioned.Store(true)
	cn.awaitAnswer("~/b/top?scope=global", `"stale":true,"regions"`)
	cn.call("DELETE", "/v1/hidden/all", "")
	cn.writeScores("moves", `{"member":"old","set":1}`)
	eu.call("DELETE", "/v1/boards/moves", "").expect(t, 204, "")
	eu.call("PUT", "/v1/boards/moves", `{"global":"best"}`).expect(t, 201, "")
	eu.writeScores("moves", `{"member":"new","set":2}`)
	restartRegions(cn)
	cn.writeScores("b", `{"member":"cn","add":1}`)
	cn.call("GET", "/v1/boards/b/members/cn?scope=global", "").expect(t, 200, `"rank":2,"member":"cn","score":101`)
	cn.call("GET", "/v1/boards/b/top?scope=global", "").expect(t, 200, `"stale":true,"regions"`)
	cn.call("GET", "/v1/boards/b/top?scope=global&consistency=strong", "").expect(t, 503, "are stale here")
	if lag := cn.metric("rung_peer_lag_seconds"); lag < 6 {
		t.Errorf("two stale peers lag by %v s together", lag)
	}
	cn.region.Partitioned.Store(false)
	awaitAnswerInAll("~/b/top?scope=global", "1:all=180 2:cn=101 3:us=100 4:eu=100 of 4", eu, us, cn)
	awaitAnswerInAll("~/moves/top?scope=global", "1:new=2 of 1", eu, us, cn)

	// A regional board is in the way of a global one, until it is made global too.
	eu.call("PUT", "/v1/boards/own", `{"global":"sum"}`)
	eu.writeScores("own", `{"member":"secret","add":2}`)
	eu.awaitAnswer("~/own/top?scope=global", `"conflict":"it is global in region eu and not in cn`)
	cn.awaitAnswer("~/own/top?scope=global", `is not merged`)
	expectFailure(t, "conflict: board own is not merged with region cn", program("rung"), "--url", eu.URL, "status")
	eu.call("GET", "/v1/boards/own/members/secret?scope=global", "").expect(t, 200, `"score":2,`)
	cn.call("PUT", "/v1/boards/own", `{"global":"sum"}`)
	awaitAnswerInAll("~/own/top?scope=global", "1:secret=3 of 1", eu, us, cn)
	eventually(t, "the conflict is over", func() bool {
		out, err := eu.tryRung("status")
		return err == nil && strings.Count(out, "current") == 2
	})
	if out := us.rung("rank", "own", "secret", "--scope", "global"); !strings.Contains(out, "score 3,") {
		t.Error(out)
	}
	cn.call("DELETE", "/v1/boards/b", "")
	awaitAnswerInAll("~/b", "was deleted", eu, us)
	us.rung("verify")
}

func TestRegionsAreAddedRestoredAndRetired(t *testing.T) {
	t.Parallel()
	eu, us, cn := newThreeRegions(t)
	eu.region.SetPeers("us")
	us.region.SetPeers("eu")
	restartRegions(eu, us)
	eu.call("PUT", "/v1/boards/b", `{"global":"sum"}`)
	eu.writeScores("b", `[{"member":"ana","add":1},{"member":"cheat","add":9}]`)
	eu.call("PUT", "/v1/hidden/cheat", "")
	us.writeScores("b", `{"member":"ana","add":10}`)
	backup := filepath.Join(t.TempDir(), "backup")
	us.rung("backup", backup)
	us.writeScores("b", `[{"member":"ana","add":10},{"member":"bo","add":5}]`)
	eu.awaitAnswer("~/b/top?scope=global", "1:ana=21 2:bo=5 of 2")

	// The new node has adopted the board by the time that it is restored.
	us.Kill()
	must(t, os.RemoveAll(us.region.DataDir(0)))
	restartRegions(us)
	awaitAnswerInAll("~/b/top?scope=global", "1:ana=1 of 1", us, eu)
	expectFailure(t, "a peer of this one", program("rung"), "--url", eu.URL, "restore", backup)
	us.rung("restore", backup)
	awaitAnswerInAll("~/b/top?scope=global", "1:ana=11 of 1", eu, us)
	expectFailure(t, "scores have been written", program("rung"), "--url", us.URL, "restore", backup)

	// A region that is added after another has retired gets its scores all the same.
	us.Kill()
	eu.region.SetPeers("cn")
	cn.region.SetPeers("eu")
	restartRegions(eu, cn)
	cn.writeScores("b", `{"member":"ana","add":100}`)
	awaitAnswerInAll("~/b/top?scope=global", "1:ana=111 of 1", eu, cn)
	cn.awaitAnswer("~/b/top?scope=global", `"stale":false,"retired":true}`)

	// Under a new name, the retired region would count twice.
	eu.region.Args = append(eu.region.Args, "--peer", fmt.Sprintf("america=127.0.0.1:%d", us.region.Hosts[0].Port+1))
	restartRegions(eu, us)
	eu.awaitAnswer("/v1/cluster", `this node is in region \"us\", and --peer calls it \"america\"`)
	us.region.Args = append(us.region.Args, "--region", "america")
	restartRegions(us)
	eu.awaitAnswer("/v1/cluster", "it has the journal of region us")
	eu.call("GET", "/v1/boards/b/members/ana?scope=global", "").expect(t, 200, `"score":111,`)
}

func TestAPeerThatDoesNotFitIsRefused(t *testing.T) {
	t.Parallel()
	eu, us, cn := newThreeRegions(t)
	us.region.Args = append(us.region.Args, "--shards", "3")
	cn.region.Args = append(cn.region.Args, "--secret-file", writeFile(t, "secret", "another secret of some length"))
	restartRegions(eu, cn)
	expectFailure(t, "region eu has 2 shards, and region us 3", us.region.Command(0)...)
	us.region.Partitioned.Store(true)
	restartRegions(us)
	us.region.Partitioned.Store(false)
	eu.awaitAnswer("/v1/cluster", "region us has 3 shards, and region eu 2")
	eu.awaitAnswer("/v1/cluster", "it has another secret")
	expectFailure(t, "each region needs a name of its own", append(eu.region.Command(0), "--peer", "eu=127.0.0.1:1")...)
	expectFailure(t, "is not REGION=HOST:PORT", append(eu.region.Command(0), "--peer", "127.0.0.1:1")...)
}
