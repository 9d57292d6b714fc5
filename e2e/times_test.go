package e2e

import (
	"archive/zip"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rungdb/rung/client"
)

const secondsRefusal = "looks like Unix seconds"

func TestUnixSecondsFromKafkaGoToTheDeadLetters(t *testing.T) {
	t.Parallel()
	brokers, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "scores", "scores.dead"))
	must(t, err)
	defer brokers.Close()
	kafka, err := kgo.NewClient(
		kgo.SeedBrokers(brokers.ListenAddrs()...), kgo.DefaultProduceTopic("scores"), kgo.ConsumeTopics("scores.dead"))
	must(t, err)
	defer kafka.Close()
	n := startNode(t, "--shards", "1", "--kafka-brokers", brokers.ListenAddrs()[0], "--kafka-topic", "scores")
	must(t, kafka.ProduceSync(boundedContext(t),
		kgo.StringRecord(`{"board":"b","member":"ana","add":1,"at":1772000000}`),
		kgo.StringRecord(`{"board":"b","member":"bo","add":1,"at":1772000000000}`),
	).FirstErr())
	n.awaitAnswer("~/b/top", "1:bo=1 of 1")
	fetches := kafka.PollFetches(boundedContext(t))
	must(t, fetches.Err())
	headers := fetches.Records()[0].Headers
	namesSeconds := func(h kgo.RecordHeader) bool { return strings.Contains(string(h.Value), secondsRefusal) }
	if !slices.ContainsFunc(headers, namesSeconds) {
		t.Errorf("the dead letter's headers are %q", headers)
	}
}

// Go reads $ZONEINFO before the host's zone files, and those before any in the program.
func TestPeriodsIgnoreTheZoneFilesOfTheHost(t *testing.T) {
	t.Parallel()
	zones, err := zip.OpenReader("../internal/when/zoneinfo.zip")
	must(t, err)
	defer zones.Close()
	london, err := fs.ReadFile(zones, "Europe/London")
	must(t, err)
	hostZones := t.TempDir()
	must(t, os.Mkdir(filepath.Join(hostZones, "Asia"), 0o700))
	must(t, os.WriteFile(filepath.Join(hostZones, "Asia", "Shanghai"), london, 0o600))
	must(t, os.WriteFile(filepath.Join(hostZones, "Asia", "Atlantis"), london, 0o600))
	n := newNode(t, "--shards", "1")
	n.wrapper = []string{"env", "ZONEINFO=" + hostZones}
	n.start()

	n.call("PUT", "/v1/boards/x", `{"reset":{"every":"day","timezone":"Asia/Atlantis"}}`).
		expect(t, 400, "is not one like")
	n.call("PUT", "/v1/boards/d", `{"reset":{"every":"day","timezone":"Asia/Shanghai"}}`).expect(t, 201, "")
	var list struct {
		Periods []client.Period `json:"periods"`
	}
	must(t, json.Unmarshal([]byte(n.call("GET", "/v1/boards/d/periods", "").body), &list))
	if got := list.Periods[0].End.UTC().Format(time.TimeOnly); got != "16:00:00" {
		t.Errorf("a day in Shanghai ends at %s UTC, want 16:00:00", got)
	}
}
