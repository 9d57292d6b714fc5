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
	schemas := huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer)
	doc := &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info:    &huma.Info{Title: "Rung", Version: version, Description: "Exact, durable leaderboards."},
		Components: &huma.Components{
			Schemas:         schemas,
			SecuritySchemes: map[string]*huma.SecurityScheme{"key": {Type: "http", Scheme: "bearer"}},
		},
	}
	for _, r := range routes {
		doc.AddOperation(r.operation(schemas))
	}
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
		return &huma.Schema{Type: huma.TypeInteger, Minimum: new(float64(p.least)), Maximum: new(float64(p.most)), Default: p.usual}
	}
	s := &huma.Schema{Type: huma.TypeString}
	for _, choice := range p.choices {
		s.Enum = append(s.Enum, choice)
	}
	return s
}

func either(a, b *huma.Schema) *huma.Schema { return &huma.Schema{OneOf: []*huma.Schema{a, b}} }

func schemaOf[T any](r huma.Registry) *huma.Schema { return r.Schema(reflect.TypeFor[T](), true, "") }

func (decimal) Schema(huma.Registry) *huma.Schema {
	return either(&huma.Schema{Type: huma.TypeNumber}, &huma.Schema{Type: huma.TypeString, Description: "In requests only."})
}

func (label) Schema(huma.Registry) *huma.Schema {
	return either(&huma.Schema{Type: huma.TypeString}, &huma.Schema{Type: huma.TypeInteger})
}

func (instant) Schema(huma.Registry) *huma.Schema {
	return either(&huma.Schema{Type: huma.TypeString, Format: "date-time"},
		&huma.Schema{Type: huma.TypeInteger, Description: "Unix milliseconds, in requests only."})
}

func (object) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeObject, AdditionalProperties: true}
}

func (events) Schema(r huma.Registry) *huma.Schema {
	return either(schemaOf[event](r), &huma.Schema{Type: huma.TypeArray, Items: schemaOf[event](r), MaxItems: new(maxEvents)})
}

func (writeAnswer) Schema(r huma.Registry) *huma.Schema {
	return either(schemaOf[result](r), schemaOf[results](r))
}
