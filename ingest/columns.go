package ingest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/client"
)

// otherColumn is a column of the file that holds a score after the first, or a segment.
type otherColumn struct {
	name string
	// score is the number of the board's column. It is 0 for a segment.
	score   int
	segment string
	// isOptional says that nobody asked for it: it is read if the file has a column of the segment's name.
	isOptional bool
}

// fitTo says which of the file's columns give each of a board's columns and segments. By default they have the same
// names, as in an export.
func (o *Options) fitTo(def *board.Definition) error {
	if len(def.Columns) > 0 {
		names := strings.Split(o.ScoreColumn, ",")
		if o.ScoreColumn == DefaultScoreColumn {
			names = nil
			for _, column := range def.Columns {
				names = append(names, column.Name)
			}
		}
		if len(names) != len(def.Columns) {
			return fmt.Errorf("--score: %w", def.WrongWidth(len(names)))
		}
		o.ScoreColumn = names[0]
		for i, name := range names[1:] {
			o.otherColumns = append(o.otherColumns, otherColumn{name: name, score: i + 1})
		}
	}
	for _, segment := range slices.Sorted(maps.Keys(o.Segments)) {
		if _, refusal := def.SegmentNumber(segment); refusal != nil {
			return fmt.Errorf("--segment: %w", refusal)
		}
	}
	for _, segment := range def.Segments {
		name, isGiven := o.Segments[segment]
		o.otherColumns = append(
			o.otherColumns, otherColumn{name: cmp.Or(name, segment), segment: segment, isOptional: !isGiven})
	}
	o.width = def.Width()
	return nil
}

// scores returns a row's texts for each of the board's columns.
func (o *Options) scores(r row) []string { return append([]string{r.score}, r.others[:o.width-1]...) }

// segments leaves out those whose cells are empty.
func (o *Options) segments(r row) (values client.Segments) {
	for i, other := range o.otherColumns {
		if other.segment == "" || r.others[i] == "" {
			continue
		}
		if values == nil {
			values = client.Segments{}
		}
		values[other.segment] = r.others[i]
	}
	return values
}

// nested holds the fields in which an export as JSON Lines or Parquet has an entry's columns and segments.
type nested struct {
	scores   []jsontext.Value
	segments map[string]jsontext.Value
}

const scoresField, segmentsField = "scores", "segments"

// readNested ignores a field that does not have the form of an export's, as it is then the user's own.
func readNested(scores, segments []byte) (n nested) {
	if len(scores) > 0 && json.Unmarshal(scores, &n.scores) != nil {
		n.scores = nil
	}
	if len(segments) > 0 && json.Unmarshal(segments, &n.segments) != nil {
		n.segments = nil
	}
	return n
}

// value returns nil if the row has none for the column.
func (n nested) value(column otherColumn) jsontext.Value {
	switch {
	case column.segment != "":
		return n.segments[column.segment]
	case column.score < len(n.scores):
		return n.scores[column.score]
	}
	return nil
}

// scalarText returns a string or a number as its text. It is empty for null, or if there is no value.
func scalarText(name string, value jsontext.Value) (text string, _ error) {
	switch {
	case value == nil || value.Kind() == 'n':
		return "", nil
	case value.Kind() == '0':
		return string(value), nil
	case value.Kind() == '"':
		err := json.Unmarshal(value, &text)
		return text, err
	}
	return "", fmt.Errorf("%s must be a string or a number, found %.40s", name, value)
}
