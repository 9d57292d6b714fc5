package e2e

import (
	"archive/zip"
	"os"
	"testing"
)

// The archive is the data directory of a killed node, with checkpoints, a trimmed journal and
// writes to replay. It must never be made again: it stands for the data that users have.
func TestFormat1Opens(t *testing.T) {
	t.Parallel()
	archive, err := zip.OpenReader("testdata/format-1.zip")
	must(t, err)
	defer archive.Close()
	n := newNode(t)
	must(t, os.CopyFS(n.dir, archive))
	n.start()
	n.expectScores("laps", "cy=80 ana=83.5 bo=83.5")
	n.expectScores("b", "ana=2 bo=1 cy=-1.5")
	n.call("GET", "/v1/boards/laps", "").
		expect(t, 200, `"order":"asc","ties":"earliest","decimals":3,"guard":{"min":0}`)
	n.call("GET", "/v1/boards/laps/export?format=jsonl", "").
		expect(t, 200, `"meta":{"name":"Ana"},"at":"1970-01-01T00:00:01Z"`)
	n.call("GET", "/v1/boards/gone", "").expect(t, 404, "was deleted")
	n.call("GET", "/v1/hidden", "").expect(t, 200, `"member":"cheat","reason":"speed"`)
	n.call("DELETE", "/v1/hidden/cheat", "")
	n.expectScores("b", "cheat=9 ana=2 bo=1 cy=-1.5")
	if !n.metricIs("rung_damaged_checkpoints", 0) {
		t.Errorf("%v checkpoints look damaged", n.metric("rung_damaged_checkpoints"))
	}
}
