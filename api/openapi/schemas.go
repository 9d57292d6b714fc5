package openapi

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/rungdb/rung/internal/eventjson"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/strictjson"
)

// The schemas here are written for client generators. Every number has a format, as oapi-codegen makes
// one without it a float32. Where no format is wide enough, x-go-type names a Go type that is.

const schemaPrefix, codeSchemaName = "#/components/schemas/", "ErrorCode"

// requestOnly marks a second way to write a value, which no answer uses.
const requestOnly = "x-request-only"

// newRegistry knows the types whose JSON form huma cannot derive. Each has a stand-in here that gives its schema.
func newRegistry() huma.Registry {
	schemas := huma.NewMapRegistry(schemaPrefix, huma.DefaultSchemaNamer)
	schemas.RegisterTypeAlias(reflect.TypeFor[uint64](), reflect.TypeFor[uint64Schema]())
	schemas.RegisterTypeAlias(reflect.TypeFor[strictjson.Decimal](), reflect.TypeFor[decimalSchema]())
	schemas.RegisterTypeAlias(reflect.TypeFor[strictjson.Label](), reflect.TypeFor[labelSchema]())
	schemas.RegisterTypeAlias(reflect.TypeFor[strictjson.Time](), reflect.TypeFor[timeSchema]())
	schemas.RegisterTypeAlias(reflect.TypeFor[strictjson.Object](), reflect.TypeFor[objectSchema]())
	schemas.RegisterTypeAlias(reflect.TypeFor[strictjson.Amount](), reflect.TypeFor[amountSchema]())
	schemas.RegisterTypeAlias(reflect.TypeFor[eventjson.Segments](), reflect.TypeFor[segmentsSchema]())
	schemas.RegisterTypeAlias(reflect.TypeFor[problem.Code](), reflect.TypeFor[codeSchema]())
	codes := &huma.Schema{
		Type: huma.TypeString, Description: "Why a request or an event was refused. Later releases may add codes.",
	}
	for _, code := range slices.Sorted(maps.Keys(problem.Statuses)) {
		codes.Enum = append(codes.Enum, string(code))
	}
	schemas.Map()[codeSchemaName] = codes
	return schemas
}

type (
	decimalSchema  string
	labelSchema    string
	timeSchema     int64
	objectSchema   []byte
	amountSchema   string
	codeSchema     string
	segmentsSchema map[string]string
)

// either gives Go one type, as a generated union is awkward to fill in.
func either(inGo string, a, b *huma.Schema) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{a, b}, Extensions: goType(inGo)}
}

func (codeSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Ref: schemaPrefix + codeSchemaName}
}

func goType(name string) map[string]any { return map[string]any{"x-go-type": name} }

// uint64Schema describes a uint64, for which huma has only int64.
type uint64Schema uint64

func (uint64Schema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeInteger, Format: "int64", Minimum: new(0.0), Extensions: goType("uint64")}
}

func (decimalSchema) Schema(huma.Registry) *huma.Schema {
	return either("json.Number",
		&huma.Schema{
			Type: huma.TypeNumber, Format: "double",
			Description: "An exact decimal of up to 19 digits. A double holds 15 of them, or an integer up to 2^53.",
		},
		&huma.Schema{
			Type: huma.TypeString, Extensions: map[string]any{requestOnly: true},
			Description: "The same digits as text, which no client rounds, or a duration like 1:23.456. " +
				"Answers have text only with scores=string.",
		})
}

func (amountSchema) Schema(r huma.Registry) *huma.Schema {
	schema := decimalSchema("").Schema(r)
	schema.Extensions = goType("interface{}")
	schema.Extensions["x-go-type-skip-optional-pointer"] = true
	schema.OneOf = append(schema.OneOf, &huma.Schema{
		Type:        huma.TypeArray,
		Items:       decimalSchema("").Schema(r),
		Description: "A score for each of the board's columns.",
	})
	return schema
}

func (segmentsSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{
		Type:                 huma.TypeObject,
		AdditionalProperties: &huma.Schema{Type: huma.TypeString, Nullable: true},
	}
}

func (labelSchema) Schema(huma.Registry) *huma.Schema {
	return either("string", &huma.Schema{Type: huma.TypeString}, &huma.Schema{Type: huma.TypeInteger, Format: "int64"})
}

func (timeSchema) Schema(huma.Registry) *huma.Schema {
	return either("time.Time",
		&huma.Schema{Type: huma.TypeString, Format: "date-time"},
		&huma.Schema{
			Type: huma.TypeInteger, Format: "int64", Extensions: map[string]any{requestOnly: true},
			Description: "Unix milliseconds. In requests only.",
		})
}

// Schema keeps the object as text in Go, where a map would round a 64-bit id in a member's meta.
func (objectSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeObject, AdditionalProperties: true, Extensions: goType("json.RawMessage")}
}

// Events describes the body of a batch.
type Events struct{}

// Schema implements huma.SchemaProvider.
func (Events) Schema(r huma.Registry) *huma.Schema {
	event := r.Schema(reflect.TypeFor[eventjson.Event](), true, "")
	return &huma.Schema{Type: huma.TypeArray, Items: event, MaxItems: new(eventjson.MaxEvents)}
}

// correctSchemas corrects what huma derives from Go types.
func correctSchemas(schemas huma.Registry, operations []*huma.Operation) {
	inRequests := map[*huma.Schema]bool{}
	inAnswers := map[*huma.Schema]bool{}
	for _, op := range operations {
		if op.RequestBody != nil {
			for _, media := range op.RequestBody.Content {
				collectSchemas(schemas, media.Schema, inRequests)
			}
		}
		for _, response := range op.Responses {
			for _, media := range response.Content {
				collectSchemas(schemas, media.Schema, inAnswers)
			}
		}
	}
	for s := range inRequests {
		s.Nullable = s.Nullable && s.Type != huma.TypeArray
		// Generators make a field with a default required, or always send it. Some defaults conflict with other fields.
		if s.Default != nil {
			s.Description = strings.TrimSpace(fmt.Sprintf("%s The default is %v.", s.Description, s.Default))
			s.Default = nil
		}
	}
	for s := range inAnswers {
		// A later release may add a field to an answer, and a client that was told otherwise would fail.
		if s.AdditionalProperties == false {
			s.AdditionalProperties = nil
		}
		if inRequests[s] {
			continue
		}
		s.Nullable = false // An empty list is [], and what has no value is left out.
		if len(s.OneOf) == 2 && s.OneOf[1].Extensions[requestOnly] != nil {
			answered := s.OneOf[0]
			s.Type = answered.Type
			s.Format = answered.Format
			s.OneOf = nil
			s.Description = strings.TrimSpace(s.Description + " " + answered.Description)
		}
	}
}

// collectSchemas adds s, and every schema that it is made of, to found.
func collectSchemas(schemas huma.Registry, s *huma.Schema, found map[*huma.Schema]bool) {
	if s == nil || found[s] {
		return
	}
	found[s] = true
	if s.Ref != "" {
		collectSchemas(schemas, schemas.SchemaFromRef(s.Ref), found)
	}
	values, _ := s.AdditionalProperties.(*huma.Schema)
	parts := slices.Concat(slices.Collect(maps.Values(s.Properties)), s.OneOf, []*huma.Schema{s.Items, values})
	for _, part := range parts {
		collectSchemas(schemas, part, found)
	}
}
