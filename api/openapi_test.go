package api

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/rungdb/rung/console"
)

// documentObjects returns every JSON object in the OpenAPI document, by its path there.
func documentObjects(t *testing.T) map[string]map[string]any {
	text, err := openAPIDocument(routes(), "test")
	if err != nil {
		t.Fatal(err)
	}
	var root any
	if err := json.Unmarshal(text, &root); err != nil {
		t.Fatal(err)
	}
	objects := map[string]map[string]any{}
	var visit func(path string, value any)
	visit = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			objects[strings.TrimPrefix(path, "/components/schemas/")] = value
			for name, field := range value {
				visit(path+"/"+name, field)
			}
		case []any:
			for i, element := range value {
				visit(fmt.Sprint(path, "/", i), element)
			}
		}
	}
	visit("", root)
	return objects
}

func TestNoNumberInTheDocumentLeavesItsWidthToAGenerator(t *testing.T) {
	numbers := 0
	for path, schema := range documentObjects(t) {
		kind := strings.Trim(strings.TrimSuffix(fmt.Sprint(schema["type"]), " null]"), "[")
		if kind != "number" && kind != "integer" {
			continue
		}
		numbers++
		format := schema["format"]
		if format != "double" && format != "int64" && format != "int32" {
			t.Errorf("%s has the format %v", path, format)
		}
		usual, hasDefault := schema["default"].(float64)
		if least, _ := schema["minimum"].(float64); hasDefault && usual < least {
			t.Errorf("%s has the default %v, which is refused if a client sends it", path, usual)
		}
	}
	if numbers == 0 {
		t.Error("the document has no numbers")
	}
}

func TestTheDocumentKeepsScoresExactAndAnswersOpen(t *testing.T) {
	objects := documentObjects(t)
	for _, c := range []struct{ path, field, want string }{
		{"Event/properties/add", "x-go-type", "interface{}"},
		{"Event/properties/member", "x-go-type", "string"},
		{"Guard/properties/max", "x-go-type", "json.Number"},
		{"ProblemDocument/properties/code", "$ref", "#/components/schemas/ErrorCode"},
		{"/paths//v1/scores/post/parameters/0/schema", "type", "boolean"},
		{"/paths//v1/scores/post/responses/200/content/application/json/schema", "$ref", "#/components/schemas/Result"},
		{"Event/properties/add/oneOf/1", "type", "string"},
		{"Event/properties/seq", "x-go-type", "uint64"},
		{"Guard/properties/max/oneOf/1", "type", "string"},
		{"Entry/properties/score", "x-go-type", "json.Number"},
		{"Entry/properties/score", "type", "number"},
		{"Entry/properties/meta", "x-go-type", "json.RawMessage"},
		{"PageAnswer/properties/asOf", "format", "date-time"},
		{"PageAnswer/properties/entries", "type", "array"},
	} {
		if got := objects[c.path][c.field]; got != c.want {
			t.Errorf("%s has the %s %v, want %s", c.path, c.field, got, c.want)
		}
	}
	for path, schema := range objects {
		if fmt.Sprint(schema["type"]) == "[array null]" {
			t.Errorf("%s may be null", path)
		}
		closed := schema["additionalProperties"] == false
		if onlySent := path == "Event" || strings.HasSuffix(path, "Request"); closed != onlySent {
			t.Errorf("%s refuses further fields: %t, want %t", path, closed, onlySent)
		}
	}
}

// The console's form sends a whole definition, so it would drop a rule that it does not know.
func TestTheConsoleKnowsEveryRule(t *testing.T) {
	fields, _, _ := console.File("rules-fields.js")
	for rule := range documentObjects(t)["Definition/properties"] {
		isKnown := regexp.MustCompile(`(path: |calendarFields\(\s*)"` + rule + `[."]`).Match(fields)
		if !isKnown {
			t.Errorf("the console has no field for %s", rule)
		}
	}
}
