package e2e

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
)

func TestAMembersEventsComeInTheFormatAskedFor(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "1")
	n.call("POST", "/v1/boards/b/scores", `[{"member":"ana","add":1},{"member":"bo","add":2},{"member":"ana","add":3}]`)
	lines := n.rung("events", "ana", "--format", "jsonl")
	listed := n.call("GET", "/v1/members/ana/events", "").body
	if want := `{"events":[` + strings.ReplaceAll(strings.TrimSpace(lines), "\n", ",") + "]}"; listed != want {
		t.Errorf("the lines are\n%s\nand the list is %s", lines, listed)
	}
	file := n.rung("events", "ana", "--format", "parquet")
	opened, err := parquet.OpenFile(strings.NewReader(file), int64(len(file)))
	must(t, err)
	if opened.NumRows() != 2 {
		t.Errorf("the Parquet file has %d rows, want 2", opened.NumRows())
	}
	if table := n.rung("events", "ana"); !strings.HasPrefix(table, "AT  ") || strings.Count(table, "\n") != 3 {
		t.Errorf("the table is\n%s", table)
	}
}

func TestEventsThatWereTrimmedBySizeAreSaidToBeMissing(t *testing.T) {
	t.Parallel()
	const why = "to keep it within --journal-max-bytes"
	n := startNode(t, "--shards", "1", "--checkpoint-bytes", "1", "--journal-max-bytes", "2000")
	n.call("POST", "/v1/boards/b/scores", `{"member":"ana","add":1}`)
	if body := n.get("/v1/members/ana/events"); strings.Contains(body, "incomplete") {
		t.Errorf("before any trim, the answer is %s", body)
	}
	eventually(t, "ana's event is trimmed", func() bool {
		n.call("POST", "/v1/boards/b/scores", `{"member":"bo","add":1}`)
		return strings.Contains(n.call("GET", "/v1/members/ana/events", "").body, `"events":[]`)
	})
	n.call("GET", "/v1/members/ana/events", "").expect(t, 200, why)
	for _, args := range [][]string{{"events"}, {"events", "ana"}} {
		out, err := exec.CommandContext(boundedContext(t), program("rung"), append(args, "--url", n.URL)...).
			CombinedOutput()
		if err != nil || !strings.Contains(string(out), why) {
			t.Errorf("rung %q ended with %v and said\n%s", args, err, out)
		}
	}
	later := time.Now().Add(time.Hour).UTC().Format(time.RFC3339)
	if body := n.get("/v1/members/ana/events?from=" + later); strings.Contains(body, "incomplete") {
		t.Errorf("for a time that the journal covers, the answer is %s", body)
	}
}
