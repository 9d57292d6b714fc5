package client

import (
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Score is an exact decimal number, such as "395.5". A float64 could not hold every score.
type Score string

// Int makes a score from an integer.
func Int(n int64) Score { return Score(strconv.FormatInt(n, 10)) }

// Float makes a score from a float. The node drops binary noise, and refuses real excess digits.
func Float(f float64) Score { return Score(strconv.FormatFloat(f, 'g', -1, 64)) }

// Row joins a score for each column of a board, for an event's Add, Set or Best.
func Row(scores ...Score) Score {
	row, _ := json.Marshal(scores) // Only text that is not UTF-8 fails, and the node refuses the empty result.
	return Score(row)
}

// Int64 fails if the score has a fraction.
func (s Score) Int64() (int64, error) { return strconv.ParseInt(string(s), 10, 64) }

// Float64 is the nearest float.
func (s Score) Float64() (float64, error) { return strconv.ParseFloat(string(s), 64) }

// MarshalJSON writes a number or a Row where JSON allows that spelling, and otherwise a string.
func (s Score) MarshalJSON() ([]byte, error) {
	if isWholeNumber(string(s)) {
		return []byte(s), nil
	}
	if value := jsontext.Value(s); (value.Kind() == '0' || value.Kind() == '[') && value.IsValid() {
		return value, nil
	}
	return json.Marshal(string(s))
}

// isWholeNumber is a quick test for the usual score.
func isWholeNumber(text string) bool {
	return text != "" && text[0] != '0' && !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}

// UnmarshalJSON keeps every digit.
func (s *Score) UnmarshalJSON(data []byte) error {
	if string(data) != "null" {
		*s = Score(strings.Trim(string(data), `"`))
	}
	return nil
}
