package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/rungdb/rung/internal/child"
)

func TestAlertsAndTheDashboard(t *testing.T) {
	t.Parallel()
	promtool := requireProgram(t, "promtool")
	alerts := readAll(t, "../deploy/monitoring/alerts.yml")
	mustRun(t, promtool, "test", "rules", "../deploy/monitoring/alerts_test.yml")
	expectAllMentioned(t, readAll(t, "../deploy/monitoring/alerts_test.yml"), `Rung[A-Z]\w+`, alerts)
	expectAllMentioned(t, readAll(t, "../docs/runbook.md"), `Rung[A-Z]\w+`, alerts)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must(t, json.Unmarshal([]byte(readAll(t, "../deploy/monitoring/dashboard.json")), &dashboard))
	rules := "groups:\n- name: panels\n  rules:\n"
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: r%d, expr: %q}\n", len(rules),
				strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	mustRun(t, promtool, "check", "rules", writeFile(t, "panels.yml", rules))
}

// Every metric that the manual, an alert or a panel names is exported, and no label grows with use.
func TestMetricsAreExportedAndBounded(t *testing.T) {
	t.Parallel()
	eu, _, _ := newThreeRegions(t, "--kafka-brokers", fmt.Sprint("127.0.0.1:", freePort(t)), "--kafka-topic", "none",
		"--journal-max-age", "1s", "--backup-dir", t.TempDir())
	restartRegions(eu)
	eu.call("PUT", "/v1/boards/users-text", `{"global":"sum"}`)
	eu.writeScores("users-text", `{"member":"users-text","add":1}`)
	eu.call("GET", "/users-text", "")
	eu.awaitAnswer("/metrics", "rung_journal_bytes")
	exported := eu.call("GET", "/metrics", "").body
	tables := "rung_periods rung_standings rung_places rung_events rung_progress rung_gaps rung_erasures " +
		"rung_arrival rung_details rung_segments"
	expectAllMentioned(t, exported+tables, `rung_\w+`, readAll(t, "../docs/*.md", "../deploy/monitoring/*"))
	boundedLabels := strings.Fields("route status le log shard outcome how peer duty pool quantile version")
	for _, label := range regexp.MustCompile(`[{,](\w+)="`).FindAllStringSubmatch(exported, -1) {
		if !slices.Contains(boundedLabels, label[1]) || strings.Contains(exported, "users-text") {
			t.Fatalf("label %s is not known to be bounded, or one holds users' text", label[1])
		}
	}
}

func TestTheChartsArgumentsStartARegion(t *testing.T) {
	t.Parallel()
	helm := requireProgram(t, "helm")
	chart := "../deploy/helm/rung"
	expectFailure(t, "give secrets.existing", helm, "template", chart)
	var rendered string
	for _, values := range []string{
		"--set=secrets.keys=admin k ops,secrets.secret=s",
		"-f=../deploy/helm/values-cn.yaml",
		"-f=../deploy/helm/values-us.yaml",
		"-f=../deploy/helm/values-eu.yaml",
	} {
		mustRun(t, helm, "lint", "--strict", chart, values)
		rendered = mustRun(t, helm, "template", "r", chart, values, "--namespace", "n",
			"--set", "shards=2,peers.us={127.0.0.1:1},peers.cn={127.0.0.1:1}")
	}
	type probe struct {
		HTTPGet struct{ Path string } `yaml:"httpGet"`
	}
	args := map[string][]string{}
	decoder := yaml.NewDecoder(strings.NewReader(rendered))
	for {
		var object struct {
			Kind string
			Spec struct {
				Template struct {
					Spec struct {
						Containers []struct {
							Args      []string
							Startup   probe `yaml:"startupProbe"`
							Readiness probe `yaml:"readinessProbe"`
						}
					}
				}
			}
		}
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			break
		}
		must(t, err)
		for _, container := range object.Spec.Template.Spec.Containers {
			args[object.Kind] = container.Args
			// A rollout must wait for a current journal, and the Service for no more than reads.
			if container.Startup.HTTPGet.Path != "/readyz" || container.Readiness.HTTPGet.Path != readyForReads {
				t.Errorf("the %s starts by %v, and is ready by %v", object.Kind, container.Startup, container.Readiness)
			}
		}
	}
	hosts, err := child.LoopbackHosts(4)
	must(t, err)
	secrets := filepath.Dir(writeFile(t, "keys", "admin k ops"))
	must(t, os.WriteFile(filepath.Join(secrets, "secret"), []byte("sixteen bytes or more"), 0o600))
	var nodes []*node
	// The replacements stand for what Kubernetes would provide: the variables, the names and the mounts.
	for i, kind := range []string{"StatefulSet", "StatefulSet", "StatefulSet", "Deployment"} {
		replacements := []string{
			"/secrets",
			secrets,
			"/data",
			t.TempDir(),
			"0.0.0.0:7700",
			"127.0.0.1:0",
			"$(POD_IP)]:7710",
			fmt.Sprint("127.0.0.1]:", hosts[i].Port),
		}
		for pod, h := range hosts {
			replacements = append(replacements,
				fmt.Sprintf("r-journal-%d.r-journal.n.svc.cluster.local:7710", pod),
				fmt.Sprint("127.0.0.1:", h.Port),
			)
		}
		argv := []string{program("rungd")}
		for _, arg := range args[kind] {
			arg = strings.ReplaceAll(arg, "$(POD_NAME)", fmt.Sprint("r-journal-", i))
			argv = append(argv, strings.NewReplacer(replacements...).Replace(arg))
		}
		started, err := child.StartNode(boundedContext(t), argv...)
		must(t, err)
		defer started.Kill()
		nodes = append(nodes, &node{t: t, Node: started})
	}
	for _, n := range nodes {
		must(t, n.AwaitReady(boundedContext(t)))
		n.call("GET", readyForReads, "").expect(t, 200, "ready")
	}
	a := nodes[3].call("GET", "/v1/cluster", "", adminKey)
	if strings.Count(a.body, `"journal":true`) != 3 || !strings.Contains(a.body, `"region":"us"`) {
		t.Error(a.body)
	}
}

func TestTheComposeFileStartsANode(t *testing.T) {
	t.Parallel()
	var compose struct {
		Services map[string]struct{ Command []string }
	}
	must(t, yaml.Unmarshal([]byte(readAll(t, "../deploy/compose.yaml")), &compose))
	command := strings.Join(compose.Services["rung"].Command, " ")
	args := strings.Fields(strings.ReplaceAll(command, "/run/secrets/keys", writeFile(t, "keys", "admin k ops")))
	startNode(t, args...).call("GET", "/v1/cluster", "", "Authorization: Bearer k").expect(t, 200, `"name":"rung"`)
}
