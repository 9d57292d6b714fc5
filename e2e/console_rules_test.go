package e2e

import (
	"strings"
	"testing"
)

func TestConsoleTwoPeopleEditAtOnce(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "2")
	first := newBrowser(t, n.URL+"/#/new")
	second := newBrowser(t, n.URL+"/#/new")
	first.fill("name", "arena ")
	first.fill("guard.min", "0")
	second.fill("name", "arena")
	first.press("Create board")
	first.see("Nobody is ranked here", "/v1/boards/arena/scores' -d")
	second.press("Create board")
	second.see("There is a board of that name already")
	n.call("GET", "/v1/boards/arena", "").expect(t, 200, `"guard":{"min":0}`)

	second.eval("window.confirm = () => (window.asked = true, false)")
	second.open("board?board=arena&tab=rules")
	second.awaitTrue(`window.asked && location.hash === "#/new"`)
	second.see("New board")
	second.eval("window.confirm = () => true")
	for _, b := range []browser{first, second} {
		b.open("board?board=arena&tab=rules")
		b.see("Save rules")
	}
	first.fill("guard.max", "900")
	second.fill("guard.maxDelta", "50")
	first.press("Save rules")
	first.see("Saved")
	second.press("Save rules")
	second.see("Somebody else has changed these rules", "Greatest score: none → 900", "Not saved")
	n.call("GET", "/v1/boards/arena", "").expect(t, 200, `"guard":{"min":0,"max":900}`)
	second.press("Merge my edits into theirs")
	second.see("!Somebody else")
	second.press("Save rules")
	second.see("Saved")
	n.call("GET", "/v1/boards/arena", "").expect(t, 200, `"guard":{"min":0,"max":900,"maxDelta":50}`)

	first.press("Delete board")
	first.enter("confirmation", "arena")
	first.see("arena has been deleted", "Kept until")
	second.fill("guard.min", "5")
	second.press("Save rules")
	second.see("Somebody has deleted or renamed this board")
	n.call("GET", "/v1/boards/arena", "").expect(t, 404, "board_not_found")
	first.press("Undelete")
	first.enter("as", "again")
	first.see("again is back", "Largest step 50")
	first.press("Changes")
	first.see("Largest step: none → 50", "Greatest score: none → 900", "Name: arena → again")

	n.call("PUT", "/v1/templates/xp:", `{}`).expect(t, 201, "")
	first.open("template?prefix=xp:")
	first.fill("decimals", "0")
	n.call("PUT", "/v1/templates/xp:", `{"public":true}`).expect(t, 200, "")
	first.press("Save rules")
	first.see("Somebody else has changed these rules", "Public: no → yes")
	first.press("Discard my edits")
	first.press("Delete template")
	first.see("cannot be brought back")
	first.press("Delete template")
	first.see("No templates yet")
}

func TestConsoleSavesEveryRuleAsItWas(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "1")
	b := newBrowser(t, n.URL)
	for name, rules := range map[string]string{
		"race": `"columns":[{"name":"time","order":"asc","unit":"duration"},{"name":"laps","decimals":0}],` +
			`"rounding":"nearest","segments":["country"],"entity":"car","ties":"earliest","attempts":3,"public":true,` +
			`"reset":{"every":"once","start":"2020-01-01T10:00:00.5Z","end":"2029-01-01T00:00:00Z","review":"2d"},` +
			`"bands":[{"name":"fast","max":83.456},{"name":"a","top":3},{"name":"b","percent":0.5}],"protected":true`,
		"league": `"reset":{"every":"week","timezone":"Asia/Shanghai","time":"04:00","weekday":"wednesday"},` +
			`"league":{"tiers":["tin"," gold"],"size":30,"promote":7,"demote":0},"snapshots":{"every":"6h","keep":9}`,
		"hot": `"window":{"bucket":"1m","steps":[{"upTo":"1h"},{"weight":0.5}]},"global":"sum","boosts":{"new":2},` +
			`"actions":{"WIN":{"weight":9007199254740993.001,"once":true},"__proto__":{"weight":-1}},` +
			`"guard":{"min":-5,"eventsPerUserPerSecond":7}`,
		"sprint": `"reset":{"every":"36h","start":"2020-01-01T00:00:00Z","grace":"1h30m"},"decimals":0,"order":"asc"`,
	} {
		want := n.call("PUT", "/v1/boards/"+name, `{"maxAge":"9s",`+rules+"}")
		want.expect(t, 201, "")
		n.call("PUT", "/v1/boards/"+name, "{"+rules+"}").expect(t, 200, "")
		b.open("board?tab=rules&board=" + name)
		b.awaitTrue(`document.title.startsWith("` + name + ` · Rules")`)
		b.fill("maxAge", "9s")
		b.see("Not saved")
		b.press("Save rules")
		b.see("Saved", "!Not saved")
		if got := n.get("/v1/boards/" + name); got != want.body {
			t.Errorf("the form made\n%s\nof\n%s", got, want.body)
		}
	}
}

func TestConsoleNamesAWrongRuleByItsLabel(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "1")
	b := newBrowser(t, n.URL+"/#/new")
	b.fill("name", "hot")
	b.press("Add action")
	b.fill("actions.0.name", "LIKE")
	b.fill("actions.0.weight", "two")
	b.press("Add action")
	b.fill("actions.1.name", " LIKE")
	b.fill("actions.1.weight", "3")
	b.press("Create board")
	b.see("Actions, row 1: Weight must be a number like 2 or 0.5", "Name “LIKE” is given twice")
	b.awaitTrue(`document.activeElement.name === "actions.0.weight"`)
	b.fill("actions.0.weight", "2")
	b.fill("actions.1.name", "SHARE")
	b.fill("reset.every", "day")
	b.fill("reset.time", "25:00")
	b.press("Create board")
	b.see("Periods, Time of day must read like 04:00")
	b.fill("reset.time", "04:00")
	b.fill("guard.maxDelta", "0")
	b.press("Create board")
	b.see("Guard, Largest step must be over 0")
	b.fill("guard.maxDelta", "")
	b.press("Create board")
	b.see("LIKE (weight 2); SHARE (weight 3)")

	n.writeScores("hot", oneScore)
	b.press("Rules")
	b.see("This cannot be changed, as the board has scores")
	b.awaitTrue(`document.querySelector("[name=order]").disabled && !document.querySelector("[name=maxAge]").disabled`)
	if rules := n.get("/v1/boards/hot"); !strings.Contains(rules, `"time":"04:00"`) {
		t.Error("the board has the rules", rules)
	}
}
