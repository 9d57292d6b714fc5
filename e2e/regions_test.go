package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/internal/child"
)

// site is a region of one node among others. Their faults under load are drills of rung-load.
type site struct {
	*node
	region *child.Region
}

func newSites(t *testing.T, args ...string) (eu, us, cn *site) {
	layout := []child.Layout{{Region: "eu", Nodes: 1}, {Region: "us", Nodes: 1}, {Region: "cn", Nodes: 1}}
	w, err := child.NewWorld(program("rungd"), t.TempDir(), 0, layout, append(args, "--shards", "2")...)
	must(t, err)
	var sites []*site
	for _, r := range w.Regions {
		sites = append(sites, &site{&node{t: t, client: connect(t, client.Config{URL: r.URL(0), RetryFor: patience})}, r})
	}
	t.Cleanup(func() {
		w.Close()
		for _, s := range sites {
			if s.Node != nil {
				checkLog(t, s.Log())
			}
		}
	})
	return sites[0], sites[1], sites[2]
}

// boot starts the sites, after a kill -9 of those that run.
func boot(sites ...*site) {
	for _, s := range sites {
		s.t.Helper()
		if s.Node != nil {
			s.Kill()
			checkLog(s.t, s.Log())
		}
		must(s.t, child.StartAll(patiently(s.t), s.region))
		s.Node = s.region.Nodes[0]
	}
}

// comesTo waits until a request is answered with a digest, or with a body that has some text.
func (n *node) comesTo(path, want string) {
	n.t.Helper()
	var a answer
	defer func() {
		if n.t.Failed() {
			n.t.Logf("the last answer to %s was %d %.600s", path, a.status, a.body)
		}
	}()
	eventually(n.t, want, func() bool {
		a = n.call("GET", strings.Replace(path, "~", "/v1/boards", 1), "")
		got, _ := digest(a.body)
		return got == want && !strings.Contains(a.body, `"stale":true`) || strings.Contains(a.body, want)
	})
}

func (n *node) send(board, events string) {
	n.t.Helper()
	n.comesTo("~/"+board, `"decimals"`)
	n.call("POST", "/v1/boards/"+board+"/scores", events).is(n.t, 200, "outcome")
}

func allComeTo(path, want string, sites ...*site) {
	for _, s := range sites {
		s.t.Helper()
		s.comesTo(path, want)
	}
}

func TestGlobalBoards(t *testing.T) {
	t.Parallel()
	eu, us, cn := newSites(t)
	boot(eu, us, cn)
	eu.call("POST", "/v1/boards/b/scores", `{"member":"a","add":1}`).is(t, 404, "define it first")
	eu.call("PUT", "/v1/boards/b", `{"global":"sum"}`).is(t, 201, `"global":"sum"`)
	us.call("PUT", "/v1/boards/moves", `{"global":"latest"}`)
	cn.call("PUT", "/v1/boards/own", `{}`)
	cn.send("own", `{"member":"secret","add":1}`)
	for _, s := range []*site{eu, us, cn} {
		s.send("b", fmt.Sprintf(`[{"member":"%s","add":100},{"member":"all","add":60,"meta":{"in":"%[1]s"}}]`, s.region.Region))
	}
	allComeTo("~/b/top?scope=global", "1:all=180 2:cn=100 3:us=100 4:eu=100 of 4", eu, us, cn)
	eu.holds("b", "eu=100 all=60")
	spec, reads := loadSpec(t, eu.node), map[string]string{
		"/members/all?":                 `"meta":{"in":"cn"},"percentile":100,"total":4`,
		"/members/us/around?limit=1&":   `"entries":[{"rank":3,"member":"us","score":100}]`,
		"/count?min=101&":               `"count":1,"total":4`,
		"/top?consistency=strong&":      `"regions":{"eu":{"asOf":`,
		"/export?ranks=competition&":    "2,eu,100,",
		"/top?offset=3&limit=1&ranks=&": `"member":"eu"`,
	}
	for path, want := range reads {
		eu.comesTo("~/b"+path+"scope=global", want)
		must(t, spec.check("GET", "/v1/boards/b"+path, eu.call("GET", "/v1/boards/b"+path+"scope=global", "")))
	}
	eu.call("GET", "/api/rank/v1/list?rankKey=b&bizId=us&scope=global", "").is(t, 200, `"myRank":3`)
	cn.call("GET", "/v1/boards/own/top?scope=global", "").is(t, 400, "needs a global board")
	eu.call("GET", "/v1/boards/own", "").is(t, 404, "no board")
	us.call("PUT", "/v1/boards/b", `{"global":"best"}`).is(t, 409, "changing global")

	// A player who moves counts once, and can move back without changing their score there.
	eu.send("moves", `{"member":"ana","set":50}`)
	us.send("moves", `{"member":"ana","set":70}`)
	allComeTo("~/moves/top?scope=global", "1:ana=70 of 1", eu, us, cn)
	eu.send("moves", `{"member":"ana","set":50}`)
	allComeTo("~/moves/top?scope=global", "1:ana=50 of 1", eu, us, cn)

	us.call("PUT", "/v1/hidden/all", `{"reason":"bot"}`)
	allComeTo("~/b/top?scope=global", "1:cn=100 2:us=100 3:eu=100 of 3", eu, us, cn)
	cn.holds("b", "cn=100")

	// Cut off, a region goes on, also after a restart; the others delete and define a board meanwhile.
	cn.region.Cut.Store(true)
	cn.comesTo("~/b/top?scope=global", `"stale":true,"regions"`)
	cn.call("DELETE", "/v1/hidden/all", "")
	cn.send("moves", `{"member":"old","set":1}`)
	eu.call("DELETE", "/v1/boards/moves", "").is(t, 204, "")
	eu.call("PUT", "/v1/boards/moves", `{"global":"best"}`).is(t, 201, "")
	eu.send("moves", `{"member":"new","set":2}`)
	boot(cn)
	cn.send("b", `{"member":"cn","add":1}`)
	cn.call("GET", "/v1/boards/b/members/cn?scope=global", "").is(t, 200, `"rank":2,"member":"cn","score":101`)
	cn.call("GET", "/v1/boards/b/top?scope=global", "").is(t, 200, `"stale":true,"regions"`)
	cn.call("GET", "/v1/boards/b/top?scope=global&consistency=strong", "").is(t, 503, "are stale here")
	if lag := cn.metric("rung_peer_lag_seconds"); lag < 6 {
		t.Errorf("two stale peers lag by %v s together", lag)
	}
	cn.region.Cut.Store(false)
	allComeTo("~/b/top?scope=global", "1:all=180 2:cn=101 3:us=100 4:eu=100 of 4", eu, us, cn)
	allComeTo("~/moves/top?scope=global", "1:new=2 of 1", eu, us, cn)

	// A regional board is in the way of a global one, until it is made global too.
	eu.call("PUT", "/v1/boards/own", `{"global":"sum"}`)
	eu.send("own", `{"member":"secret","add":2}`)
	eu.comesTo("~/own/top?scope=global", `"conflict":"it is global in region eu and not in cn`)
	cn.comesTo("~/own/top?scope=global", `is not merged`)
	refuses(t, "conflict: board own is not merged with region cn", program("rung"), "--url", eu.URL, "status")
	eu.call("GET", "/v1/boards/own/members/secret?scope=global", "").is(t, 200, `"score":2,`)
	cn.call("PUT", "/v1/boards/own", `{"global":"sum"}`)
	allComeTo("~/own/top?scope=global", "1:secret=3 of 1", eu, us, cn)
	eventually(t, "the conflict is over", func() bool {
		out, err := eu.tryRung("status")
		return err == nil && strings.Count(out, "current") == 2
	})
	if out := us.rung("rank", "own", "secret", "--scope", "global"); !strings.Contains(out, "score 3,") {
		t.Error(out)
	}
	cn.call("DELETE", "/v1/boards/b", "")
	allComeTo("~/b", "was deleted", eu, us)
	us.rung("verify")
}

