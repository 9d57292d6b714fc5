// Package strictjson decodes the JSON that callers send, and explains in the API's terms what is wrong with it.
//
// It refuses unknown and repeated fields, invalid UTF-8 and trailing text. No number passes through a float.
package strictjson

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rungdb/rung/internal/problem"
)

// rejectUnknown adds to what the decoder refuses anyway.
var rejectUnknown = json.RejectUnknownMembers(true)

// TrimBOM removes the byte order mark that some Windows programs write.
func TrimBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\uFEFF")) }

// Unmarshal decodes one value. Its errors are problems that the sender may read.
func Unmarshal[T any](data []byte, into *T) error {
	if err := json.Unmarshal(data, into, rejectUnknown); err != nil {
		return explain(err)
	}
	return nil
}

func invalid(format string, args ...any) error {
	return problem.New(problem.InvalidRequest, format, args...)
}

func explain(err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return problem.New(problem.MalformedJSON,
			"%smalformed JSON at byte %d: %.200v", describePath(syntax.JSONPointer), syntax.ByteOffset, syntax.Err)
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return problem.New(problem.MalformedJSON, "malformed JSON: %.200v", err)
	}
	path := semantic.JSONPointer
	if errors.Is(err, json.ErrUnknownName) {
		return invalid("%sunknown field %.40q", describePath(path.Parent()), path.LastToken())
	}
	if own, ok := errors.AsType[*problem.Error](err); ok {
		return problem.New(own.Code, "%s%s", describePath(path), own.Detail)
	}
	found := describeKind(semantic.JSONKind)
	if len(semantic.JSONValue) > 0 {
		found = fmt.Sprintf("%.40s", semantic.JSONValue)
	}
	return invalid("%swant %s, found %s", describePath(path), describeType(semantic.GoType), found)
}

// describePath returns a prefix for a message, such as "index 3: add: ".
func describePath(path jsontext.Pointer) (text string) {
	for token := range path.Tokens() {
		if _, err := strconv.Atoi(token); err == nil {
			token = "index " + token
		}
		text += fmt.Sprintf("%.40s: ", token)
		if len(text) > 200 {
			break
		}
	}
	return text
}

func describeKind(kind jsontext.Kind) string {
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

// Exemplified is a type whose refusal shows the right form.
type Exemplified interface{ Example() string }

func describeType(t reflect.Type) string {
	if value, hasExample := reflect.New(t).Interface().(Exemplified); hasExample {
		return "an object like " + value.Example()
	}
	switch t.Kind() {
	case reflect.Bool:
		return "true or false"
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

// ReadArray calls readElement for each element of an array, so that a long array is refused before it is
// in memory. what names the elements in that refusal.
func ReadArray(dec *jsontext.Decoder, limit int, what string, readElement func() error) error {
	token, err := dec.ReadToken()
	if err != nil {
		return err
	}
	if token.Kind() != '[' {
		return invalid("want an array, found %s", describeKind(token.Kind()))
	}
	for count := 0; dec.PeekKind() != ']'; count++ {
		if count == limit {
			return problem.New(problem.TooLarge, "more than the limit of %d %s", limit, what)
		}
		if err := readElement(); err != nil {
			return err
		}
	}
	_, err = dec.ReadToken()
	return err
}
