package ingest

import (
	"bytes"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
)

// cell is a column with one value, which may be null.
type cell struct {
	node  parquet.Node
	value parquet.Value
}

var (
	millisColumn = parquet.Timestamp(parquet.Millisecond)
	microsColumn = parquet.Timestamp(parquet.Microsecond)
	nanosColumn  = parquet.Timestamp(parquet.Nanosecond)
	localColumn  = parquet.TimestampAdjusted(parquet.Microsecond, false)
	int64Column  = parquet.Int(64)
	doubleColumn = parquet.Leaf(parquet.DoubleType)
)

func int64Cell(node parquet.Node, n int64) cell { return cell{node, parquet.Int64Value(n)} }
func nullCell(node parquet.Node) cell           { return cell{node, parquet.NullValue()} }
func textCell(text string) cell                 { return cell{parquet.String(), parquet.ValueOf(text)} }

func dateCell(t time.Time) cell {
	return cell{parquet.Date(), parquet.Int32Value(int32(t.Unix() / 86_400))}
}

func int96Cell(t time.Time) cell {
	midnight := t.Truncate(24 * time.Hour)
	nanos := uint64(t.Sub(midnight))
	value := deprecated.Int96{uint32(nanos), uint32(nanos >> 32), uint32(midnight.Unix()/86_400 + 2_440_588)}
	return cell{parquet.Leaf(parquet.Int96Type), parquet.Int96Value(value)}
}

// importedTime writes a file of one row, and returns the time that an import gives it, or the error's text.
func importedTime(t *testing.T, cells map[string]cell, opts Options) string {
	t.Helper()
	cells["member"] = textCell("ana")
	cells["score"] = int64Cell(int64Column, 5)
	group := parquet.Group{}
	for name, c := range cells {
		group[name] = parquet.Optional(c.node)
	}
	schema := parquet.NewSchema("scores", group)
	var values parquet.Row
	for i, field := range schema.Fields() {
		value := cells[field.Name()].value
		definitionLevel := 1
		if value.IsNull() {
			definitionLevel = 0
		}
		values = append(values, value.Level(0, definitionLevel, i))
	}
	var file bytes.Buffer
	w := parquet.NewWriter(&file, schema)
	if _, err := w.WriteRows([]parquet.Row{values}); err != nil {
		t.Fatal(err)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}

	opts.MemberColumn = "member"
	opts.ScoreColumn = "score"
	rows, err := newParquetRows(bytes.NewReader(file.Bytes()), int64(file.Len()), opts)
	if err != nil {
		return err.Error()
	}
	r, err := rows.next()
	if err != nil {
		return err.Error()
	}
	at, err := readTime(r.at, opts.Zone)
	if err != nil {
		return err.Error()
	}
	if at.IsZero() {
		return "no time"
	}
	return at.UTC().Format(time.RFC3339Nano)
}

