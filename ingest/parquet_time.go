package ingest

import (
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/rungdb/rung/internal/when"
)

const (
	// exactAtColumn is in Rung's own exports. It holds Unix nanoseconds, of which at holds only the microseconds.
	exactAtColumn = "at_nanos"

	// unixEpochJulianDay is the Julian day number of 1970-01-01.
	unixEpochJulianDay = 2_440_588
	secondsPerDay      = 86_400
	zonelessLayout     = "2006-01-02T15:04:05.999999999"
)

// cellTime decodes a value of one of Parquet's types for times, and returns the layout that spells it. The layout is
// empty for any other type. A value is never converted to nanoseconds, which overflow after the year 2262.
func cellTime(c *parquet.Column, v parquet.Value) (_ time.Time, layout string) {
	switch kind := logicalType(c).Value.(type) {
	case *format.TimestampType:
		unit := kind.Unit.Value.Duration()
		perSecond := int64(time.Second / unit)
		t := time.Unix(v.Int64()/perSecond, v.Int64()%perSecond*int64(unit)).UTC()
		if !kind.IsAdjustedToUTC {
			return t, zonelessLayout
		}
		return t, time.RFC3339Nano
	case *format.DateType:
		return time.Unix(int64(v.Int32())*secondsPerDay, 0).UTC(), time.DateOnly
	}
	if v.Kind() == parquet.Int96 { // Spark's and Hive's times: the nanoseconds of a day, and then its Julian number
		words := v.Int96()
		days := int64(words[2]) - unixEpochJulianDay
		return time.Unix(days*secondsPerDay, int64(words[1])<<32|int64(words[0])).UTC(), time.RFC3339Nano
	}
	if v.Kind() == parquet.Int64 && sameName(c.Name(), exactAtColumn) {
		return time.Unix(0, v.Int64()).UTC(), time.RFC3339Nano
	}
	return time.Time{}, ""
}

// timeText spells a value of the times' column as a CSV file would have it. It checks the year itself, as RFC 3339
// cannot spell the years after 9999 that databases use for infinity.
func timeText(c *parquet.Column, v parquet.Value) (string, error) {
	if v.IsNull() {
		return "", nil
	}
	t, layout := cellTime(c, v)
	if layout == "" {
		return cellText(c, v), nil
	}
	if err := when.CheckYear(t); err != nil {
		return "", badTime(err)
	}
	return t.Format(layout), nil
}

// withExactTime restores the nanoseconds of an exported time, which decide the order of ties. If the time no longer
// agrees with them it has been edited, and is returned as it is.
func withExactTime(text string, at *parquet.Column, exact parquet.Value) string {
	if exact.IsNull() || exact.Kind() != parquet.Int64 {
		return text
	}
	t, err := readTime(text, time.UTC)
	if err != nil || t.IsZero() {
		return text
	}
	// A program that saves the file again may keep only milliseconds.
	unit := int64(time.Microsecond)
	if kind, ok := logicalType(at).Value.(*format.TimestampType); ok {
		unit = max(unit, int64(kind.Unit.Value.Duration()))
	}
	if t.UnixNano() != exact.Int64()/unit*unit {
		return text
	}
	return time.Unix(0, exact.Int64()).UTC().Format(time.RFC3339Nano)
}
