package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

func TestADaysWorkOnTheCommandLine(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "2")
	step := func(command string, says ...string) { t.Helper(); n.expectOutput(strings.Fields(command), says...) }
	refused := func(command, want string) { t.Helper(); n.expectRefusal(want, strings.Fields(command)...) }

	step(`define b {"reset":{"grace":"0s","review":"1h"}} --reset manual --public`, "b: created")
	step(`define b {"guard":{"max":100}}`, "b: updated", `"review": "1h"`, `"public": true`, `"max": 100`)
	step("define b --public", "b: unchanged")
	refused(`define b {"limit":{}}`, "limit")
	step("boards", "b      highest first, reset manual, public")
	n.writeScores("b", `[{"member":"ana","add":5,"meta":{"name":"Ana Lima"}},{"member":"bo","add":3},`+
		`{"member":"bo","add":90,"id":"cheat"}]`)
	step("top b", "1     bo      93     -\n2     ana     5      Ana Lima\n")
	refused("void b bo", "give a member with --id or --ref")
	step("void b bo --id cheat", "bo now has 3")
	step("events bo", "add 90  voided")

	refused("hide anna", "give --unknown")
	refused("erase anna", "give --unknown")
	refused("unhide ana", "is not hidden")
	step("hide ana --reason aimbot", "hidden for good: aimbot")
	refused("hide ana --for 1h", "is already hidden for good: aimbot")
	step("hide ana --for 1h --replace", "hidden until")
	step("member ana", "hidden until", "no board ranks ana")
	step("unhide ana", "shown again")
	step("member ana", "b      1       1     2   5")

	step("close b 1", "has ended, and is review")
	step("finalize b 1", "has ended")
	n.awaitAnswer("~/b/periods", `"state":"final"`)
	step("disqualify b 1 ana --reason aimbot", "revision 2, with 1 members")
	step("reinstate b 1 ana", "revision 3, with 2 members")
	step("periods b", "2       open", "1       final")
	step("erase bo", "the receipt is")
	step("delete b", "rung undelete")
	step("boards --deleted", "KEPT UNTIL\nb ")
	step("undelete b --as c", "c is back")

	listed := writeFile(t, "boards.json", n.rung("boards", "--json"))
	step("apply "+listed, "c: unchanged")
	for _, command := range []string{
		"top c", "rank c ana --period 1", "periods c", "member ana", "events ana", "status", "verify", "define c",
		"apply " + listed, "hide ana", "unhide ana", "close c 2", "backup " + listed, "keys new x", "erase ana",
		"restore " + listed + " --board c --as d", "delete c", "boards --deleted", "undelete c", "delete c --purge",
	} {
		if out := jsontext.Value(n.rung(append(strings.Fields(command), "--json")...)); !out.IsValid() {
			t.Errorf("rung %s --json printed %s", command, out)
		}
	}
}

func TestADestructiveCommandAsksOnATerminal(t *testing.T) {
	t.Parallel()
	script := requireProgram(t, "script")
	requireCommand(t, "the script of util-linux", script, "-qec", "true", "/dev/null")
	n := startNode(t, "--shards", "1")
	n.call("POST", "/v1/boards/b/scores", oneScore)
	for _, c := range []struct {
		answer, says string
		status       int
	}{{"\n", "nothing was changed", 200}, {"y\n", "deleted b", 404}} {
		line := program("rung") + " --url " + n.URL + " delete b"
		cmd := exec.CommandContext(boundedContext(t), script, "-qec", line, "/dev/null")
		cmd.Stdin = strings.NewReader(c.answer)
		out, _ := cmd.CombinedOutput()
		if !strings.Contains(string(out), "with its 1 members? [y/N]") || !strings.Contains(string(out), c.says) {
			t.Errorf("after %q it said: %s", c.answer, out)
		}
		n.call("GET", "/v1/boards/b", "").expect(t, c.status, "")
	}
}

func TestANewKeyOpensANode(t *testing.T) {
	t.Parallel()
	line := mustRun(t, program("rung"), "keys", "new", "game server", "--role", "write", "--boards", "arena,xp:*")
	n := startNode(t, "--shards", "1", "--keys-file", writeFile(t, "keys", line))
	n.call("GET", "/v1/me", "", "Authorization: Bearer "+strings.Fields(line)[1]).
		expect(t, 200, `{"name":"game server","role":"write","boards":["arena","xp:*"]}`)
	n.call("GET", "/openapi.json", "").expect(t, 200, `"openapi"`)
	expectFailure(t, "takes no boards", program("rung"), "keys", "new", "x", "--role", "backup", "--boards", "a")
}

func TestShellsCompleteCommandsFlagsAndBoards(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "1")
	n.rung("define", "arena")
	n.rung("define", "ar;rm")
	environment := []string{"env", "RUNG_URL=" + n.URL, "PATH=" + binDir + ":/usr/bin:/bin", "HOME=" + t.TempDir()}
	for line, want := range map[string]string{
		"rung disq": "disqualify", "rung top b --seg": "--segment", "rung top ar": "arena",
	} {
		if got := mustRun(t, append(environment, "COMP_LINE="+line, "rung")...); got != want+"\n" {
			t.Errorf("%q is completed by %q, want %s", line, got, want)
		}
	}
	for shell, c := range map[string]struct{ script, want string }{
		"bash": {`eval "$(rung completion bash)"; complete -p rung`, "-C 'rung' rung"},
		"zsh":  {`eval "$(rung completion zsh)"; print $_comps[rung]`, "-C rung"},
		"fish": {`rung completion fish | source; complete -C "rung top ar"`, "arena"},
	} {
		t.Run(shell, func(t *testing.T) {
			got := mustRun(t, append(environment, requireProgram(t, shell), "-c", c.script)...)
			if !strings.Contains(got, c.want) {
				t.Errorf("the shell said %q, want %q", got, c.want)
			}
		})
	}
}
