package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/xuri/excelize/v2"
)

func gzipText(t *testing.T, text string) string {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, err := writer.Write([]byte(text))
	must(t, err)
	must(t, writer.Close())
	return compressed.String()
}

// expectOutput checks that rung succeeds, and says some things.
func (n *node) expectOutput(args []string, says ...string) {
	n.t.Helper()
	out := n.rung(args...)
	for _, want := range says {
		if !strings.Contains(out, want) {
			n.t.Errorf("rung %q said:\n%s\nwant %q", args, out, want)
		}
	}
}

// expectRefusal checks that rung fails, and says something.
func (n *node) expectRefusal(want string, args ...string) {
	n.t.Helper()
	expectFailure(n.t, want, append([]string{program("rung"), "--url", n.URL}, args...)...)
}

func TestImportReadsEachFormatOrNamesTheFlag(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "2")
	const objects = `[{"member":"zoë","score":12.5},{"member":"bo","score":-7}]`
	longNotes := strings.Repeat(",,\n", 30_000)
	for name, c := range map[string]struct{ text, flags, otherwise string }{
		"array": {text: objects},
		"gzip":  {text: gzipText(t, "member,score\nzoë,12.5\nbo,-7\n")},
		"rows":  {text: "[\n [\"member\",\"score\"],\n [\"zoë\",12.5],[\"bo\",\"-7\"]]"},
		"wrapped": {
			`{"tags":["x"],"data":{"top":` + objects + `},"more":false}`, "--rows data.top", "give --rows data.top",
		},
		"indented": {"{\n \"top\": " + objects + "\n}", "--rows top", "give --rows top"},
		"pairs":    {`[["zoë",12.5],["bo",-7]]`, "--no-header", "give --no-header"},
		"bare":     {"1;zoë;12,5\n2;bo;-7\n", "--no-header --member 2 --score 3", "give --no-header"},
		"latin":    {"member;score\nzo\xeb;12,5\nbo;-7\n", "--encoding windows-1252", "line 2: the file is not UTF-8"},
		"late byte": {
			"member,score,note\nbo,-7\n" + longNotes + "zo\xeb,12.5,caf\xe9\n", "--encoding latin1",
			"line 30003: the file is not UTF-8; name its encoding, like --encoding",
		},
	} {
		args := []string{"import", name, writeFile(t, "scores", c.text)}
		if c.otherwise != "" {
			n.expectRefusal(c.otherwise, args...)
		}
		n.rung(append(args, strings.Fields(c.flags)...)...)
		n.expectScores(name, "zoë=12.5 bo=-7")
	}
	plain := writeFile(t, "scores.csv", "member,score\nana,1\n")
	n.expectRefusal("--sheet has no effect on CSV", "import", "b", plain, "--sheet", "A")
	n.expectRefusal(`"klingon" is not known`, "import", "b", plain, "--encoding", "klingon")
}

func TestImportReadsAWorkbookAsItIsShown(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "2")
	book := excelize.NewFile()
	format := func(cell, code string) {
		style, err := book.NewStyle(&excelize.Style{CustomNumFmt: &code})
		must(t, err)
		must(t, book.SetCellStyle("Sheet1", cell, cell, style))
	}
	const secondsPerDay = 86400
	must(t, book.SetCellStr("Sheet1", "A1", "Results"))
	must(t, book.SetSheetRow("Sheet1", "A3", &[]string{"Member", "Score", "At"}))
	must(t, book.SetSheetRow("Sheet1", "A4", &[]float64{7, 1234.567}))
	must(t, book.SetSheetRow("Sheet1", "A6", &[]float64{123456789012345, 83.456 / secondsPerDay}))
	must(t, book.SetCellValue("Sheet1", "C4", time.Date(2026, 3, 1, 10, 0, 0, 0, time.UTC)))
	must(t, book.SetCellValue("Sheet1", "C6", time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)))
	format("A4", "000")
	format("B4", "#,##0")
	format("B6", "m:ss.0")
	path := filepath.Join(t.TempDir(), "scores.xlsx")
	must(t, book.SaveAs(path))
	n.rung("define", "b")
	n.expectRefusal(`row 4: time "2026-03-01 10:00:00" has no zone`, "import", "b", path)
	n.rung("import", "b", path, "--timezone", "UTC")
	n.expectOutput([]string{"export", "b"},
		"1,007,1234.567,2026-03-01T10:00:00Z\n2,123456789012345,83.456,2026-03-02T00:00:00Z\n")

	_, err := book.NewSheet("Steam")
	must(t, err)
	must(t, book.SetSheetRow("Steam", "A1", &[]string{"member", "score"}))
	must(t, book.SetSheetRow("Steam", "A2", &[]int64{76561198000000000, 1}))
	must(t, book.SetSheetRow("Steam", "A3", &[]string{"76561198000000100", "2"}))
	must(t, book.SaveAs(path))
	n.expectRefusal(`["Sheet1" "Steam"] all have these columns; choose one with --sheet`, "import", "s", path)
	n.expectOutput([]string{"import", "s", path, "--sheet", "steam", "--skip-bad-rows"},
		"row 2: member 7.6561198E+16 looks like a long id")
	n.expectScores("s", "76561198000000100=2")
}

