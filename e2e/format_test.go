package e2e

import (
	"archive/tar"
	"archive/zip"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/klauspost/compress/zstd"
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

// pinnedRegion is a region that the release of format 1 ran with every feature in use, and that was then killed.
type pinnedRegion struct {
	dir string
	// Answers are what that release answered to some reads, at Time.
	Answers map[string]string
	Time    time.Time
}

// unpackRegion takes single, three or five. Like the other archive, this one must never be made again.
func unpackRegion(t *testing.T, name string) (p pinnedRegion) {
	file, err := os.Open("testdata/format-1-regions.tar.zst")
	must(t, err)
	defer file.Close()
	decoder, err := zstd.NewReader(file)
	must(t, err)
	defer decoder.Close()
	p.dir = t.TempDir()
	archive := tar.NewReader(decoder)
	for header, err := archive.Next(); !errors.Is(err, io.EOF); header, err = archive.Next() {
		must(t, err)
		if path, wanted := strings.CutPrefix(header.Name, name+"/"); wanted && header.Typeflag == tar.TypeReg {
			data, err := io.ReadAll(archive)
			path = filepath.Join(p.dir, path)
			must(t, errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)))
		}
	}
	data, err := os.ReadFile(filepath.Join(p.dir, "answers.json"))
	must(t, errors.Join(err, json.Unmarshal(data, &p)))
	return p
}

// clock goes on from when the region was killed, so that no id, event or window has aged.
func (p pinnedRegion) clock(t *testing.T) []string {
	return newShiftedClock(t, time.Until(p.Time)).wrapper()
}

var (
	varyingFields = regexp.MustCompile(`,"(asOf|stale|stored|archived)":("[^"]*"|false|true)|\n$`)
	// laterFields are those that format 1 did not report.
	laterFields = []string{"revision", "nextPeriod", "previous", "voided", "boardDeleted", "until"}
)

// withoutLaterFields removes from a JSON answer the fields that are in laterFields, and nowhere in an older answer.
func withoutLaterFields(answer, older string) string {
	decoder := jsontext.NewDecoder(strings.NewReader(answer))
	for token, err := decoder.ReadToken(); err == nil; token, err = decoder.ReadToken() {
		name := `"` + token.String() + `":`
		end := int(decoder.InputOffset()) + len(":")
		isField := strings.HasSuffix(answer[:min(end, len(answer))], ","+name)
		isLater := slices.Contains(laterFields, token.String()) && !strings.Contains(older, name)
		if isField && isLater && decoder.SkipValue() == nil {
			return withoutLaterFields(answer[:end-len(","+name)]+answer[decoder.InputOffset():], older)
		}
	}
	return answer
}

// check compares the answers whose paths have some prefix.
func (p pinnedRegion) check(n *node, prefix string) {
	n.t.Helper()
	for path, want := range p.Answers {
		if !strings.HasPrefix(path, prefix) {
			continue
		}
		got := withoutLaterFields(n.call("GET", path, "").body, want)
		if varyingFields.ReplaceAllString(got, "") != varyingFields.ReplaceAllString(want, "") {
			n.t.Errorf("%s gives\n%s\nand gave\n%s", path, got, want)
		}
	}
}

func checkPinnedMemory(n *node) {
	n.call("POST", "/v1/boards/plain/scores", `{"member":"zed","add":3,"id":"zed-3","meta":{"round":3}}`).expect(
		n.t,
		200,
		"duplicate",
	)
	n.call("POST", "/v1/boards/plain/scores", `{"member":"di","add":3,"source":"game","seq":31}`).expect(
		n.t,
		200,
		"duplicate",
	)
	n.call("POST", "/v1/boards/hot/scores", `{"member":"ana","action":"LIKE","user":"u1"}`).expect(
		n.t,
		200,
		`"score":6`,
	)
	n.call("POST", "/v1/boards/plain/scores", `[{"member":"forget-me","add":1}]`).expect(n.t, 207, "erased")
	n.call("POST", "/v1/boards/plain/void", `{"member":"ana","id":"ana-1"}`).expect(n.t, 200, `"score":5`)
	n.rung("verify")
}

func hasOldFiles(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "marks"))
	return err == nil
}

