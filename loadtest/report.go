package main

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

type table struct{ rows []string }

func newTable(header ...string) *table {
	t := new(table)
	t.add(header...)
	return t
}

func (t *table) add(cells ...string) { t.rows = append(t.rows, strings.Join(cells, "\t")) }

func (t *table) print() error {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, strings.Join(t.rows, "\n"))
	return w.Flush()
}

// status tells of a long step, on standard error.
func status(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func count(n float64) string        { return humanize.Comma(int64(math.Round(n))) }
func millis(d time.Duration) string { return fmt.Sprintf("%.2f ms", d.Seconds()*1e3) }
func ratio(a, b float64) string     { return fmt.Sprintf("%.2f×", a/b) }

// median picks the run in the middle by some figure.
func median[T any](runs []T, figure func(T) float64) T {
	return slices.SortedFunc(slices.Values(runs), func(a, b T) int { return cmp.Compare(figure(a), figure(b)) })[len(runs)/2]
}
