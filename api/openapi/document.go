// Package openapi builds the OpenAPI document from descriptions of the routes, and the Go types of their bodies.
//
// A schema is named after its Go type, and generated clients use that name. Renaming such a type changes the API.
package openapi

import (
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"
)

const jsonType = "application/json"

// Operation describes one route.
type Operation struct {
	ID, Method, Path, Summary string
	// Role is empty if the route needs no key.
	Role   string
	Params []Param
	// Headers are the optional ones of the request.
	Headers []string
	// Body is nil for a route that takes none.
	Body reflect.Type
	// Answers are by status. Without any, success is 204. A string stands for a body that is not JSON.
	Answers map[int]reflect.Type
	// Refusal is the body of an error, and RefusalMediaType its content type.
	Refusal          reflect.Type
	RefusalMediaType string
}

// Param describes a query parameter: one of some choices, an integer, or any text.
type Param struct {
	Name, Doc string
	Required  bool
	Choices   []string
	// Max is 0 unless the parameter is an integer. A Default under Min stands for "not given".
	Min, Max, Default int
}

// Booleans are the Choices of a parameter that is true or false.
var Booleans = []string{"true", "false"}

// Document returns the document as JSON.
func Document(operations []Operation, version string) ([]byte, error) {
	schemas := newRegistry()
	doc := &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info:    &huma.Info{Title: "Rung", Version: version, Description: "Exact, durable leaderboards."},
		Components: &huma.Components{
			Schemas:         schemas,
			SecuritySchemes: map[string]*huma.SecurityScheme{"key": {Type: "http", Scheme: "bearer"}},
		},
	}
	described := make([]*huma.Operation, len(operations))
	for i := range operations {
		described[i] = operations[i].describe(schemas)
		doc.AddOperation(described[i])
	}
	correctSchemas(schemas, described)
	return doc.MarshalJSON()
}

func (o *Operation) describe(schemas huma.Registry) *huma.Operation {
	content := func(mediaType string, body reflect.Type) map[string]*huma.MediaType {
		return map[string]*huma.MediaType{mediaType: {Schema: schemas.Schema(body, true, o.ID)}}
	}
	refusal := content(o.RefusalMediaType, o.Refusal)
	op := &huma.Operation{
		OperationID: o.ID, Method: o.Method, Path: o.Path, Summary: o.Summary, Parameters: o.describeParams(),
		Responses: map[string]*huma.Response{"default": {Description: "A refusal", Content: refusal}},
	}
	if o.Role != "" {
		op.Description = "Needs the role " + o.Role + " on a node with keys."
		op.Security = []map[string][]string{{"key": {}}}
	}
	if o.Body != nil {
		op.RequestBody = &huma.RequestBody{Required: o.Method == http.MethodPost, Content: content(jsonType, o.Body)}
	}
	if o.Answers == nil {
		op.Responses["204"] = &huma.Response{Description: "Done"}
	}
	for status, body := range o.Answers {
		mediaType := jsonType
		if body.Kind() == reflect.String {
			mediaType = "*/*"
		}
		response := &huma.Response{Description: http.StatusText(status), Content: content(mediaType, body)}
		if status >= http.StatusBadRequest {
			maps.Copy(response.Content, refusal)
		}
		op.Responses[strconv.Itoa(status)] = response
	}
	return op
}

func (o *Operation) describeParams() (params []*huma.Param) {
	for segment := range strings.SplitSeq(o.Path, "/") {
		if strings.HasPrefix(segment, "{") {
			params = append(params, &huma.Param{
				Name: strings.Trim(segment, "{}"), In: "path", Required: true,
				Schema: &huma.Schema{Type: huma.TypeString},
			})
		}
	}
	for _, p := range o.Params {
		params = append(params, &huma.Param{
			Name: p.Name, In: "query", Description: p.Doc, Required: p.Required, Schema: p.schema(),
		})
	}
	for _, name := range o.Headers {
		params = append(params, &huma.Param{Name: name, In: "header", Schema: &huma.Schema{Type: huma.TypeString}})
	}
	return params
}

func (p Param) schema() *huma.Schema {
	if p.Max > 0 {
		schema := &huma.Schema{
			Type: huma.TypeInteger, Format: "int64", Minimum: new(float64(p.Min)), Maximum: new(float64(p.Max)),
		}
		// Some generated clients send the default, so one that is out of range is left out.
		if p.Default >= p.Min {
			schema.Default = p.Default
		}
		return schema
	}
	if slices.Equal(p.Choices, Booleans) {
		return &huma.Schema{Type: huma.TypeBoolean}
	}
	schema := &huma.Schema{Type: huma.TypeString}
	for _, choice := range p.Choices {
		schema.Enum = append(schema.Enum, choice)
	}
	return schema
}
