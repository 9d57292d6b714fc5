package main

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// report prints an outcome as one line of JSON if --json is given, and otherwise calls forPeople.
func report[T any](c *cli, outcome T, forPeople func() error) error {
	if !c.JSON {
		return forPeople()
	}
	text, err := json.Marshal(outcome, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	_, err = os.Stdout.Write(append(text, '\n'))
	return err
}

// reportLine is report for an outcome that one line tells.
func reportLine[T any](c *cli, outcome T, line string) error {
	return report(c, outcome, func() error {
		_, err := fmt.Println(line)
		return err
	})
}

// warn goes to standard error, so that it does not mix with what a program reads.
func warn(text string) { fmt.Fprintln(os.Stderr, "rung:", printable(text)) }

// warnIfStale keeps an answer that may be behind from passing for a current one.
func warnIfStale(stale bool) {
	if stale {
		warn("this is stale: the node cannot confirm that it has every write")
	}
}

// table aligns rows on standard output.
type table struct{ writer *tabwriter.Writer }

func newTable(headings ...string) table {
	t := table{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	t.add(headings...)
	return t
}

// add shows an empty cell as a dash.
func (t table) add(cells ...string) {
	for i, cell := range cells {
		cells[i] = printable(cmp.Or(cell, "-"))
	}
	fmt.Fprintln(t.writer, strings.Join(cells, "\t"))
}

func (t table) flush() error { return t.writer.Flush() }

// printable keeps a player's name from moving the cursor or forging a row.
func printable(text string) string {
	isUnsafe := func(r rune) bool { return !unicode.IsGraphic(r) && !unicode.Is(unicode.Join_Control, r) }
	if strings.ContainsFunc(text, isUnsafe) {
		return strconv.QuoteToGraphic(text)
	}
	return text
}

// timeText is empty for the zero time.
func timeText(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

// countText is empty for 0.
func countText(count int) string {
	if count == 0 {
		return ""
	}
	return strconv.Itoa(count)
}
