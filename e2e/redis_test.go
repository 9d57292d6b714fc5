package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/rungdb/rung/internal/child"
)

// startRedis returns a client and the URL of a server that needs a password.
func startRedis(t *testing.T) (*redis.Client, string) {
	port := strconv.Itoa(freePort(t))
	server, err := child.Start(requireProgram(t, "redis-server"),
		"--bind", "127.0.0.1", "--port", port, "--dir", t.TempDir(), "--save", "", "--requirepass", "s3cret")
	must(t, err)
	t.Cleanup(server.Kill)
	must(t, server.Await(boundedContext(t), func() bool { return strings.Contains(server.Log(), "Ready to accept") }))
	c := redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + port, Password: "s3cret"})
	t.Cleanup(func() { _ = c.Close() })
	return c, "redis://:s3cret@127.0.0.1:" + port
}

// fillSortedSet gives arena several pages of members, with ties that span them.
func fillSortedSet(t *testing.T, c *redis.Client) {
	var members []redis.Z
	for i := range 3000 {
		members = append(members, redis.Z{Member: fmt.Sprint("m", i), Score: float64(i % 3)})
	}
	must(t, c.ZAdd(t.Context(), "arena", members...).Err())
}

// asScores lists a set as node.expectScores wants it.
func asScores(members []redis.Z) string {
	var list []string
	for _, z := range members {
		list = append(list, fmt.Sprintf("%s=%.9g", z.Member, z.Score))
	}
	return strings.Join(list, " ")
}

func TestASortedSetIsCopiedWithItsTiesAndNames(t *testing.T) {
	t.Parallel()
	c, url := startRedis(t)
	ctx := t.Context()
	n := startNode(t, "--shards", "4")
	fillSortedSet(t, c)
	must(t, c.ZAdd(ctx, "arena", redis.Z{Member: `zoë, "z"`, Score: 2.0 / 3}).Err())
	must(t, c.HSet(ctx, "names", "m1", "Ana", "m2", `{"name":"Bo","level":3}`, "other", "Cy").Err())
	n.call("PUT", "/v1/members/m1/profile", `{"avatar":"owl"}`).expect(t, 200, "")

	n.expectRefusal("--round rounds it", "import", "arena", url, "--from", "arena")
	script := strings.NewReplacer("rung ", program("rung")+" --url "+n.URL+" ", "redis://localhost:6379", url).
		Replace(codeExamples(n, "from-redis.md", "sh"))
	if out := mustRun(t, "sh", "-ec", script); !strings.Contains(out, "compared 3001 members with Redis: 0 differ") {
		t.Error("the copy said:", out)
	}
	n.expectScores("arena", asScores(c.ZRevRangeWithScores(ctx, "arena", 0, -1).Val()))
	n.call("GET", "/v1/members/m1", "").expect(t, 200, `"profile":{"avatar":"owl","name":"Ana"}`)
	n.call("GET", "/v1/members/m2", "").expect(t, 200, `"profile":{"name":"Bo","level":3}`)

	n.rung("define", "low", "--order", "asc", "--decimals", "9")
	n.rung("import", "low", url, "--from", "arena", "--round")
	n.expectScores("low", asScores(c.ZRangeWithScores(ctx, "arena", 0, -1).Val()))

	n.expectRefusal(`Redis has no key "arnea"`, "import", "b", url, "--from", "arnea")
	n.expectRefusal(`"names" is a hash, and must be a zset`, "import", "b", url, "--from", "names")
	out, err := n.tryRung("import", "b", strings.Replace(url, "s3cret", "wr0ng", 1), "--from", "arena")
	if err == nil || !strings.Contains(out, "WRONGPASS") || strings.Contains(out, "wr0ng") {
		t.Errorf("a wrong password gave %v: %s", err, out)
	}
}

func TestACopyOfALiveSetSkipsNobodyAndFindsWhatChanged(t *testing.T) {
	t.Parallel()
	c, url := startRedis(t)
	ctx := context.WithoutCancel(t.Context())
	n := startNode(t, "--shards", "2")
	fillSortedSet(t, c)
	var changeScore, shiftRanks sync.Once
	live := n.proxy(func(r *http.Request) bool {
		switch {
		case r.URL.Path == "/v1/scores":
			changeScore.Do(func() { c.ZIncrBy(ctx, "arena", 0.5, "m0") })
		case strings.HasSuffix(r.URL.Path, "/lookup"): // The first page has been read, and all later ranks shift.
			shiftRanks.Do(func() { c.ZPopMax(ctx, "arena", 700) })
		}
		return false
	})
	out, err := run(t, program("rung"), "--url", live, "import", "arena", url, "--from", "arena")
	for _, want := range []string{"3000 members with Redis: 1 differ", `"m0": has 0 on the board, and 0.5 in`} {
		if err == nil || !strings.Contains(out, want) {
			t.Errorf("the copy ended with %v, and said:\n%s\nwant a failure with %q", err, out, want)
		}
	}
	n.expectOutput([]string{"import", "arena", url, "--from", "arena"}, "0 differ", "also has 700 members")
}
