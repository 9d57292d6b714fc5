package ingest

import (
	"errors"
	"fmt"
	"strings"
)

const (
	// maxNamed bounds the bad rows in the message that stops an import, and maxListed those that are listed as skipped.
	maxNamed  = 10
	maxListed = 10_000
)

// faults collects bad rows.
type faults struct {
	count int
	first []RowError
}

func (f *faults) add(line int, err error) {
	f.count++
	if len(f.first) < maxListed {
		f.first = append(f.first, RowError{line, err})
	}
}

// describe returns a line for each of the first faults.
func (f *faults) describe(from input, limit int) (lines []string) {
	for _, fault := range f.first[:min(len(f.first), limit)] {
		lines = append(lines, fmt.Sprintf("%s: %v", from.place(fault.Line), fault.Err))
	}
	if more := f.count - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return lines
}

// err is nil if there are no faults.
func (f *faults) err(from input) error {
	if f.count == 0 {
		return nil
	}
	return errors.New(strings.Join(f.describe(from, maxNamed), "\n"))
}
