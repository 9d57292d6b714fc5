package strictjson

import (
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/when"
)

// readScalar reads a string or a number as its text. Null is the same as an absent field.
func readScalar(dec *jsontext.Decoder, want string) (string, jsontext.Kind, error) {
	token, err := dec.ReadToken()
	if err != nil {
		return "", 0, err
	}
	kind := token.Kind()
	switch kind {
	case '"', '0':
		return token.String(), kind, nil
	case 'n':
		return "", kind, nil
	}
	return "", kind, invalid("want %s, found %s", want, describeKind(kind))
}

// Decimal is a number as it was sent, or empty if it is absent. Only a board can say what score it stands for.
type Decimal string

// DecimalOf formats a score that has the given number of decimals.
func DecimalOf(score int64, decimals int) Decimal { return Decimal(fixed.Format(score, decimals)) }

// UnmarshalJSONFrom takes a number, or a string of one.
func (d *Decimal) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	text, kind, err := readScalar(dec, "a number")
	if err != nil || kind == 'n' {
		return err
	}
	*d = Decimal(text)
	if fixed.IsClock(text) {
		return nil // The board says whether its scores are durations.
	}
	return fixed.Check(text)
}

// MarshalJSON writes a number.
func (d Decimal) MarshalJSON() ([]byte, error) { return []byte(d), nil }

// maxRow bounds an array of scores. No board has so many columns.
const maxRow = 64

// Amount is one number, or an array with a number for each column of a board. The zero value is an absent one.
type Amount struct {
	Number Decimal
	// Row is nil unless an array was sent.
	Row []string
}

// IsSet reports that the amount was sent.
func (a *Amount) IsSet() bool { return a.Number != "" || a.Row != nil }

// UnmarshalJSONFrom takes what a Decimal does, or an array of those.
func (a *Amount) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if dec.PeekKind() != '[' {
		return a.Number.UnmarshalJSONFrom(dec)
	}
	a.Row = []string{}
	return ReadArray(dec, maxRow, "scores", func() error {
		var score Decimal
		if err := score.UnmarshalJSONFrom(dec); err != nil {
			return err
		}
		if score == "" {
			return invalid("want a number for each column, found null")
		}
		a.Row = append(a.Row, string(score))
		return nil
	})
}

// Label is an id or a name.
type Label string

// UnmarshalJSONFrom takes a string, or an integer that stands for its digits.
func (l *Label) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	text, kind, err := readScalar(dec, "a string or an integer")
	if kind == '0' && strings.ContainsAny(text, ".eE") {
		return invalid("want a string or an integer, found %.40s", text)
	}
	*l = Label(text)
	return err
}

// ReadLabels reads an array of up to limit labels. An empty array gives an empty list that is not nil.
func ReadLabels(dec *jsontext.Decoder, limit int, what string) ([]Label, error) {
	labels := []Label{}
	err := ReadArray(dec, limit, what, func() error {
		labels = append(labels, "")
		return json.UnmarshalDecode(dec, &labels[len(labels)-1])
	})
	return labels, err
}

// Time is in Unix nanoseconds.
type Time int64

// TimeOf converts a time.
func TimeOf(t time.Time) Time { return Time(t.UnixNano()) }

// UnmarshalJSONFrom takes the forms that when.Parse does.
func (t *Time) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	text, _, err := readScalar(dec, "a time")
	if err != nil {
		return err
	}
	parsed, err := when.Parse(text)
	*t = TimeOf(parsed)
	return err
}

// MarshalJSON writes the time as AppendTime does.
func (t Time) MarshalJSON() ([]byte, error) { return AppendTime(nil, time.Unix(0, int64(t))), nil }

// AppendTime writes a time as a JSON string, by RFC 3339 and in UTC.
func AppendTime(dst []byte, t time.Time) []byte {
	return append(t.UTC().AppendFormat(append(dst, '"'), time.RFC3339Nano), '"')
}

// Object is a JSON object, compacted and otherwise as it was sent.
type Object []byte

// UnmarshalJSONFrom copies the object out of the decoder's buffer.
func (o *Object) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	value, err := dec.ReadValue()
	if err != nil || value.Kind() == 'n' {
		return err
	}
	if value.Kind() != '{' {
		return invalid("want an object, found %s", describeKind(value.Kind()))
	}
	value = value.Clone()
	err = value.Compact()
	*o = Object(value)
	return err
}

// MarshalJSON writes null if there is no object.
func (o Object) MarshalJSON() ([]byte, error) {
	if len(o) == 0 {
		return []byte("null"), nil
	}
	return o, nil
}