func TestANodeOfFormat1IsConvertedWhateverInterruptsIt(t *testing.T) {
	t.Parallel()
	p := unpackRegion(t, "single")
	n := newNode(t)
	n.dir = filepath.Join(p.dir, "n1")
	n.wrapper = p.clock(t)
	for delay := time.Duration(0); delay < 200*time.Millisecond; delay = 2*delay + time.Millisecond {
		n.launch()
		time.Sleep(delay)
		n.Kill()
	}
	n.start()
	p.check(n, "/")
	eventually(t, "the old files are gone", func() bool { return !hasOldFiles(n.dir) })
	n.crash()
	p.check(n, "/")
	checkPinnedMemory(n)
}

func TestAClusterOfFormat1IsConverted(t *testing.T) {
	for name, count := range map[string]int{"three": 3, "five": 5} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := unpackRegion(t, name)
			r := startRegion(t, count, 0)
			r.Seats = count
			r.Wrapper = p.clock(t)
			for i := range count {
				must(t, os.Rename(filepath.Join(p.dir, r.NodeName(i)), r.DataDir(i)))
			}
			// The first node's copies of the messages are lost, as if they had lagged.
			blocks, _ := filepath.Glob(filepath.Join(r.DataDir(0), "*", "*", "streams", "journal-*", "msgs", "*.blk"))
			for _, block := range blocks {
				must(t, os.Truncate(block, 100))
			}
			must(t, r.StartFirst(boundedContext(t), count))
			for i := range count {
				p.check(r.node(i), "/")
				eventually(t, "the old files are gone", func() bool { return !hasOldFiles(r.DataDir(i)) })
			}
			checkPinnedMemory(r.node(count - 1))
		})
	}
}

// After a power cut the streams' files may lack what their Raft logs have.
func TestWritesThatOnlyTheOldRaftLogsHaveAreConverted(t *testing.T) {
	t.Parallel()
	p := unpackRegion(t, "three")
	r := startRegion(t, 3, 0)
	r.Wrapper = p.clock(t)
	for i := range 3 {
		must(t, os.Rename(filepath.Join(p.dir, r.NodeName(i)), r.DataDir(i)))
		blocks, _ := filepath.Glob(filepath.Join(r.DataDir(i), "*", "*", "streams", "journal-catalog", "msgs", "*.blk"))
		must(t, os.Truncate(blocks[0], 500))
	}
	must(t, r.StartFirst(boundedContext(t), 3))
	p.check(r.node(0), "/")
}

func TestADamagedOrCrampedFormat1DirectoryIsRefusedUnchanged(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.dir = filepath.Join(unpackRegion(t, "single").dir, "n1")
	t.Run("too little disk", func(t *testing.T) {
		requireCommand(t, "the right to mount a tmpfs in a namespace", "unshare", "-rm", "mount", "-t", "tmpfs",
			"tmpfs", t.TempDir())
		const script = `mount -t tmpfs -o size=9m tmpfs "$1" && cp -r "$0"/. "$1" && ` +
			`exec "$2" --listen 127.0.0.1:0 --data "$1"`
		expectFailure(t, "needs room for a second copy", "unshare", "-rm", "sh", "-c", script, n.dir, t.TempDir(),
			program("rungd"))
	})
	blocks, _ := filepath.Glob(filepath.Join(n.dir, "*", "*", "streams", "journal-catalog", "msgs", "*.blk"))
	must(t, os.Truncate(blocks[0], 500))
	streams := filepath.Dir(filepath.Dir(filepath.Dir(blocks[0])))
	before := describeTree(t, streams)
	expectFailure(t, "the format 1 journal of catalog is damaged", n.command()...)
	if describeTree(t, streams) != before {
		t.Error("the old files have changed")
	}
}

func TestABackupOfFormat1Restores(t *testing.T) {
	t.Parallel()
	p := unpackRegion(t, "single")
	n := newNode(t, "--shards", "2")
	n.wrapper = p.clock(t)
	n.start()
	n.rung("restore", filepath.Join(p.dir, "backup"))
	p.check(n, "/v1/boards")
	p.check(n, "/v1/counters")
}
