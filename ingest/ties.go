package ingest

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"io"
	"os"
	"slices"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/internal/spool"
)

// A board breaks ties by time, and rows without one are dated as they arrive. So where the board would turn a ranking's
// ties round, each run of equal scores is sent backwards.

// direction is the order of a file's rows.
type direction int

const (
	unranked direction = iota
	bestFirst
	worstFirst
)

// reversesTies reports that a board would rank tied rows of this direction the other way round.
func (d direction) reversesTies(rules *board.Definition) bool {
	return d == bestFirst && !rules.EarliestFirst || d == worstFirst && rules.EarliestFirst
}

// orderSurvey finds out whether rows are in rank order.
type orderSurvey struct {
	previous      []int64
	falls, climbs bool
}

func (s *orderSurvey) take(rules *board.Definition, scores []int64) {
	for column, before := range s.previous {
		if order := cmp.Compare(scores[column], before); order != 0 {
			isBetter := order > 0 != rules.Column(column).Ascending
			s.climbs = s.climbs || isBetter
			s.falls = s.falls || !isBetter
			break
		}
	}
	s.previous = append(s.previous[:0], scores...)
}

// direction takes rows that are all tied to be as they are read, which is best first.
func (s *orderSurvey) direction() direction {
	switch {
	case !s.climbs:
		return bestFirst
	case !s.falls:
		return worstFirst
	}
	return unranked
}

// outgoing is a row as it is sent. Its fields are exported for gob.
type outgoing struct {
	Event client.Event
	Line  int
}

// stackRows of a run are held in memory. Earlier ones wait in a temporary file, as most of a board may be tied.
const stackRows = 50_000

// rowStack gives rows back in reverse. The zero value is empty.
type rowStack struct {
	top  []outgoing
	file *os.File
	// ends has the offset at which each part in the file ends.
	ends []int64
}

func (s *rowStack) end() int64 {
	if len(s.ends) == 0 {
		return 0
	}
	return s.ends[len(s.ends)-1]
}

func (s *rowStack) push(r outgoing) (err error) {
	s.top = append(s.top, r)
	if len(s.top) < stackRows {
		return nil
	}
	if s.file == nil {
		if s.file, err = spool.Create(); err != nil {
			return err
		}
	}
	var part bytes.Buffer
	if err := gob.NewEncoder(&part).Encode(s.top); err != nil {
		return err
	}
	_, err = s.file.WriteAt(part.Bytes(), s.end())
	s.ends = append(s.ends, s.end()+int64(part.Len()))
	s.top = s.top[:0]
	return err
}

// drain passes on all rows, the last first.
func (s *rowStack) drain(take func(outgoing) error) error {
	for {
		for _, r := range slices.Backward(s.top) {
			if err := take(r); err != nil {
				return err
			}
		}
		s.top = s.top[:0]
		if len(s.ends) == 0 {
			return nil
		}
		end := s.end()
		s.ends = s.ends[:len(s.ends)-1]
		s.top = nil // gob would keep the old value of a field that is empty in the new row.
		if err := gob.NewDecoder(io.NewSectionReader(s.file, s.end(), end-s.end())).Decode(&s.top); err != nil {
			return err
		}
	}
}

func (s *rowStack) close() {
	if s.file != nil {
		_ = s.file.Close() // Nothing in it is needed any more.
	}
}
