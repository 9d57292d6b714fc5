package board

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/rungdb/rung/internal/intmath"
	"github.com/rungdb/rung/internal/problem"
)

// Limits of a board's segments.
const (
	MaxSegments     = 8
	MaxSegmentBytes = 100
)

// Segment is one value of one of a board's segments, such as the country FR. It is a byte with the segment's number,
// and then the value.
type Segment string

// SegmentOf joins a segment's number and a value.
func SegmentOf(number int, value string) Segment {
	return Segment(string([]byte{byte(number)}) + value)
}

// Number is the place of the segment's name in the definition.
func (s Segment) Number() int { return int(s[0]) }

// Value is empty in a change that takes a member out of the segment.
func (s Segment) Value() string { return string(s[1:]) }

// Segments is the segments of an entry, or changes to them, in the order of their numbers. Its form is that of
// ranking.Labels, and is part of the stored format.
type Segments string

// SegmentsOf lists some segments, which must be in order.
func SegmentsOf(segments ...Segment) Segments {
	var list []byte
	for _, segment := range segments {
		list = append(append(list, byte(len(segment))), segment...)
	}
	return Segments(list)
}

// All yields the segments in order.
func (s Segments) All() iter.Seq[Segment] {
	return func(yield func(Segment) bool) {
		for rest := s; rest != ""; rest = rest[1+int(rest[0]):] {
			if !yield(Segment(rest[1 : 1+int(rest[0])])) {
				return
			}
		}
	}
}

// IsValid reports that some bytes from outside have the form of a list.
func (s Segments) IsValid() bool {
	for s != "" && s[0] > 0 && int(s[0]) < len(s) && s[1] <= cohortSegment {
		s = s[1+int(s[0]):]
	}
	return s == ""
}

// Value returns that of one segment, or "".
func (s Segments) Value(number int) string {
	for segment := range s.All() {
		if segment.Number() == number {
			return segment.Value()
		}
	}
	return ""
}

// Has reports whether a segment is in the list.
func (s Segments) Has(segment Segment) bool { return s.Value(segment.Number()) == segment.Value() }

// With returns the segments after some changes.
func (s Segments) With(changes Segments) Segments {
	if changes == "" || changes == s {
		return s
	}
	var byNumber [MaxSegments + 1]Segment
	for segment := range (s + changes).All() {
		byNumber[segment.Number()] = segment
	}
	return SegmentsOf(slices.DeleteFunc(byNumber[:], func(segment Segment) bool { return len(segment) <= 1 })...)
}

// SegmentNumber looks a segment up by its name.
func (d *Definition) SegmentNumber(name string) (int, *problem.Error) {
	if number := slices.Index(d.Segments, name); number >= 0 {
		return number, nil
	}
	return 0, problem.New(problem.UnknownSegment, "board %q has no segment %.70q; it has %s",
		d.Name, name, cmp.Or(strings.Join(d.Segments, ", "), "none"))
}

// ParseSegment reads a segment's name and a value, like country:FR.
func (d *Definition) ParseSegment(text string) (Segment, error) {
	name, value, _ := strings.Cut(text, ":")
	if CheckSegmentValue(value) != nil {
		return "", problem.New(problem.InvalidRequest,
			"segment must be a name, a colon and a value of up to %d bytes, like country:FR; found %.170q",
			MaxSegmentBytes, text)
	}
	number, refusal := d.SegmentNumber(name)
	if refusal != nil {
		return "", refusal
	}
	return SegmentOf(number, value), nil
}

// CheckSegmentValue refuses a value that the API does not allow.
func CheckSegmentValue(value string) error {
	return CheckText("a segment's value", value, MaxSegmentBytes)
}

// SegmentChanges puts the segments of an event in the board's terms.
func (d *Definition) SegmentChanges(values map[string]string) (Segments, *problem.Error) {
	changes := make([]Segment, 0, MaxSegments)
	for name, value := range values {
		number, refusal := d.SegmentNumber(name)
		if refusal != nil {
			return "", refusal
		}
		changes = append(changes, SegmentOf(number, value))
	}
	slices.Sort(changes)
	return SegmentsOf(changes...), nil
}

// NameSegments undoes SegmentChanges. It leaves a cohort out.
func (d *Definition) NameSegments(segments Segments) map[string]string {
	values := map[string]string{}
	for segment := range segments.All() {
		if segment.Number() < len(d.Segments) {
			values[d.Segments[segment.Number()]] = segment.Value()
		}
	}
	return values
}

// TeamTotal sums up the visible members who share a value of a segment.
type TeamTotal struct {
	Value string
	// Sum is that of the first column.
	Sum     intmath.Int128
	Members int
}

// Add takes in some more members of the team or, with a negative number, takes them out.
func (t *TeamTotal) Add(other TeamTotal) {
	t.Sum = t.Sum.Plus(other.Sum)
	t.Members += other.Members
}

// Team is a ranked TeamTotal.
type Team struct {
	Rank  int
	Value string
	// Score stops at the ends of the board's range.
	Score   int64
	Members int
}