func TestRegionsAreAddedRestoredAndRetired(t *testing.T) {
	t.Parallel()
	eu, us, cn := newSites(t)
	eu.region.Follow("us")
	us.region.Follow("eu")
	boot(eu, us)
	eu.call("PUT", "/v1/boards/b", `{"global":"sum"}`)
	eu.send("b", `[{"member":"ana","add":1},{"member":"cheat","add":9}]`)
	eu.call("PUT", "/v1/hidden/cheat", "")
	us.send("b", `{"member":"ana","add":10}`)
	backup := filepath.Join(t.TempDir(), "backup")
	us.rung("backup", backup)
	us.send("b", `[{"member":"ana","add":10},{"member":"bo","add":5}]`)
	eu.comesTo("~/b/top?scope=global", "1:ana=21 2:bo=5 of 2")

	// The new node has adopted the board by the time that it is restored.
	us.Kill()
	must(t, os.RemoveAll(us.region.DataDir(0)))
	boot(us)
	allComeTo("~/b/top?scope=global", "1:ana=1 of 1", us, eu)
	refuses(t, "a peer of this one", program("rung"), "--url", eu.URL, "restore", backup)
	us.rung("restore", backup)
	allComeTo("~/b/top?scope=global", "1:ana=11 of 1", eu, us)
	refuses(t, "scores have been written", program("rung"), "--url", us.URL, "restore", backup)

	// A region that is added after another has retired gets its scores all the same.
	us.Kill()
	eu.region.Follow("cn")
	cn.region.Follow("eu")
	boot(eu, cn)
	cn.send("b", `{"member":"ana","add":100}`)
	allComeTo("~/b/top?scope=global", "1:ana=111 of 1", eu, cn)
	cn.comesTo("~/b/top?scope=global", `"stale":false,"retired":true}`)

	// Under a new name, the retired region would count twice.
	eu.region.Args = append(eu.region.Args, "--peer", fmt.Sprintf("america=127.0.0.1:%d", us.region.Hosts[0].Port+1))
	boot(eu, us)
	eu.comesTo("/v1/cluster", `this node is in region \"us\", and --peer calls it \"america\"`)
	us.region.Args = append(us.region.Args, "--region", "america")
	boot(us)
	eu.comesTo("/v1/cluster", "it has the journal of region us")
	eu.call("GET", "/v1/boards/b/members/ana?scope=global", "").is(t, 200, `"score":111,`)
}

func TestAPeerThatDoesNotFitIsRefused(t *testing.T) {
	t.Parallel()
	eu, us, cn := newSites(t)
	us.region.Args = append(us.region.Args, "--shards", "3")
	cn.region.Args = append(cn.region.Args, "--secret-file", writeFile(t, "secret", "another secret of some length"))
	boot(eu, cn)
	refuses(t, "region eu has 2 shards, and region us 3", us.region.Command(0)...)
	us.region.Cut.Store(true)
	boot(us)
	us.region.Cut.Store(false)
	eu.comesTo("/v1/cluster", "region us has 3 shards, and region eu 2")
	eu.comesTo("/v1/cluster", "it has another secret")
	refuses(t, "each region needs a name of its own", append(eu.region.Command(0), "--peer", "eu=127.0.0.1:1")...)
	refuses(t, "is not REGION=HOST:PORT", append(eu.region.Command(0), "--peer", "127.0.0.1:1")...)
}
