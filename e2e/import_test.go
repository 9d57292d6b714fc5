package e2e

import (
	"encoding/csv"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/internal/child"
)

func TestImportTakesFilesAsTheyAreSaved(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).
		NewEncoder().
		String("member\tscore\r\nzoë\t1234.5\r\nbo\t-7\r\n")
	must(t, err)
	for name, text := range map[string]string{
		"clean":            "member,score\nzoë,1234.5\nbo,-7\n",
		"BOM and CRLF":     "\uFEFFmember,score\r\nzoë,1234.5\r\nbo,-7",
		"CR alone":         "member,score,note\rzoë,1234.5,\rbo,-7,x\r",
		"semicolons":       "sep=;\nmember;score\nzoë;1234,5\nbo;-7\n",
		"point groups":     "member;score\nzoë;1.234,50\nbo;−7\n",
		"space groups":     "member;score\nzoë;1\u00a0234,5\nbo;-7\n",
		"comma groups":     "member,score\nzoë,\"1,234.50\"\nbo,-7.00\n",
		"tabs":             "note\tmember\tscore\n\tzoë\t1234.5\nx, y\tbo\t-7\n",
		"Unicode text":     utf16,
		"header case":      " Score ,MEMBER\n1234.5,zoë\n-7,bo\n",
		"blank rows":       "\nmember,score\n\nzoë,1234.5\n,\n  \nbo,-7\n,,\n",
		"title":            "Week 12: \"final\", by score\n,\nmember;score;\nzoë;1234.5;\nbo;-7;\n",
		"padding":          "member, score\n zoë , 1234.5 \nbo,\t-7\n",
		"notes with lines": "member,\"a\nnote\",score\nzoë,\"x\ny\",1.2345E+03\nbo,,-7\n",
		"JSON Lines": "\uFEFF{\"member\":\"zoë\",\"score\":1234.5,\"x\":[]}\r\n\r\n" +
			"{\"Member\":\"bo\",\"score\":\"-7\",\"at\":null}",
	} {
		n.rung("import", name, writeFile(t, "scores.txt", text))
		n.expectScores(name, "zoë=1234.5 bo=-7")
	}
}

func TestImportNamesABadRowAndImportsNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.call("PUT", "/v1/boards/b", `{"guard":{"max":1e6}}`)
	const good = "Title\n\nmember,score\nana,1\n"
	for text, want := range map[string]string{
		good + "bo,many\ncy,\n":                      "line 5: score \"many\" is not a number",
		good + "\"b\no\",1\n,5\n":                    "line 7: member and score must both be filled in",
		good + "bo,1,5\n":                            "line 5: it has 3 fields, and the header has 2",
		good + "bo,2\nTOTAL,3\n":                     "line 6: \"TOTAL\" holds the sum of the rows above",
		good + "bo\n":                                "line 5: it has 1 fields",
		good + "bo,0.0001\n":                         "line 5: 0.0001 has more than the board's 3 decimals",
		good + "bo,2e6\n":                            "line 5: score 2000000 is over the board's max",
		good + "zo\xeb,1\n":                          "line 5: the file is not UTF-8; name its encoding",
		good + "101.0,1\n":                           "line 5: member 101.0 looks like an id written as a decimal",
		good + "bo\x00\x00,1\n":                      "line 5: member \"bo\\x00\\x00\" has a control character",
		good + "7.65612E+16,1\n":                     "line 5: member 7.65612E+16 looks like a long id",
		good + "\"bo,1\ncy,2\n":                      "line 5: extraneous or missing \" in quoted-field",
		good + "\"" + strings.Repeat("x,1\n", 1<<19): "line 5: the row is longer than",
		good + "bo,\"1,234\"\n": "line 5: score \"1,234\" is 1234 with " +
			"--decimal point and 1.234 with --decimal comma",
		good + "bo,83.456\ncy,\"1,5\"\n": "line 6: score \"1,5\" is not a number",
		"member;score\nana;1.234\n": "line 2: score \"1.234\" is 1.234 with " +
			"--decimal point and 1234 with",
		"member,score,at\nana,1,01/02/2024\n":       "line 2: time \"01/02/2024\" does not begin with its year",
		"member,score,at\nana,1,2024-02-01 10:00\n": "line 2: time \"2024-02-01 10:00\" has no zone",
		"member,score,Score\nana,1,2\n":             "two columns named \"score\"",
		"player,points\nana,1\n": "found [\"player\" \"points\"]. " +
			"Name the columns with --member and --score",
		"PK\x03\x04\x00\x00":                          "this is no xlsx workbook",
		"[\n  {\"member\":\"ana\",\"score\":1},7]":    "row 2: it is not a JSON object",
		"[{\"member\":\"ana\",\"score\":1}][]":        "a second JSON document",
		"[{\"member\":\"ana\",\"score\":1},":          "the JSON is malformed",
		"\x1f\x8b\x08\x00\x00":                        "cannot decompress it",
		"\xd0\xcf\x11\xe0\x00\x00":                    "this is not a text file",
		"{\"member\":\"a\",\"score\":1}\n{\"member\"": "line 2: it is not one whole JSON object",
		"{\"member\":\"a\",\"points\":1}":             "line 1: it has no field \"score\"",
	} {
		expectFailure(t, want, program("rung"), "--url", n.URL, "import", "b", writeFile(t, "scores.csv", text))
	}
	n.expectScores("b", "")

	doubtful := writeFile(t, "scores.csv",
		"member;score;at\nana;1.234;2024-02-01 10:00\nTotal;0;2024-02-01 10:00:00+01\n")
	n.rung("import", "b", doubtful, "--decimal", "comma", "--timezone", "Europe/Paris")
	got := n.rung("export",
		"b")
	want := "rank,member,score,at\n1,ana,1234,2024-02-01T09:00:00Z\n2,\"Total\",0,2024-02-01T09:00:00Z\n"
	if got != want {
		t.Errorf("exported %q, want %q", got, want)
	}
	expectFailure(t, "line 3: score 1001233 is over", program("rung"), "--url", n.URL, "import", "b", "--op", "add",
		writeFile(t, "scores.csv", "member,score\nbo,1\nana,999999\n"))
	n.expectScores("b", "ana=1234 bo=1 Total=0")
}

