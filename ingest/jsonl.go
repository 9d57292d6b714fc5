package ingest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

type jsonRows struct {
	lines *bufio.Scanner
	line  int
	opts  Options
}

func newJSONRows(text io.Reader, opts Options) *jsonRows {
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxRowBytes)
	return &jsonRows{lines: lines, opts: opts}
}

func (*jsonRows) separator() rune { return 0 }

func (r *jsonRows) next() (row, error) {
	for r.line++; r.lines.Scan(); r.line++ {
		if text := bytes.TrimSpace(r.lines.Bytes()); len(text) > 0 {
			out, err := r.row(text)
			if err != nil {
				return out, &RowError{r.line, err}
			}
			return out, nil
		}
	}
	if err := r.lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return row{}, fmt.Errorf("line %d: it is longer than %d KiB", r.line, maxRowBytes>>10)
	} else if err != nil {
		return row{}, err
	}
	return row{}, io.EOF
}

func (r *jsonRows) row(text []byte) (out row, err error) {
	out.line = r.line
	var fields map[string]jsontext.Value
	if err := json.Unmarshal(text, &fields); err != nil {
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			return out, fmt.Errorf("it is not one whole JSON object: %w", syntax.Err)
		}
		return out, errors.New("it is not a JSON object")
	}
	member := field(fields, r.opts.MemberColumn)
	if member.Kind() == '0' && bytes.ContainsAny(member, ".eE") {
		return out, fmt.Errorf("%s must be a string or an integer, found %.40s", r.opts.MemberColumn, member)
	}
	var exported nested
	if len(r.opts.otherColumns) > 0 {
		exported = readNested(fields[scoresField], fields[segmentsField])
	}
	score := field(fields, r.opts.ScoreColumn)
	if score == nil {
		score = exported.value(otherColumn{})
	}
	names := [...]string{r.opts.MemberColumn, r.opts.ScoreColumn, r.opts.AtColumn}
	values := [...]jsontext.Value{member, score, field(fields, r.opts.AtColumn)}
	for i, to := range [...]*string{&out.member, &out.score, &out.at} {
		if values[i] == nil && to != &out.at {
			return out, fmt.Errorf("it has no field %q; name the fields with --member and --score", names[i])
		}
		if *to, err = scalarText(names[i], values[i]); err != nil {
			return out, err
		}
	}
	out.others = make([]string, len(r.opts.otherColumns))
	for i, other := range r.opts.otherColumns {
		value := field(fields, other.name)
		if value == nil {
			value = exported.value(other)
		}
		if out.others[i], err = scalarText(other.name, value); err != nil {
			return out, err
		}
	}
	if meta := field(fields, "meta"); meta.Kind() == '{' {
		err = meta.Compact()
		out.meta = meta
	} else if meta != nil && meta.Kind() != 'n' {
		return out, fmt.Errorf("meta must be an object, found %.40s", meta)
	}
	return out, err
}

// field prefers the exact name, and then the first in byte order that differs only in case.
func field(fields map[string]jsontext.Value, name string) jsontext.Value {
	if value, ok := fields[name]; ok || name == "" {
		return value
	}
	var found string
	for key := range fields {
		if strings.EqualFold(key, name) && (found == "" || key < found) {
			found = key
		}
	}
	if found == "" {
		return nil
	}
	return fields[found]
}
