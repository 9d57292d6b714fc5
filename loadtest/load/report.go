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

type Table struct{ Rows []string }

func NewTable(header ...string) *Table {
	t := new(Table)
	t.Add(header...)
	return t
}

func (t *Table) Add(cells ...string) { t.Rows = append(t.Rows, strings.Join(cells, "\t")) }

func (t *Table) Print() error {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, strings.Join(t.Rows, "\n"))
	return w.Flush()
}

// Status tells of a long step, on standard error.
func Status(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func Count(n float64) string        { return humanize.Comma(int64(math.Round(n))) }
func Millis(d time.Duration) string { return fmt.Sprintf("%.2f ms", d.Seconds()*1e3) }
func Ratio(a, b float64) string     { return fmt.Sprintf("%.2f×", a/b) }

// Median picks the run in the middle by some figure.
func Median[T any](runs []T, figure func(T) float64) T {
	sorted := slices.SortedFunc(slices.Values(runs), func(a, b T) int { return cmp.Compare(figure(a), figure(b)) })
	return sorted[len(runs)/2]
}
