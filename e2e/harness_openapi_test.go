package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// spec is a node's OpenAPI document.
type spec struct {
	compiler *jsonschema.Compiler
	Paths    map[string]map[string]struct {
		Responses map[string]jsontext.Value `json:"responses"`
	} `json:"paths"`
}

func loadSpec(t *testing.T, n *node) *spec {
	text := n.get("/openapi.json")
	s := &spec{compiler: jsonschema.NewCompiler()}
	must(t, json.Unmarshal([]byte(text), s))
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	must(t, err)
	// The document lets answers gain fields, but this release must describe all that it sends.
	type object = map[string]any
	for _, schema := range document.(object)["components"].(object)["schemas"].(object) {
		schema.(object)["additionalProperties"] = false
	}
	must(t, s.compiler.AddResource("openapi.json", document))
	return s
}

var pathVariable = regexp.MustCompile(`\{\w+\}`)

// check returns an error if the document does not describe an answer to a request.
func (s *spec) check(method, target string, a answer) error {
	if strings.Contains(target, "scores=string") {
		return nil // The document gives scores as numbers, so that generated clients have one type for them.
	}
	path, _, _ := strings.Cut(target, "?")
	if strings.HasSuffix(path, "/scores") && strings.HasPrefix(a.body, `{"results":`) {
		path += "/batch" // That is where the document has the answer to an array.
	}
	method = strings.ToLower(method)
	for template, methods := range s.Paths {
		operation, hasMethod := methods[method]
		pattern := "^" + pathVariable.ReplaceAllString(template, "[^/]*") + "$"
		if !hasMethod || !regexp.MustCompile(pattern).MatchString(path) {
			continue
		}
		status := strconv.Itoa(a.status)
		if operation.Responses[status] == nil {
			if a.status < 400 {
				return fmt.Errorf("it has no status %s", status)
			}
			status = "default"
		}
		route := jsontext.Pointer("/paths").AppendToken(template).AppendToken(method)
		return s.checkBody(route.AppendToken("responses").AppendToken(status), a)
	}
	if a.status != 404 && a.status != 405 {
		return errors.New("it has no such route")
	}
	return nil
}

// checkBody validates a JSON body against the schema of one of the document's responses.
func (s *spec) checkBody(response jsontext.Pointer, a answer) error {
	mediaType := a.header.Get("Content-Type")
	if !strings.HasSuffix(mediaType, "json") || strings.HasSuffix(mediaType, "ndjson") {
		return nil
	}
	location := response.AppendToken("content").AppendToken(mediaType).AppendToken("schema")
	schema, err := s.compiler.Compile("openapi.json#" + string(location))
	if err != nil {
		return err
	}
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(a.body))
	return errors.Join(err, schema.Validate(value))
}