func TestImportStopsAtUnixSeconds(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "1")
	const want = `time "1772000000" looks like Unix seconds; give Unix milliseconds (seconds × 1000) or RFC 3339, ` +
		`like 2026-03-01T10:00:00Z; --at "" ignores the column`
	for _, text := range []string{"member,score,at\nana,5,1772000000\n", `{"member":"ana","score":5,"at":1772000000}`} {
		file := writeFile(t, "scores.txt", text)
		expectFailure(t, want, program("rung"), "--url", n.URL, "import", "b", file)
		n.call("GET", "/v1/boards/b", "").expect(t, 404, "board_not_found")
		n.rung("import", "without-times", file, "--at", "")
		n.expectScores("without-times", "ana=5")
	}
}

func TestAnInterruptedImportCountsNothingTwice(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	file := writeFile(t, "scores.csv", "member,score\n"+strings.Repeat("ana,1\nbo,2\ncy,3\n", 7000))
	var posts atomic.Int64
	killed := make(chan struct{})
	// The importer dies without hearing that its second batch was taken.
	url := n.proxy(func(r *http.Request) bool {
		if r.Method == http.MethodPost && posts.Add(1) == 2 {
			body, _ := io.ReadAll(r.Body)
			n.call(r.Method, r.URL.Path, string(body))
			<-killed
			panic(http.ErrAbortHandler)
		}
		return false
	})
	importer, err := child.Start(program("rung"), "import", "b", file, "--op", "add", "--url", url)
	must(t, err)
	must(t, importer.Await(boundedContext(t), func() bool { return n.metric("rung_events_total") == 20_000 }))
	importer.Kill()
	close(killed)
	n.crash()

	for _, want := range []string{"imported 1000 of 21000 rows", "imported 0 of 21000 rows"} {
		if out := n.rung("import", "b", file, "--op", "add"); !strings.Contains(out, want) {
			t.Errorf("rung said %q, want %q", out, want)
		}
		n.expectScores("b", "cy=21000 bo=14000 ana=7000")
	}
}

func TestAFileCountsAgainOnANewBoardOrUnderANewLabel(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	file := writeFile(t, "scores.csv", "member,score\nana,1\n")
	n.rung("import", "b", file, "--op", "add")
	n.rung("import", "other", file, "--op", "add")
	n.expectScores("other", "ana=1")
	n.call("DELETE", "/v1/boards/b", "")
	expectFailure(t, "was deleted; bring it", program("rung"), "--url", n.URL, "import", "b", file, "--op", "add")
	n.call("PUT", "/v1/boards/b", "")
	n.rung("import", "b", file, "--op", "add")
	_, err := run(t, "sh", "-c", `cat "$0" | "$@"`, file, program("rung"), "--url", n.URL, "import", "b", "-",
		"--op", "add", "--label", "week 2")
	must(t, err)
	n.expectScores("b", "ana=2")
}

