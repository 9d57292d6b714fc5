package api

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/when"
)

// strict adds to what the decoder refuses anyway: repeated fields, invalid UTF-8 and trailing text.
var strict = json.RejectUnknownMembers(true)

// decodeBody reads a JSON object. No body at all leaves it empty.
func decodeBody[T any](c *call) (v T, _ error) {
	data, err := c.body()
	if err != nil || len(bytes.TrimSpace(data)) == 0 {
		return v, err
	}
	if jsontext.Value(data).Kind() == 'n' {
		return v, invalid("the body must be a JSON object")
	}
	return v, explain(json.Unmarshal(data, &v, strict))
}

// explain puts a decoder's error in the API's terms.
func explain(err error) error {
	if err == nil {
		return nil
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return problem.New(problem.MalformedJSON, "%smalformed JSON at byte %d: %.200v", place(syntax.JSONPointer), syntax.ByteOffset, syntax.Err)
	}
	meaning, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return problem.New(problem.MalformedJSON, "malformed JSON: %.200v", err)
	}
	at := meaning.JSONPointer
	if errors.Is(err, json.ErrUnknownName) {
		return invalid("%sunknown field %.40q", place(at.Parent()), at.LastToken())
	}
	if own, ok := errors.AsType[*problem.Error](err); ok {
		return problem.New(own.Code, "%s%s", place(at), own.Detail)
	}
	found := kindName(meaning.JSONKind)
	if len(meaning.JSONValue) > 0 {
		found = fmt.Sprintf("%.40s", meaning.JSONValue)
	}
	return invalid("%swant %s, found %s", place(at), typeName(meaning.GoType), found)
}

// place reads like "index 3: add: ".
func place(at jsontext.Pointer) (text string) {
	for token := range at.Tokens() {
		if _, err := strconv.Atoi(token); err == nil {
			token = "index " + token
		}
		if text += fmt.Sprintf("%.40s: ", token); len(text) > 200 {
			break
		}
	}
	return text
}

func kindName(kind jsontext.Kind) string {
	switch kind {
	case '"':
		return "a string"
	case '0':
		return "a number"
	case '{':
		return "an object"
	case '[':
		return "an array"
	}
	return kind.String()
}

func typeName(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Int:
		return "a whole number"
	case reflect.Uint64:
		return "a whole number that is not negative"
	case reflect.Slice:
		return "an array"
	}
	return "an object"
}

// eachElement decodes an array one element at a time, so that a long one is refused before it is
// in memory.
func eachElement[T any](dec *jsontext.Decoder, most int, what string) (list []T, _ error) {
	if token, err := dec.ReadToken(); err != nil {
		return nil, err
	} else if token.Kind() != '[' {
		return nil, invalid("want an array, found %s", kindName(token.Kind()))
	}
	for dec.PeekKind() != ']' {
		if len(list) == most {
			return nil, problem.New(problem.TooLarge, "more than the limit of %d %s", most, what)
		}
		var element T
		list = append(list, element)
		if err := json.UnmarshalDecode(dec, &list[len(list)-1]); err != nil {
			return nil, err
		}
	}
	_, err := dec.ReadToken()
	return list, err
}

// scalar reads a string or number as its text. Null is the same as an absent field.
func scalar(dec *jsontext.Decoder, want string) (text string, kind jsontext.Kind, _ error) {
	token, err := dec.ReadToken()
	if err != nil {
		return "", 0, err
	}
	switch kind = token.Kind(); kind {
	case '"', '0':
		return token.String(), kind, nil
	case 'n':
		return "", kind, nil
	}
	return "", kind, invalid("want %s, found %s", want, kindName(kind))
}

// decimal is a score as sent. Only its board can say what it is worth. Empty is absent.
type decimal string

func (d *decimal) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	text, kind, err := scalar(dec, "a number")
	if err != nil || kind == 'n' {
		return err
	}
	*d = decimal(text)
	return fixed.Check(text)
}

func (d decimal) MarshalJSON() ([]byte, error) { return []byte(d), nil }

// label is a string, or an integer that stands for its digits.
type label string

func (l *label) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	text, kind, err := scalar(dec, "a string or an integer")
	if kind == '0' && strings.ContainsAny(text, ".eE") {
		return invalid("want a string or an integer, found %.40s", text)
	}
	*l = label(text)
	return err
}

// instant is a time in Unix nanoseconds.
type instant int64

func (t *instant) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	text, _, err := scalar(dec, "a time")
	if err != nil {
		return err
	}
	at, err := when.Parse(text)
	*t = instant(at.UnixNano())
	return err
}

func (t instant) MarshalJSON() ([]byte, error) { return appendTime(nil, time.Unix(0, int64(t))), nil }

func appendTime(dst []byte, t time.Time) []byte {
	return append(t.UTC().AppendFormat(append(dst, '"'), time.RFC3339Nano), '"')
}

// object is a JSON object, compacted and otherwise as sent.
type object []byte

func (o *object) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	value, err := dec.ReadValue()
	if err != nil || value.Kind() == 'n' {
		return err
	}
	if value.Kind() != '{' {
		return invalid("want an object, found %s", kindName(value.Kind()))
	}
	value = value.Clone()
	err = value.Compact()
	*o = object(value)
	return err
}

func (o object) MarshalJSON() ([]byte, error) {
	if len(o) == 0 {
		return []byte("null"), nil
	}
	return o, nil
}
