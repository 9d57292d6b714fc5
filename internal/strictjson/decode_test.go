package strictjson

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
)

type sample struct {
	Score Decimal `json:"score,omitzero"`
	ID    Label   `json:"id,omitzero"`
	At    *Time   `json:"at,omitzero"`
	Meta  Object  `json:"meta,omitzero"`
	Sizes []int   `json:"sizes,omitzero"`
}

func TestValuesKeepEveryDigit(t *testing.T) {
	for sent, want := range map[string]string{
		`{"score":9007199254740993.5}`:       `{"score":9007199254740993.5}`,
		`{"score":"-1.50","id":null}`:        `{"score":-1.50}`,
		`{"id":18446744073709551617}`:        `{"id":"18446744073709551617"}`,
		`{"at":"2027-01-01T01:00:00+01:00"}`: `{"at":"2027-01-01T00:00:00Z"}`,
		`{"meta":{ "n": 9007199254740993 }}`: `{"meta":{"n":9007199254740993}}`,
	} {
		var value sample
		if err := Unmarshal([]byte(sent), &value); err != nil {
			t.Errorf("%s: %v", sent, err)
		}
		if got, _ := json.Marshal(value); string(got) != want {
			t.Errorf("%s became %s, want %s", sent, got, want)
		}
	}
}

func TestRefusalsSayWhereAndWhat(t *testing.T) {
	for sent, want := range map[string]string{
		`{"scores":1}`:       `unknown field "scores"`,
		`{"score":true}`:     `score: want a number, found true`,
		`{"score":"many"}`:   `score: "many" is not a decimal number`,
		`{"id":1.5}`:         `id: want a string or an integer, found 1.5`,
		`{"meta":[]}`:        `meta: want an object, found an array`,
		`{"sizes":[1,"2"]}`:  `sizes: index 1: want a whole number, found a string`,
		`{"id":1,"id":2}`:    `id: malformed JSON at byte 8`,
		`{"id":1} and so on`: `malformed JSON at byte 9`,
	} {
		if err := Unmarshal([]byte(sent), new(sample)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s gives %v, want %s", sent, err, want)
		}
	}
}
