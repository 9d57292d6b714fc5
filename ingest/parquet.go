package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

func isParquet(file io.ReaderAt) bool {
	var magic [5]byte
	_, err := file.ReadAt(magic[:], 0)
	return err == nil && string(magic[:4]) == "PAR1" && magic[4] < ' ' // a CSV header may begin with those letters too
}

// parquetRows numbers its rows from 1, where other files have lines.
type parquetRows struct {
	reader *parquet.Reader //nolint:staticcheck // its successor needs a Go type for the rows
	buffer []parquet.Row
	held   []parquet.Row
	line   int
	names  []string

	member, score *parquet.Column
	// These are nil if the file lacks them. exactAt is set only together with at.
	at, exactAt, meta *parquet.Column
	// others has a column, or nil, for each of otherColumns. An export has those in scores and segments instead.
	others           []*parquet.Column
	otherColumns     []otherColumn
	scores, segments *parquet.Column
}

func newParquetRows(file io.ReaderAt, size int64, opts Options) (*parquetRows, error) {
	if err := opts.refuseExcept("Parquet"); err != nil {
		return nil, err
	}
	f, err := parquet.OpenFile(file, size, parquet.SkipBloomFilters(true), parquet.SkipPageIndex(true))
	if err != nil {
		return nil, fmt.Errorf("the Parquet file is damaged or cut short: %w", err)
	}
	r := &parquetRows{buffer: make([]parquet.Row, 1024)}
	if err := r.findColumns(f.Root().Columns(), opts); err != nil {
		return nil, err
	}
	r.reader = parquet.NewReader(f)
	return r, nil
}

func (r *parquetRows) findColumns(columns []*parquet.Column, opts Options) error {
	var names []string
	for _, c := range columns {
		names = append(names, c.Name())
	}
	r.names = names
	if opts.width > 1 && column(names, opts.ScoreColumn) < 0 && column(names, scoresField) >= 0 {
		opts.ScoreColumn = DefaultScoreColumn
	}
	required := []string{opts.MemberColumn, opts.ScoreColumn}
	for _, other := range opts.otherColumns {
		if other.score > 0 && column(names, scoresField) < 0 {
			required = append(required, other.name)
		}
	}
	if opts.AtColumn != "" && opts.AtColumn != DefaultAtColumn {
		required = append(required, opts.AtColumn)
	}
	for _, name := range required {
		if column(names, name) < 0 {
			return fmt.Errorf("it has no column %q, only %.300q; name the columns with --member, --score and --at",
				name, names)
		}
	}

	find := func(name string) *parquet.Column {
		if i := column(names, name); i >= 0 {
			return columns[i]
		}
		return nil
	}
	r.member = find(opts.MemberColumn)
	r.score = find(opts.ScoreColumn)
	r.at = find(opts.AtColumn)
	r.meta = find("meta")
	r.otherColumns = opts.otherColumns
	for _, other := range opts.otherColumns {
		r.others = append(r.others, find(other.name))
	}
	if slices.Contains(r.others, nil) {
		r.scores = find(scoresField)
		r.segments = find(segmentsField)
	}
	if opts.AtColumn == DefaultAtColumn {
		if r.at == nil {
			r.at = find(exactAtColumn)
		} else {
			r.exactAt = find(exactAtColumn)
		}
	}

	named := []*parquet.Column{r.member, r.score, r.at, r.exactAt, r.meta, r.scores, r.segments}
	for _, c := range append(named, r.others...) {
		if c != nil && (!c.Leaf() || c.Repeated()) {
			return fmt.Errorf("column %q is nested; make it a plain value, and meta a string of JSON", c.Name())
		}
	}
	if r.at == nil {
		return nil
	}
	if _, timeOfDay := logicalType(r.at).Value.(*format.TimeType); timeOfDay {
		return fmt.Errorf(`column %q holds a time of day without a date; --at "" ignores it`, r.at.Name())
	}
	return nil
}

func (r *parquetRows) layout() layout { return layout{columns: r.names} }

func (r *parquetRows) next() (row, error) {
	for len(r.held) == 0 {
		n, err := r.reader.ReadRows(r.buffer)
		if n == 0 && err != nil {
			return row{}, err
		}
		r.held = r.buffer[:n]
	}
	values := r.held[0]
	r.held = r.held[1:]
	r.line++
	out, err := r.row(values)
	if err != nil {
		return out, &RowError{r.line, err}
	}
	return out, nil
}

func (r *parquetRows) row(values parquet.Row) (row, error) {
	text := func(c *parquet.Column) string { return cellText(c, valueIn(values, c)) }
	out := row{line: r.line, member: text(r.member), score: text(r.score)}
	exported := readNested([]byte(text(r.scores)), []byte(text(r.segments)))
	for i, other := range r.otherColumns {
		cell, err := scalarText(other.name, exported.value(other))
		if err != nil {
			return out, err
		}
		out.others = append(out.others, cmp.Or(text(r.others[i]), cell))
	}
	if meta := jsontext.Value(text(r.meta)); len(meta) > 0 {
		if err := meta.Compact(); err != nil || !meta.IsValid() || meta.Kind() != '{' {
			return out, errors.New("meta must be a JSON object")
		}
		out.meta = meta
	}
	if kind := r.member.Type().Kind(); kind == parquet.Float || kind == parquet.Double {
		return out, errors.New("the member must be a string or an integer, and its column is of floating point")
	}
	at, err := timeText(r.at, valueIn(values, r.at))
	if err != nil {
		return out, err
	}
	out.at = withExactTime(at, r.at, valueIn(values, r.exactAt))
	return out, nil
}

// valueIn returns null for a nil column. It searches, as a nested column may have any number of values in a row.
func valueIn(values parquet.Row, c *parquet.Column) parquet.Value {
	for _, v := range values {
		if c != nil && v.Column() == c.Index() {
			return v
		}
	}
	return parquet.NullValue()
}

// logicalType has a nil Value for a column that has only a physical type.
func logicalType(c *parquet.Column) format.LogicalType {
	if logical := c.Type().LogicalType(); logical != nil {
		return *logical
	}
	return format.LogicalType{}
}

// cellText spells a value as a CSV file would have it.
func cellText(c *parquet.Column, v parquet.Value) string {
	if v.IsNull() {
		return ""
	}
	if t, layout := cellTime(c, v); layout != "" {
		return t.Format(layout)
	}
	switch kind := logicalType(c).Value.(type) {
	case *format.DecimalType:
		digits := big.NewInt(v.Int64())
		if v.Kind() == parquet.Int32 {
			digits.SetInt64(int64(v.Int32()))
		} else if data := v.Bytes(); v.Kind() != parquet.Int64 && len(data) > 0 {
			digits.SetBytes(data)
			if data[0] >= 0x80 {
				digits.Sub(digits, new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))))
			}
		}
		text := new(big.Rat).SetFrac(
			digits, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(kind.Scale)), nil)).FloatString(int(kind.Scale))
		if kind.Scale > 0 {
			text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
		}
		return text
	case *format.IntType:
		if !kind.IsSigned && v.Kind() == parquet.Int64 {
			return strconv.FormatUint(v.Uint64(), 10)
		}
		if !kind.IsSigned {
			return strconv.FormatUint(uint64(v.Uint32()), 10)
		}
	}
	if v.Kind() == parquet.Double {
		return strconv.FormatFloat(v.Double(), 'f', -1, 64)
	}
	if v.Kind() == parquet.Float {
		return strconv.FormatFloat(float64(v.Float()), 'f', -1, 32)
	}
	return v.String()
}
