package api

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// With scores=string an answer's scores are strings, which a client that reads numbers as doubles does not round. The
// finished JSON is rewritten, so that no route can forget it.

var (
	scoreFields = []string{
		"score", "scores", "operand", "operands", "before", "beforeScores", "after", "afterScores",
		"min", "max", "maxDelta", "weight", "gain", "usualGain",
	}
	// usersFields hold JSON that users have sent, which stays as it is.
	usersFields = []string{"meta", "profile"}
)

// formatScores returns some JSON as it is, unless the query asks for strings.
func (q queryValues) formatScores(text []byte) []byte {
	if !q.has(paramScores) {
		return text
	}
	quoted := make([]byte, 0, len(text)+len(text)/8)
	copied := 0
	field := ""
	dec := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true))
	for token, err := dec.ReadToken(); err == nil; token, err = dec.ReadToken() {
		container, tokens := dec.StackIndex(dec.StackDepth())
		switch isName := container == '{' && tokens%2 == 1; {
		case isName && token.Kind() == '"':
			field = token.String()
			if slices.Contains(usersFields, field) {
				_ = dec.SkipValue() // The next read repeats an error.
			}
		case token.Kind() == '0' && slices.Contains(scoreFields, field):
			number := token.String()
			end := int(dec.InputOffset())
			quoted = strconv.AppendQuote(append(quoted, text[copied:end-len(number)]...), number)
			copied = end
		}
	}
	return append(quoted, text[copied:]...)
}
