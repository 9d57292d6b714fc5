package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// jsonElements reads one array of a JSON document, an element at a time.
type jsonElements struct {
	decoder *jsontext.Decoder
	number  int
}

// newJSONArrayRows reads the array that the document is, or the one that opts.Rows names. Its elements are objects, or
// arrays of cells.
func newJSONArrayRows(text io.Reader, opts Options) (rows, error) {
	decoder := jsontext.NewDecoder(text)
	isWanted := func(path string) bool { return strings.EqualFold(path, opts.Rows) }
	if _, err := nextArray(decoder, isWanted); errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("--rows: it has no array under %q", opts.Rows)
	} else if err != nil {
		return nil, malformed(err)
	}
	elements := &jsonElements{decoder: decoder}
	if decoder.PeekKind() == '[' {
		if err := opts.refuseExcept("JSON", "--no-header", "--encoding", "--rows"); err != nil {
			return nil, err
		}
		return newTableRows(&arrayGrid{elements: elements}, opts)
	}
	return &objectRows{nextObject: elements.next, opts: opts}, opts.refuseExcept("JSON objects", "--encoding", "--rows")
}

// nextArray reads up to and including the opening bracket of the next array whose path is wanted. It returns that path,
// which has dots between its steps.
func nextArray(decoder *jsontext.Decoder, isWanted func(path string) bool) (string, error) {
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			return "", err
		}
		if token.Kind() != '[' {
			continue
		}
		if path := strings.Join(slices.Collect(decoder.StackPointer().Tokens()), "."); isWanted(path) {
			return path, nil
		}
	}
}

// wrappedRows returns the path of the first array of objects or arrays in the beginning of a document, or "".
func wrappedRows(head []byte) string {
	decoder := jsontext.NewDecoder(bytes.NewReader(head))
	path, _ := nextArray(decoder, func(string) bool { return decoder.PeekKind() == '{' || decoder.PeekKind() == '[' })
	return path
}

func malformed(err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("the JSON is malformed at byte %d: %w", syntax.ByteOffset, syntax.Err)
	}
	return err
}

// next returns io.EOF once the whole document has been read.
func (e *jsonElements) next() (number int, _ jsontext.Value, _ error) {
	if e.decoder.PeekKind() == ']' {
		return 0, nil, e.finish()
	}
	e.number++
	element, err := e.decoder.ReadValue()
	if len(element) > maxRowBytes {
		return 0, nil, fmt.Errorf("row %d: it is longer than %d KiB", e.number, maxRowBytes>>10)
	}
	return e.number, element, malformed(err)
}

func (e *jsonElements) finish() error {
	for e.decoder.StackDepth() > 0 {
		if _, err := e.decoder.ReadToken(); err != nil {
			return malformed(err)
		}
	}
	_, err := e.decoder.ReadToken()
	if err == nil {
		return errors.New("a second JSON document follows the first; import each by itself")
	}
	return malformed(err)
}

// arrayGrid reads rows like ["ana",5], as redis-cli --json writes them.
type arrayGrid struct {
	elements *jsonElements
	values   []jsontext.Value
	cells    []string
}

func (*arrayGrid) layout() layout { return layout{} }

func (g *arrayGrid) next() (number int, _ []string, _ error) {
	number, element, err := g.elements.next()
	if err != nil {
		return 0, nil, err
	}
	if json.Unmarshal(element, &g.values) != nil {
		return 0, nil, &RowError{number, errors.New("it is not an array, as the first row is")}
	}
	g.cells = g.cells[:0]
	for _, value := range g.values {
		text, err := scalarText("", value)
		if err != nil {
			text = string(value) // It may be in a column that is not read.
		}
		g.cells = append(g.cells, text)
	}
	return number, g.cells, nil
}

func (g *arrayGrid) value(column int, _ role) string { return g.cells[column] }
func (g *arrayGrid) isExact(column int) bool         { return g.values[column].Kind() == '"' }
