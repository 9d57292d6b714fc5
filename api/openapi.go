package api

import (
	"net/http"
	"reflect"
	"strings"

	"github.com/rungdb/rung/api/openapi"
)

func serveOpenAPI(r *request) error {
	data, err := openAPIDocument(r.server.routes, r.server.cfg.Version)
	if err != nil {
		return err
	}
	return r.send(http.StatusOK, data)
}

func openAPIDocument(routes []*route, version string) ([]byte, error) {
	operations := make([]openapi.Operation, len(routes))
	for i, r := range routes {
		operations[i] = r.operation()
	}
	return openapi.Document(operations, version)
}

func (r *route) operation() openapi.Operation {
	operation := openapi.Operation{
		ID: r.id, Method: r.method, Path: r.path, Summary: r.summary, Role: r.role.String(),
		Headers: r.headers, Body: r.body, Answers: r.answers,
		Refusal: reflect.TypeFor[problemDocument](), RefusalMediaType: problemType,
	}
	if strings.HasPrefix(r.path, rankV1Prefix) {
		operation.Refusal = reflect.TypeFor[rankV1Error]()
		operation.RefusalMediaType = jsonType
	}
	for _, p := range r.params {
		operation.Params = append(operation.Params, openapi.Param{
			Name: p.name, Doc: p.doc, Required: p.name == paramRankKey.name,
			Choices: p.choices, Min: p.least, Max: p.most, Default: p.usual,
		})
	}
	return operation
}