func TestImportReadsADirectoryOfParquetFiles(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "2")
	type result struct {
		Member string `parquet:"member"`
		Score  int64  `parquet:"score"`
	}
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "day=2"), 0o700))
	for name, rows := range map[string][]result{
		"part-0.parquet": {{"ana", 1}}, "part-1.parquet": {}, "part-2.parquet": {{"ana", 2}, {"", 1}},
		"day=2/part-0.parquet": {{"bo", 5}},
	} {
		must(t, parquet.WriteFile(filepath.Join(dir, name), rows))
	}
	must(t, os.WriteFile(filepath.Join(dir, "_SUCCESS"), nil, 0o600))
	must(t, os.WriteFile(filepath.Join(dir, ".part-0.parquet.crc"), []byte("x"), 0o600))
	n.expectRefusal("part-2.parquet, row 2: member and score must", "import", "b", dir)
	for range 2 {
		n.rung("import", "b", dir, "--op", "add", "--skip-bad-rows")
		n.expectScores("b", "bo=5 ana=3")
	}
}

func TestARankingKeepsItsTiesOnAnyBoard(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "4")
	importRanking := func(name, order, ties string, ranking []string, isWorstFirst bool) {
		rows := slices.Clone(ranking)
		if isWorstFirst {
			slices.Reverse(rows)
		}
		text := "member,score\n" + strings.ReplaceAll(strings.Join(rows, "\n"), "=", ",")
		n.rung("define", name, "--order", order, "--ties", ties)
		n.rung("import", name, writeFile(t, "scores.csv", text))
		n.expectScores(name, strings.Join(ranking, " "))
	}
	for order, ranking := range map[string]string{"desc": "m=3 z=3 a=3 k=2 y=1 b=1", "asc": "m=1 z=1 a=1 k=2 y=3 b=3"} {
		for _, ties := range []string{"latest", "earliest"} {
			for _, isWorstFirst := range []bool{false, true} {
				importRanking(fmt.Sprint(order, ties, isWorstFirst), order, ties, strings.Fields(ranking), isWorstFirst)
			}
		}
	}
	// Rows in no rank order are events, and the later one is later.
	n.rung("import", "events", writeFile(t, "scores.csv", "member,score\nana,1\nbo,2\ncy,1\n"))
	n.expectScores("events", "bo=2 cy=1 ana=1")
}

func TestImportTellsWhatItDidWithTheRows(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "2")
	file := func(text string) string { return writeFile(t, "scores.csv", text) }

	named := file("member,Name,score\n1,Sam,5\n2,Kim,DNF\n1,Sam,6\n3,,\n")
	n.expectRefusal("leave them out with --skip-bad-rows", "import", "b", named)
	n.expectOutput([]string{"import", "b", named, "--skip-bad-rows", "--dry-run"}, "would import 2 of 4 rows")
	n.call("GET", "/v1/boards/b", "").expect(t, 404, "")
	n.expectOutput([]string{"import", "b", named, "--skip-bad-rows"},
		"imported 2 of 4 rows", "make 1 members", "the column Name was ignored", `line 3: score "DNF"`, "line 5: ")
	n.expectOutput([]string{"import", "b", named, "--skip-bad-rows", "--meta", "name", "--json"},
		`"rows":4,"members":1,"taken":2,`)
	n.expectOutput([]string{"top", "b"}, "NAME\n1     1       6      Sam\n")
	n.expectRefusal("say which", "import", "b", file("member,score\nana,\"1,234\"\nbo,DNF\n"), "--skip-bad-rows")

	for name, c := range map[string]struct{ scores, flag, want, decimals string }{
		"five":    {"ana,0.50125\nbo,0.25", "", "ana=0.50125 bo=0.25", "5"},
		"rounded": {"ana,0.3333333333333333", "--round", "ana=0.333333333", "9"},
		"wide":    {"ana,2000000000000.5\nbo,0.1234567891", "--round", "ana=2000000000000.5 bo=0.123457", "6"},
		"huge":    {"ana,9000000000000000001", "", "ana=9000000000000000001", "0"},
	} {
		args := []string{"import", name, file("member,score\n" + c.scores)}
		if c.flag != "" {
			n.expectRefusal("--round rounds it", args...)
		}
		n.expectOutput(append(args, strings.Fields(c.flag)...), "with the "+c.decimals+" decimals")
		n.expectScores(name, c.want)
	}

	times := file("member,score\nana,1:02:03\nbo,\"0:59,5\"\ncy,1:00.25\n")
	n.expectRefusal("--unit duration --order asc", "import", "race", times)
	n.rung("define", "race", "--order", "asc")
	n.rung("import", "race", times)
	n.expectScores("race", "bo=59.5 cy=60.25 ana=3723")
}
