package e2e

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/go-json-experiment/json"

	"github.com/rungdb/rung/client"
)

// TestScripts runs each file in testdata/api against a node of its own. The files are in the format of package
// datadriven. A case is a request, with its body if it has one, and the answer:
//
//	POST ~/b/scores
//	{"member":"ana","add":5}
//	----
//	200 applied=5
//
// In a request, ~ stands for /v1/boards, and $next and $ref for the last cursor and ref that were answered. A request
// that begins with "until" is repeated until it gets its answer. The command "crash" is kill -9 and a restart.
//
// After the status comes the whole JSON answer, or its summary (see summarize). In both, … matches anything. Every
// answer must also fit the node's OpenAPI document. With -rewrite, go test replaces the answers that do not match.
func TestScripts(t *testing.T) {
	files, _ := filepath.Glob("testdata/api/*.txt")
	if len(files) == 0 {
		t.Fatal("no scripts")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			n := startNode(t)
			s := &script{node: n, spec: loadSpec(t, n)}
			datadriven.RunTest(t, file, s.runCase)
		})
	}
}

// script is the state that the cases of one file share.
type script struct {
	node       *node
	spec       *spec
	lastCursor string
	lastRef    string
}

func (s *script) runCase(t *testing.T, d *datadriven.TestData) string {
	switch d.Cmd {
	case "crash":
		s.node.crash()
		return ""
	case "until":
		// TestData.Retry would want the same answer three times, which a write or a fading score does not give.
		deadline := time.Now().Add(waitLimit)
		for {
			got := s.request(t, d, d.CmdArgs[0].Key, d.CmdArgs[1])
			if got == d.Expected || time.Now().After(deadline) {
				return got
			}
			time.Sleep(pollInterval)
		}
	default:
		return s.request(t, d, d.Cmd, d.CmdArgs[0])
	}
}

var refField = regexp.MustCompile(`"ref":"([^"]*)"`)

// request returns the expected text if the answer matches it, and otherwise the answer.
func (s *script) request(t *testing.T, d *datadriven.TestData, method string, target datadriven.CmdArg) string {
	variables := strings.NewReplacer("$next", s.lastCursor, "$ref", s.lastRef)
	path := expandPath(variables.Replace(target.String()))
	a := s.node.call(method, path, variables.Replace(d.Input))
	if err := s.spec.check(method, path, a); err != nil {
		t.Errorf("%s: the answer does not fit the OpenAPI document: %v", d.Pos, err)
	}
	text, cursor := summarize(a.body)
	s.lastCursor = cmp.Or(cursor, s.lastCursor)
	for _, match := range refField.FindAllStringSubmatch(a.body, -1) {
		s.lastRef = match[1]
	}

	wantStatus, want, _ := strings.Cut(strings.TrimSpace(d.Expected), " ")
	if strings.HasPrefix(want, "{") {
		text = a.body
	}
	pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(want), "…", "(?s:.*)") + "$")
	if strconv.Itoa(a.status) == wantStatus && pattern.MatchString(text) {
		return d.Expected
	}
	return strings.TrimSpace(fmt.Sprint(a.status, " ", text))
}

// summarize returns the short form of an answer, and its cursor if it has one.
//
//	an error                code: detail
//	results of writes       outcome=score, or outcome=code
//	entries                 rank:member=score, then "of TOTAL"; see summarizeEntry
//	events                  OPoperand:outcome:before>after
//	a member's history      period:rank=score/total
//	not JSON                the lines, joined by " | "
//
// The word "next" ends a page that has a cursor.
func summarize(body string) (text, next string) {
	var fields struct {
		client.Result
		Count   *int              `json:"count"`
		Results []client.Result   `json:"results"`
		Entries []entryOrTeam     `json:"entries"`
		Value   string            `json:"value"`
		Members int               `json:"members"`
		Band    string            `json:"band"`
		Tier    string            `json:"tier"`
		Total   *int              `json:"total"`
		Next    string            `json:"next"`
		Events  []client.Recorded `json:"events"`
		Periods []client.Placing  `json:"periods"`
	}
	if json.Unmarshal([]byte(body), &fields) != nil {
		return strings.ReplaceAll(body, "\n", " | "), ""
	}
	var parts []string
	switch {
	case fields.Detail != "":
		return fields.Code + ": " + fields.Detail, ""
	case fields.Count != nil:
		parts = append(parts, strconv.Itoa(*fields.Count))
	case fields.Outcome != "":
		fields.Results = append(fields.Results, fields.Result)
	case fields.Tier != "":
		parts = append(parts, fields.Tier)
	case fields.Rank > 0:
		entry := client.Entry{
			Rank: fields.Rank, Member: fields.Member, Score: fields.Score, Scores: fields.Scores, Band: fields.Band,
			PreviousRank: fields.PreviousRank,
		}
		fields.Entries = append(fields.Entries, entryOrTeam{Entry: entry, Value: fields.Value, Members: fields.Members})
	}
	for _, r := range fields.Results {
		parts = append(parts, fmt.Sprintf("%s=%s%s", r.Outcome, joinScores(r.Score, r.Scores), r.Code))
	}
	for _, e := range fields.Events {
		parts = append(parts, fmt.Sprintf("%s%s:%s:%s>%s", e.Op, e.Operand, e.Outcome, e.Before, e.After))
	}
	for _, p := range fields.Periods {
		parts = append(parts, fmt.Sprintf("%s:%d=%s/%d", p.ID, p.Rank, p.Score, p.Total))
	}
	for _, e := range fields.Entries {
		parts = append(parts, summarizeEntry(e))
	}
	if fields.Total != nil {
		parts = append(parts, "of", strconv.Itoa(*fields.Total))
	}
	if fields.Next != "" {
		parts = append(parts, "next")
	}
	return strings.Join(parts, " "), fields.Next
}

type entryOrTeam struct {
	client.Entry
	Value   string `json:"value"`
	Members int    `json:"members"`
}

// summarizeEntry adds to rank:member=score what the entry has of *members, @band, ^zone and <previousRank.
func summarizeEntry(e entryOrTeam) string {
	text := fmt.Sprintf("%d:%s=%s", e.Rank, e.Member+e.Value, joinScores(e.Score, e.Scores))
	if e.Members > 0 {
		text += fmt.Sprint("*", e.Members)
	}
	if e.Band != "" {
		text += "@" + e.Band
	}
	if e.Zone != "" {
		text += "^" + e.Zone
	}
	if e.PreviousRank > 0 {
		text += fmt.Sprint("<", e.PreviousRank)
	}
	return text
}

// joinScores puts commas between the scores of several columns.
func joinScores(first client.Score, all []client.Score) string {
	for _, score := range all[min(len(all), 1):] {
		first += "," + score
	}
	return string(first)
}
