package load

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
)

// Table is a table of results, for the terminal or for Markdown.
type Table struct{ Rows []string }

// NewTable begins a table with its header.
func NewTable(header ...string) *Table {
	t := new(Table)
	t.Add(header...)
	return t
}

// Add appends a row.
func (t *Table) Add(cells ...string) { t.Rows = append(t.Rows, strings.Join(cells, "\t")) }

// Print writes the table to standard output.
func (t *Table) Print() error {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, strings.Join(t.Rows, "\n"))
	return w.Flush()
}

// Status tells of a long step, on standard error.
func Status(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// Count writes a whole number for a table.
func Count(n float64) string { return humanize.Comma(int64(math.Round(n))) }

// Millis writes a duration in milliseconds.
func Millis(d time.Duration) string { return fmt.Sprintf("%.2f ms", d.Seconds()*1e3) }

// Ratio writes how many times one figure is another.
func Ratio(a, b float64) string { return fmt.Sprintf("%.2f×", a/b) }

// Median picks the run in the middle by some figure.
func Median[T any](runs []T, figure func(T) float64) T {
	sorted := slices.SortedFunc(slices.Values(runs), func(a, b T) int { return cmp.Compare(figure(a), figure(b)) })
	return sorted[len(runs)/2]
}
