package ingest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/client"
)

// otherColumn is a column of the file that holds a score after the first, a segment, or a field of meta.
type otherColumn struct {
	name string
	// score is the number of the board's column. It is 0 for the other kinds.
	score              int
	segment, metaField string
	// isOptional says that nobody asked for it: it is read if the file has a column of the segment's name.
	isOptional bool
}

// flag is the one that names such a column.
func (c otherColumn) flag() string {
	switch {
	case c.segment != "":
		return "--segment"
	case c.metaField != "":
		return "--meta"
	}
	return "--score"
}

// numberColumns gives the columns that were not named their places in a file without a header.
func (o *Options) numberColumns(width int) {
	if o.MemberColumn == DefaultMemberColumn {
		o.MemberColumn = "1"
	}
	if o.ScoreColumn == DefaultScoreColumn {
		var numbers []string
		for column := range width {
			numbers = append(numbers, strconv.Itoa(2+column))
		}
		o.ScoreColumn = strings.Join(numbers, ",")
	}
}

// fitTo says which of the file's columns give each of a board's columns and segments. By default they have the same
// names, as in an export.
func (o *Options) fitTo(def *board.Definition) error {
	if o.NoHeader {
		o.numberColumns(def.Width())
	}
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
	for _, field := range slices.Sorted(maps.Keys(o.Meta)) {
		o.otherColumns = append(o.otherColumns, otherColumn{name: cmp.Or(o.Meta[field], field), metaField: field})
	}
	o.width = def.Width()
	return nil
}

// meta is the row's own, with the fields that are taken from columns. It leaves out those whose cells are empty.
func (o *Options) meta(r row) ([]byte, error) {
	if len(o.Meta) == 0 {
		return r.meta, nil
	}
	texts := map[string]string{}
	for i, other := range o.otherColumns {
		if other.metaField != "" && r.others[i] != "" {
			texts[other.metaField] = r.others[i]
		}
	}
	if len(texts) == 0 {
		return r.meta, nil
	}
	return withFields(r.meta, texts)
}

// withFields sets some texts in a JSON object, which may be empty.
func withFields(object []byte, texts map[string]string) ([]byte, error) {
	fields := map[string]jsontext.Value{}
	if len(object) > 0 {
		if err := json.Unmarshal(object, &fields); err != nil {
			return nil, err
		}
	}
	for name, text := range texts {
		quoted, err := jsontext.AppendQuote(nil, text)
		if err != nil {
			return nil, fmt.Errorf("%s is not UTF-8", name)
		}
		fields[name] = quoted
	}
	return json.Marshal(fields, json.Deterministic(true))
}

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
	case column.metaField == "" && column.score < len(n.scores):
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