func TestParquetTimesOfEveryType(t *testing.T) {
	at := time.Date(2026, 3, 1, 10, 0, 0, 123_456_789, time.UTC)
	last := time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)
	first := time.Date(1, 1, 1, 0, 0, 0, 0, time.UTC)
	const lastRefused = `"9999-12-31T00:00:00Z" is not in the years 1700 to 2200; --at "" ignores the column`
	for name, c := range map[string]struct {
		at   cell
		want string
	}{
		"milliseconds":         {int64Cell(millisColumn, at.UnixMilli()), "2026-03-01T10:00:00.123Z"},
		"microseconds":         {int64Cell(microsColumn, at.UnixMicro()), "2026-03-01T10:00:00.123456Z"},
		"nanoseconds":          {int64Cell(nanosColumn, at.UnixNano()), "2026-03-01T10:00:00.123456789Z"},
		"INT96":                {int96Cell(at), "2026-03-01T10:00:00.123456789Z"},
		"before 1970":          {int64Cell(microsColumn, -1), "1969-12-31T23:59:59.999999Z"},
		"integer":              {int64Cell(int64Column, at.UnixMilli()), "2026-03-01T10:00:00.123Z"},
		"null":                 {nullCell(microsColumn), "no time"},
		"null INT96":           {nullCell(parquet.Leaf(parquet.Int96Type)), "no time"},
		"date":                 {dateCell(at), `"2026-03-01" has no zone`},
		"without a zone":       {int64Cell(localColumn, at.UnixMicro()), `"2026-03-01T10:00:00.123456" has no zone`},
		"seconds":              {int64Cell(int64Column, at.Unix()), "looks like Unix seconds"},
		"float seconds":        {cell{doubleColumn, parquet.DoubleValue(1.7e9 + .5)}, "Unix seconds"},
		"time of day":          {int64Cell(parquet.Time(parquet.Nanosecond), 1e12), "a time of day without a date"},
		"9999 in milliseconds": {int64Cell(millisColumn, last.UnixMilli()), lastRefused},
		"9999 in microseconds": {int64Cell(microsColumn, last.UnixMicro()), lastRefused},
		"9999 without a zone":  {int64Cell(localColumn, last.UnixMicro()), lastRefused},
		"9999 in INT96":        {int96Cell(last), lastRefused},
		"9999 as a date":       {dateCell(last), lastRefused},
		"year 1":               {int64Cell(microsColumn, first.UnixMicro()), `"0001-01-01T00:00:00Z" is not in`},
		"infinity":             {int64Cell(microsColumn, math.MaxInt64), "is not in the years"},
		"minus infinity":       {int64Cell(millisColumn, -math.MaxInt64), "is not in the years"},
	} {
		got := importedTime(t, map[string]cell{"at": c.at}, Options{AtColumn: "at"})
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}

	inZone := Options{AtColumn: "at", Zone: time.FixedZone("", 3600)}
	if got := importedTime(t, map[string]cell{"at": dateCell(at)}, inZone); got != "2026-02-28T23:00:00Z" {
		t.Errorf("a date in a zone: got %s", got)
	}
}

func TestAnEditedAtWinsOverTheNanosecondsOfAnExport(t *testing.T) {
	const exact = "2026-03-01T10:00:00.123456789Z"
	at := time.Date(2026, 3, 1, 10, 0, 0, 123_456_789, time.UTC)
	exported := at.Truncate(time.Microsecond)
	nanos := int64Cell(int64Column, at.UnixNano())
	micros := func(n int64) cell { return int64Cell(microsColumn, n) }
	roundedNanos := cell{doubleColumn, parquet.DoubleValue(float64(at.UnixNano()))}
	for name, c := range map[string]struct {
		at, nanos cell
		want      string
	}{
		"as exported":           {micros(at.UnixMicro()), nanos, exact},
		"saved in milliseconds": {int64Cell(millisColumn, at.UnixMilli()), nanos, exact},
		"saved in nanoseconds":  {int64Cell(nanosColumn, exported.UnixNano()), nanos, exact},
		"saved as INT96":        {int96Cell(exported), nanos, exact},
		"saved without a zone":  {int64Cell(localColumn, at.UnixMicro()), nanos, exact},
		"saved as text":         {textCell("2026-03-01 11:00:00.123456+01"), nanos, exact},
		"a day earlier":         {micros(at.UnixMicro() - 86_400e6), nanos, "2026-02-28T10:00:00.123456Z"},
		"a microsecond later":   {micros(at.UnixMicro() + 1), nanos, "2026-03-01T10:00:00.123457Z"},
		"edited as text":        {textCell("2025-01-01T00:00:00Z"), nanos, "2025-01-01T00:00:00Z"},
		"cleared":               {nullCell(microsColumn), nanos, "no time"},
		"an added row":          {micros(at.UnixMicro()), nullCell(int64Column), "2026-03-01T10:00:00.123456Z"},
		"at_nanos made a float": {micros(at.UnixMicro()), roundedNanos, "2026-03-01T10:00:00.123456Z"},
		"before 1970":           {micros(-1), int64Cell(int64Column, -1500), "1969-12-31T23:59:59.9999985Z"},
	} {
		cells := map[string]cell{"at": c.at, "at_nanos": c.nanos}
		if got := importedTime(t, cells, Options{AtColumn: "at"}); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}

	if got := importedTime(t, map[string]cell{"at_nanos": nanos}, Options{AtColumn: "at"}); got != exact {
		t.Errorf("without at: got %s", got)
	}
	both := map[string]cell{"at": int64Cell(microsColumn, 0), "at_nanos": nanos}
	if got := importedTime(t, both, Options{AtColumn: "at_nanos"}); got != exact {
		t.Errorf("--at at_nanos: got %s", got)
	}
	if got := importedTime(t, both, Options{}); got != "no time" {
		t.Errorf(`--at "": got %s`, got)
	}
}
