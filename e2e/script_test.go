package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/rungdb/rung/client"
)

// TestScripts plays the files in testdata/api, each against a node of its own.
//
// A request is a line "METHOD PATH [BODY]", where ~ stands for /v1/boards and $next for the last
// cursor. The next line is the status, followed by either the whole JSON answer, in which … matches
// anything, or a digest of it: entries as rank:member=score, results as outcome=score, or an
// error's code and part of its detail. The line "crash" is kill -9 and a restart, and a request
// after "until" is repeated until it gets its answer. $ref is the last ref that was answered. Every answer
// must also fit the node's OpenAPI document.
func TestScripts(t *testing.T) {
	files, _ := filepath.Glob("testdata/api/*.txt")
	if len(files) == 0 {
		t.Fatal("no scripts")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(file)
			must(t, err)
			play(t, startNode(t), file, strings.Split(string(text), "\n"))
		})
	}
}

func play(t *testing.T, n *node, file string, lines []string) {
	spec, next, ref := loadSpec(t, n), "", ""
	for i := 0; i < len(lines); i++ {
		line, until := strings.CutPrefix(strings.NewReplacer("$next", next, "$ref", ref).Replace(lines[i]), "until ")
		if line == "" || line[0] == '#' {
			continue
		} else if line == "crash" {
			n.crash()
			continue
		}
		request := strings.SplitN(line+" ", " ", 3)
		path := strings.Replace(request[1], "~", "/v1/boards", 1)
		i++
		status, want, _ := strings.Cut(lines[i], " ")
		pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(want), "…", ".*") + "$")
		for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
			a := n.call(request[0], path, request[2])
			if err := spec.check(request[0], path, a); err != nil {
				t.Errorf("%s:%d: the answer does not fit the OpenAPI document: %v", file, i, err)
			}
			got, cursor := digest(a.body)
			if next = cmp.Or(cursor, next); strings.HasPrefix(want, "{") {
				got = a.body
			}
			for _, found := range refField.FindAllStringSubmatch(a.body, -1) {
				ref = found[1]
			}
			if strconv.Itoa(a.status) == status && pattern.MatchString(got) {
				break
			} else if !until || time.Now().After(deadline) {
				t.Errorf("%s:%d: %s\n got %d %s\nwant %s", file, i, line, a.status, got, lines[i])
				break
			}
		}
	}
}

var refField = regexp.MustCompile(`"ref":"([^"]*)"`)

func digest(body string) (text, next string) {
	var v struct {
		client.Result
		Rank    int               `json:"rank"`
		Count   *int              `json:"count"`
		Results []client.Result   `json:"results"`
		Entries []client.Entry    `json:"entries"`
		Total   *int              `json:"total"`
		Next    string            `json:"next"`
		Events  []client.Recorded `json:"events"`
		Periods []client.Placing  `json:"periods"`
	}
	if json.Unmarshal([]byte(body), &v) != nil {
		return strings.ReplaceAll(body, "\n", " | "), ""
	}
	var parts []string
	switch {
	case v.Detail != "":
		return v.Code + ": " + v.Detail, ""
	case v.Count != nil:
		parts = append(parts, strconv.Itoa(*v.Count))
	case v.Outcome != "":
		v.Results = append(v.Results, v.Result)
	case v.Rank > 0:
		v.Entries = append(v.Entries, client.Entry{Rank: v.Rank, Member: v.Member, Score: v.Score})
	}
	for _, r := range v.Results {
		parts = append(parts, fmt.Sprintf("%s=%s%s", r.Outcome, r.Score, r.Code))
	}
	for _, e := range v.Events {
		parts = append(parts, fmt.Sprintf("%s%s:%s:%s>%s", e.Op, e.Operand, e.Outcome, e.Before, e.After))
	}
	for _, p := range v.Periods {
		parts = append(parts, fmt.Sprintf("%s:%d=%s/%d", p.ID, p.Rank, p.Score, p.Total))
	}
	for _, e := range v.Entries {
		parts = append(parts, fmt.Sprintf("%d:%s=%s", e.Rank, e.Member, e.Score))
	}
	if v.Total != nil {
		parts = append(parts, "of", strconv.Itoa(*v.Total))
	}
	if v.Next != "" {
		parts = append(parts, "next")
	}
	return strings.Join(parts, " "), v.Next
}

type spec struct {
	compiler *jsonschema.Compiler
	Paths    map[string]map[string]struct {
		Responses map[string]jsontext.Value `json:"responses"`
	} `json:"paths"`
}

func loadSpec(t *testing.T, n *node) *spec {
	text, s := n.call("GET", "/openapi.json", "").body, &spec{compiler: jsonschema.NewCompiler()}
	must(t, json.Unmarshal([]byte(text), s))
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	must(t, err)
	// The document lets answers gain fields, but this release must describe all that it sends.
	for _, schema := range document.(map[string]any)["components"].(map[string]any)["schemas"].(map[string]any) {
		schema.(map[string]any)["additionalProperties"] = false
	}
	must(t, s.compiler.AddResource("openapi.json", document))
	return s
}

var pathVariable = regexp.MustCompile(`\{\w+\}`)

func (s *spec) check(method, target string, a answer) error {
	path, _, _ := strings.Cut(target, "?")
	method = strings.ToLower(method)
	for template, methods := range s.Paths {
		operation, ok := methods[method]
		if !ok || !regexp.MustCompile("^"+pathVariable.ReplaceAllString(template, "[^/]*")+"$").MatchString(path) {
			continue
		}
		status, media := strconv.Itoa(a.status), a.header.Get("Content-Type")
		if a.status >= 400 && operation.Responses[status] == nil {
			status = "default"
		} else if operation.Responses[status] == nil {
			return fmt.Errorf("it has no status %s", status)
		}
		if !strings.HasSuffix(media, "json") || strings.HasSuffix(media, "ndjson") {
			return nil
		}
		at := jsontext.Pointer("/paths").AppendToken(template).AppendToken(method) + "/responses/"
		at = (at + jsontext.Pointer(status) + "/content").AppendToken(media) + "/schema"
		schema, err := s.compiler.Compile("openapi.json#" + string(at))
		if err != nil {
			return err
		}
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(a.body))
		return errors.Join(err, schema.Validate(value))
	}
	if a.status != 404 && a.status != 405 {
		return errors.New("it has no such route")
	}
	return nil
}
