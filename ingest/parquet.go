package ingest

import (
	"errors"
	"fmt"
	"io"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

// exactAtColumn is in Rung's own exports, beside an at of microseconds.
const exactAtColumn = "at_nanos"

func isParquet(file io.ReaderAt) bool {
	var magic [5]byte
	_, err := file.ReadAt(magic[:], 0)
	return err == nil && string(magic[:4]) == "PAR1" && magic[4] < ' ' // a CSV header may begin with those letters too
}

// parquetRows numbers its rows from 1, where other files have lines.
type parquetRows struct {
	reader  *parquet.Reader //nolint:staticcheck // its successor needs a Go type for the rows
	buffer  []parquet.Row
	held    []parquet.Row
	line    int
	columns [4]*parquet.Column // member, score, at and meta; the last two may be nil
}

func newParquetRows(file io.ReaderAt, size int64, opts Options) (*parquetRows, error) {
	f, err := parquet.OpenFile(file, size, parquet.SkipBloomFilters(true), parquet.SkipPageIndex(true))
	if err != nil {
		return nil, fmt.Errorf("the Parquet file is damaged or cut short: %w", err)
	}
	var names []string
	for _, c := range f.Root().Columns() {
		names = append(names, c.Name())
	}
	r, at := &parquetRows{buffer: make([]parquet.Row, 1024)}, opts.AtColumn
	if at == DefaultAtColumn && slices.Contains(names, exactAtColumn) {
		at = exactAtColumn
	}
	for i, name := range []string{opts.MemberColumn, opts.ScoreColumn, at, "meta"} {
		found := slices.IndexFunc(names, func(have string) bool { return sameName(have, name) })
		switch {
		case found < 0 && (i < 2 || i == 2 && at != DefaultAtColumn && at != ""):
			return nil, fmt.Errorf("it has no column %q, only %.300q; name the columns with --member, --score and --at", name, names)
		case found < 0:
		case !f.Root().Columns()[found].Leaf() || f.Root().Columns()[found].Repeated():
			return nil, fmt.Errorf("column %q is nested; make it a plain value, and meta a string of JSON", name)
		default:
			r.columns[i] = f.Root().Columns()[found]
		}
	}
	r.reader = parquet.NewReader(f)
	return r, nil
}

func (*parquetRows) separator() rune { return 0 }

func (r *parquetRows) next() (out row, err error) {
	for len(r.held) == 0 {
		n, err := r.reader.ReadRows(r.buffer)
		if r.held = r.buffer[:n]; n == 0 && err != nil {
			return out, err
		}
	}
	values := r.held[0]
	r.held, r.line = r.held[1:], r.line+1
	var texts [4]string
	for _, v := range values {
		for i, c := range r.columns {
			if c != nil && c.Index() == v.Column() && !v.IsNull() {
				texts[i] = cellText(c, v)
			}
		}
	}
	out = row{line: r.line, member: texts[0], score: texts[1], at: texts[2]}
	if meta := jsontext.Value(texts[3]); len(meta) > 0 {
		if err := meta.Compact(); err != nil || !meta.IsValid() || meta.Kind() != '{' {
			return out, &RowError{r.line, errors.New("meta must be a JSON object")}
		}
		out.meta = meta
	}
	if kind := r.columns[0].Type().Kind(); kind == parquet.Float || kind == parquet.Double {
		return out, &RowError{r.line, errors.New("the member must be a string or an integer, and its column is of floating point")}
	}
	return out, nil
}

// cellText spells a value as a CSV file would have it.
func cellText(c *parquet.Column, v parquet.Value) string {
	logical := c.Type().LogicalType()
	if logical == nil {
		logical = new(format.LogicalType)
	}
	switch kind := logical.Value.(type) {
	case *format.DecimalType:
		digits := big.NewInt(v.Int64())
		if v.Kind() == parquet.Int32 {
			digits.SetInt64(int64(v.Int32()))
		} else if data := v.Bytes(); v.Kind() != parquet.Int64 && len(data) > 0 {
			if digits.SetBytes(data); data[0] >= 0x80 {
				digits.Sub(digits, new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))))
			}
		}
		text := new(big.Rat).SetFrac(digits, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(kind.Scale)), nil)).FloatString(int(kind.Scale))
		if kind.Scale > 0 {
			text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
		}
		return text
	case *format.TimestampType:
		text := time.Unix(0, v.Int64()*int64(kind.Unit.Value.Duration())).UTC().Format(time.RFC3339Nano)
		if !kind.IsAdjustedToUTC {
			text = strings.TrimSuffix(text, "Z")
		}
		return text
	case *format.DateType:
		return time.Unix(0, 0).UTC().AddDate(0, 0, int(v.Int32())).Format(time.DateOnly)
	case *format.IntType:
		if !kind.IsSigned && v.Kind() == parquet.Int64 {
			return strconv.FormatUint(v.Uint64(), 10)
		} else if !kind.IsSigned {
			return strconv.FormatUint(uint64(v.Uint32()), 10)
		}
	}
	switch {
	case v.Kind() == parquet.Int96: // Spark's and Hive's times: nanoseconds of a Julian day
		const unixEpoch = 2_440_588
		t := v.Int96()
		return time.Unix((int64(t[2])-unixEpoch)*86_400, int64(t[1])<<32|int64(t[0])).UTC().Format(time.RFC3339Nano)
	case v.Kind() == parquet.Double:
		return strconv.FormatFloat(v.Double(), 'f', -1, 64)
	case v.Kind() == parquet.Float:
		return strconv.FormatFloat(float64(v.Float()), 'f', -1, 32)
	case v.Kind() == parquet.Int64 && c.Name() == exactAtColumn:
		return time.Unix(0, v.Int64()).UTC().Format(time.RFC3339Nano)
	}
	return v.String()
}
