package ingest

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// objectRows reads JSON objects: the lines of JSON Lines, or the elements of an array.
type objectRows struct {
	// nextObject returns io.EOF at the end.
	nextObject func() (line int, _ jsontext.Value, _ error)
	opts       Options
	described  layout
}

func newJSONLines(text io.Reader, opts Options) *objectRows {
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxRowBytes)
	line := 0
	next := func() (int, jsontext.Value, error) {
		for line++; lines.Scan(); line++ {
			if text := bytes.TrimSpace(lines.Bytes()); len(text) > 0 {
				return line, text, nil
			}
		}
		if errors.Is(lines.Err(), bufio.ErrTooLong) {
			return 0, nil, fmt.Errorf("line %d: it is longer than %d KiB", line, maxRowBytes>>10)
		}
		return 0, nil, cmp.Or(lines.Err(), io.EOF)
	}
	return &objectRows{nextObject: next, opts: opts, described: layout{hasLines: true}}
}

func (r *objectRows) layout() layout { return r.described }

func (r *objectRows) next() (row, error) {
	line, text, err := r.nextObject()
	if err != nil {
		return row{}, err
	}
	out, err := r.row(text)
	out.line = line
	if err != nil {
		return out, &RowError{line, err}
	}
	return out, nil
}

func hasField(object []byte, name string) bool {
	var fields map[string]jsontext.Value
	return json.Unmarshal(object, &fields) == nil && field(fields, name) != nil
}

func (r *objectRows) row(text []byte) (out row, err error) {
	var fields map[string]jsontext.Value
	if err := json.Unmarshal(text, &fields); err != nil {
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			return out, fmt.Errorf("it is not one whole JSON object: %w", syntax.Err)
		}
		return out, errors.New("it is not a JSON object")
	}
	if r.described.columns == nil {
		r.described.columns = slices.Sorted(maps.Keys(fields))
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