func TestAnExportImportsBackToTheSameBoard(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	var events []client.Event
	for i, member := range []string{
		"m", "z", "a", "=cmd()", "'=cmd()", "-5", "+1", "@x", "\tt", " pad ", "a,b", `say "hi"`, "two\r\nlines",
		"x;=1", "007", "1E+5", "'", " ", "名", "Total", "101.0", "a\x00", "\x1b[32mgreen",
	} {
		events = append(events,
			client.Event{
				Board:  "b",
				Member: member,
				Set:    []client.Score{"-1.234", "9007199254740993"}[i%2],
				Meta:   []byte(`{"i":1}`),
			},
		)
	}
	_, err := n.client.Write(t.Context(), events)
	must(t, err)
	for _, format := range []string{"csv", "jsonl"} {
		exported := n.rung("export", "b", "--format", format)
		n.rung("import", format, writeFile(t, "export", exported))
		if again := n.rung("export", format, "--format", format); again != exported {
			t.Errorf("the %s export came back as\n%s\nwant\n%s", format, again, exported)
		}
	}
	rows, err := csv.NewReader(strings.NewReader(n.rung("export", "b"))).ReadAll()
	must(t, err)
	for _, row := range rows {
		if strings.ContainsAny(row[1][:1], "=+-@\t\r") {
			t.Errorf("a spreadsheet would run %q", row[1])
		}
	}
	top := n.rung("top", "b", "-n", "100")
	if strings.Count(top, "\n") != 1+len(events) || strings.ContainsAny(top, "\r\t") {
		t.Errorf("members break out of their rows:\n%s", top)
	}
}

const formulaOneDir = "../../shared/data/f1-2021/"

func TestFormulaOneStandingsBeforeAndAfterAKill(t *testing.T) {
	t.Parallel()
	published, err := os.ReadFile(formulaOneDir + "standings.csv")
	if err != nil {
		t.Skipf("the 2021 results from F1DB are not beside the checkout: %v", err)
	}
	var want []string
	for line := range strings.Lines(string(published)) {
		if f := strings.Split(strings.TrimSpace(line), ","); f[0] == "22" {
			want = append(want, f[2]+"="+f[3])
		}
	}
	n := startNode(t)
	for range 2 {
		n.rung("import", "f1", formulaOneDir+"results.csv", "--op", "add", "--member", "driver", "--score", "points")
		// The sport breaks ties by wins, so only the points of each place, and each driver's, must agree.
		got := n.scores("f1")
		samePoints := func(a, b string) bool { return strings.Split(a, "=")[1] == strings.Split(b, "=")[1] }
		if !slices.EqualFunc(got, want, samePoints) ||
			!slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Errorf("the standings are %q, want %q", got, want)
		}
		n.crash()
		n.expectScores("f1", strings.Join(got, " "))
	}
}

func TestAFlagThatWouldHaveNoEffectIsRefused(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "1")
	table := writeFile(t, "scores.csv", "member,score,played\nana,1,2024-02-01 10:00\n")
	lines := writeFile(t, "scores.jsonl", `{"member":"ana","score":"1.234","played":"2024-02-01T10:00:00Z"}`)
	n.rung("import", "plain", table)
	for want, args := range map[string][]string{
		"--timezone has no effect":     {"import", "b", table, "--timezone", "Europe/Paris"},
		"--decimal comma is for CSV":   {"import", "b", lines, "--decimal", "comma"},
		`no row has a time in "playd"`: {"import", "b", lines, "--at", "playd"},
		"--ca-file has no effect":      {"top", "plain", "--ca-file", table},
		"has no periods":               {"export", "plain", "--period", "previous"},
		"needs a global board":         {"rank", "plain", "ana", "--scope", "global"},
	} {
		expectFailure(t, want, append([]string{program("rung"), "--url", n.URL}, args...)...)
	}
	n.call("GET", "/v1/boards/b", "").expect(t, 404, "board_not_found")
}

func TestANodeWarnsOfFlagsThatHaveNoEffect(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "1", "--purge-header", "A: b", "--kafka-group", "g", "--standbys", "1")
	for _, flag := range []string{"--purge-header", "--kafka-group", "--standbys"} {
		if !strings.Contains(n.Log(), "flag="+flag) {
			t.Errorf("the log does not name %s", flag)
		}
	}
	if warnings := strings.Count(n.Log(), "a flag has no effect"); warnings != 3 {
		t.Errorf("there are %d warnings, want 3", warnings)
	}
}
