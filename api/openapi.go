package api

import (
	"maps"
	"net/http"
	"reflect"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"
)

func (c *call) openAPI() error {
	data, err := document(c.routes, c.cfg.Version).MarshalJSON()
	if err != nil {
		return err
	}
	return c.send(http.StatusOK, data)
}

func document(routes []*route, version string) *huma.OpenAPI {
	schemas := newSchemas()
	doc := &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info:    &huma.Info{Title: "Rung", Version: version, Description: "Exact, durable leaderboards."},
		Components: &huma.Components{
			Schemas:         schemas,
			SecuritySchemes: map[string]*huma.SecurityScheme{"key": {Type: "http", Scheme: "bearer"}},
		},
	}
	operations := make([]*huma.Operation, len(routes))
	for i, r := range routes {
		operations[i] = r.operation(schemas)
		doc.AddOperation(operations[i])
	}
	fitToAnswers(schemas, operations)
	return doc
}

func (r *route) operation(schemas huma.Registry) *huma.Operation {
	content := func(media string, t reflect.Type) map[string]*huma.MediaType {
		return map[string]*huma.MediaType{media: {Schema: schemas.Schema(t, true, r.id)}}
	}
	failure := content(problemType, reflect.TypeFor[problemDocument]())
	if strings.HasPrefix(r.path, rankV1Prefix) {
		failure = content(jsonType, reflect.TypeFor[rankV1Error]())
	}
	op := &huma.Operation{
		OperationID: r.id, Method: r.method, Path: r.path, Summary: r.summary,
		Responses: map[string]*huma.Response{"default": {Description: "A refusal", Content: failure}},
	}
	if r.role != roleNone {
		op.Description = "Needs the role " + roleNames[r.role] + " on a node with keys."
		op.Security = []map[string][]string{{"key": {}}}
	}
	for _, name := range []string{"board", "member", "id", "name"} {
		if strings.Contains(r.path, "{"+name+"}") {
			op.Parameters = append(op.Parameters, &huma.Param{Name: name, In: "path", Required: true, Schema: &huma.Schema{Type: huma.TypeString}})
		}
	}
	for _, p := range r.params {
		op.Parameters = append(op.Parameters, &huma.Param{
			Name: p.name, In: "query", Description: p.doc, Required: p.name == paramRankKey.name, Schema: p.schema(),
		})
	}
	if r.body != nil {
		op.RequestBody = &huma.RequestBody{Required: r.method == http.MethodPost, Content: content(jsonType, r.body)}
	}
	if r.answers == nil {
		op.Responses["204"] = &huma.Response{Description: "Done"}
	}
	for status, t := range r.answers {
		media := jsonType
		if t.Kind() == reflect.String {
			media = "*/*"
		}
		response := &huma.Response{Description: http.StatusText(status), Content: content(media, t)}
		if status >= http.StatusBadRequest {
			maps.Copy(response.Content, failure)
		}
		op.Responses[strconv.Itoa(status)] = response
	}
	return op
}

func (p param) schema() *huma.Schema {
	if p.most > 0 {
		s := &huma.Schema{
			Type: huma.TypeInteger, Format: "int64", Minimum: new(float64(p.least)), Maximum: new(float64(p.most)),
		}
		// A usual value out of range stands for "not given". Some generated clients would send it.
		if p.usual >= p.least {
			s.Default = p.usual
		}
		return s
	}
	s := &huma.Schema{Type: huma.TypeString}
	for _, choice := range p.choices {
		s.Enum = append(s.Enum, choice)
	}
	return s
}
