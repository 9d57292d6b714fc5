package e2e

import (
	"testing"

	"github.com/rungdb/rung/client"
)

func TestArchivedStandingsFollowAnEntityThatWasGivenLater(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "1", "--keep-final", "1s")
	n.call("PUT", "/v1/boards/s", seasonal)
	n.writeScores("s", `[{"member":"42","set":2},{"member":"43","set":1}]`)
	n.call("POST", "/v1/boards/s/periods/1/close", "")
	awaitFirstPeriod(n, func(p client.Period) bool { return p.Archived })
	n.call("PUT", "/v1/boards/s", `{"entity":"guild","reset":{"every":"manual","grace":"0s"}}`).expect(t, 200, "")

	player := n.erase("42")
	guild, err := n.client.Entity("guild").Erase(boundedContext(t), "43")
	must(t, err)
	for _, receipt := range []client.Receipt{player, guild} {
		n.awaitAnswer("/v1/erasures/"+receipt.ID, `"database":true`)
	}
	if got, _ := summarize(n.call("GET", "/v1/boards/s/top?period=1", "").body); got != "1:42=2 2:=1 of 2" {
		t.Errorf("the standings are %s, want guild 42 and a nameless place", got)
	}
}

func TestAFileReplacesTheScoresOfABoardWithAnEntity(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "1")
	n.call("PUT", "/v1/boards/guilds", `{"entity":"guild"}`)
	n.erase("42")
	n.rung("import", "guilds", writeFile(t, "guilds.csv", "member,score\n42,7\n"), "--replace")
	n.expectScores("guilds", "42=7")
}
