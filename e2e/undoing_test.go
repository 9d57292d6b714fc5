package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rungdb/rung/client"
)

// tournament has one period, which is final as soon as it is closed.
const tournament = `"reset":{"every":"once","start":"2026-01-01T00:00:00Z","end":"2035-01-01T00:00:00Z","grace":"0s"}`

// awaitChecksum waits until the tournament s is final at a revision, and gives its checksum.
func awaitChecksum(n *node, scope client.Query, revision int) string {
	n.t.Helper()
	isRevised := func(p client.Period) bool { return p.State == "final" && p.Revision == revision }
	return awaitPeriod(n, scope, isRevised).Checksum
}

func TestADeletedGlobalBoardComesBackAndIsAmendedInEveryRegion(t *testing.T) {
	t.Parallel()
	eu, us, cn := newThreeRegions(t)
	restartRegions(eu, us, cn)
	eu.call("PUT", "/v1/boards/s", `{"global":"sum",`+tournament+`}`).expect(t, 201, "")
	awaitAnswerInAll("~/s/top", "of 0", us, cn)
	eu.writeScores("s", `[{"member":"cheat","add":9},{"member":"ana","add":3}]`)
	us.writeScores("s", `[{"member":"ana","add":2},{"member":"bo","add":1}]`)
	const whole = "1:cheat=9 2:ana=5 3:bo=1 of 3"
	awaitAnswerInAll("~/s/top?scope=global", whole, eu, us, cn)

	eu.call("DELETE", "/v1/boards/s", "").expect(t, 204, "")
	eventually(t, "the deletion arrives", func() bool { return us.call("GET", "/v1/boards/s", "").status == 404 })
	eu.call("POST", "/v1/boards/s/undelete", "").expect(t, 200, "")
	awaitAnswerInAll("~/s/top?scope=global", whole, eu, us, cn)

	globally := client.Query{Global: true}
	eu.call("POST", "/v1/boards/s/periods/1/close", "").expect(t, 200, "")
	first := awaitChecksum(us.node, globally, 1)
	us.call("POST", "/v1/boards/s/periods/1/disqualify", `{"member":"cheat"}`).expect(t, 200, "")
	awaitAnswerInAll("~/s/top?scope=global&period=1", "1:ana=5 2:bo=1 of 2", eu, us, cn)
	if awaitChecksum(us.node, globally, 2) == first {
		t.Error("the amended standings have the first checksum")
	}
	us.call("POST", "/v1/boards/s/periods/1/reinstate", `{"member":"cheat"}`).expect(t, 200, "")
	awaitAnswerInAll("~/s/top?scope=global&period=1", whole, eu, us, cn)
	if again := awaitChecksum(us.node, globally, 3); again != first {
		t.Errorf("reinstating gives the checksum %s, not %s", again, first)
	}
}

func TestALiftedErasureLetsAnIdStartFromNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "2")
	const old = `{"member":"ana","add":5,"id":"1","at":"2026-01-01T00:00:00Z"}`
	n.call("POST", "/v1/boards/b/scores", old).expect(t, 200, "")
	path := "/v1/erasures/" + n.erase("ana").ID
	eventually(t, "the erasure can be lifted", func() bool { return n.call("DELETE", path, "").status == 204 })
	n.crash()
	n.call("POST", "/v1/boards/b/scores", old).expect(t, 410, "")
	n.writeScores("b", `{"member":"ana","add":1}`)
	n.expectScores("b", "ana=1")
}

func TestOneBoardIsRestoredFromAScheduledBackup(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	n := startNode(t, "--shards", "2", "--backup-dir", dir, "--backup-every", "1s", "--backup-keep", "2")
	n.call("PUT", "/v1/boards/b", `{}`).expect(t, 201, "")
	n.call("PUT", "/v1/boards/other", `{}`).expect(t, 201, "")
	n.writeScores("b", `[{"member":"ana","add":5},{"member":"gone","add":7}]`)
	n.writeScores("other", `{"member":"bo","add":1}`)
	seen := map[string]bool{}
	var kept []string
	eventually(t, "four backups have been made, and two are kept", func() bool {
		var err error
		kept, err = filepath.Glob(filepath.Join(dir, "*.backup"))
		must(t, err)
		for _, file := range kept {
			seen[file] = true
		}
		return len(seen) >= 4 && len(kept) == 2
	})
	content, err := os.ReadFile(kept[1])
	must(t, err)
	n.writeScores("b", `{"member":"ana","add":100}`)
	n.writeScores("other", `{"member":"bo","add":1}`)
	n.erase("gone")
	n.rung("restore", writeFile(t, "backup", string(content)), "--board", "b", "--as", "before")
	n.crash()
	n.expectScores("before", "ana=5")
	n.expectScores("b", "ana=105")
	n.expectScores("other", "bo=2")
}

func TestABoardThatSomeShardsLackIsRestored(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.call("POST", "/v1/boards/b/scores", oneScore)
	file := filepath.Join(t.TempDir(), "backup")
	n.rung("backup", file)
	n.rung("restore", file, "--board", "b", "--as", "c")
	n.crash()
	n.expectScores("c", "ana=1")
}
