package e2e

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

func TestKafkaEventsCountOnceOrGoToTheDeadLetters(t *testing.T) {
	t.Parallel()
	web := httptest.NewTLSServer(nil) // It only supplies a certificate that is valid on loopback.
	defer web.Close()
	brokers, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "scores", "scores.dead"),
		kfake.TLS(&tls.Config{Certificates: web.TLS.Certificates}), kfake.EnableSASL(),
		kfake.Superuser("SCRAM-SHA-256", "rung", "secret"))
	must(t, err)
	defer brokers.Close()
	producer, err := kgo.NewClient(kgo.SeedBrokers(brokers.ListenAddrs()...), kgo.DefaultProduceTopic("scores"),
		kgo.ConsumeTopics("scores.dead"), kgo.DialTLSConfig(web.Client().Transport.(*http.Transport).TLSClientConfig),
		kgo.SASL(scram.Auth{User: "rung", Pass: "secret"}.AsSha256Mechanism()))
	must(t, err)
	defer producer.Close()
	// No offset is committed at first, so that the offset stored in the shard decides where to resume.
	var committing atomic.Bool
	brokers.ControlKey(int16(kmsg.OffsetCommit), func(r kmsg.Request) (kmsg.Response, error, bool) {
		brokers.KeepControl()
		return r.ResponseKind(), nil, !committing.Load()
	})
	ca := writeFile(t, "ca.pem",
		string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw})))
	n := startNode(t, "--shards", "1", "--kafka-brokers", brokers.ListenAddrs()[0], "--kafka-topic", "scores",
		"--kafka-ca-file", ca, "--kafka-sasl", "scram-sha-256", "--kafka-user", "rung", "--kafka-password", "secret")
	n.call("PUT", "/v1/boards/b", `{"guard":{"maxDelta":10}}`)
	for _, message := range []string{
		`{"board":"b","member":"ana","add":1}`,
		`not json`,
		`{"board":"b","member":"ana","add":2,"id":"x"}`,
		`{"board":"b","member":"ana","add":2,"id":"x"}`,
		`[{"board":"b","member":"bo","add":3},{"board":"b","member":"bo","add":99},` +
			`{"board":"b","member":"bo","add":4}]`,
	} {
		must(t, producer.ProduceSync(boundedContext(t), kgo.StringRecord(message)).FirstErr())
	}
	n.awaitAnswer("~/b/top", "1:bo=7 2:ana=3 of 2")
	eventually(t, "the lag shows", func() bool { return n.metric("rung_kafka_lag_messages") == 5 })
	var letters []string
	for len(letters) < 2 {
		fetches := producer.PollFetches(boundedContext(t))
		must(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) {
			letters = append(letters, fmt.Sprintf("%s %s %s", r.Value, r.Headers[0].Value, r.Headers[2].Value))
		})
	}
	wantLetters := []string{
		"not json malformed_json scores/0/1",
		`{"board":"b","member":"bo","add":99} delta_too_large scores/0/4`,
	}
	if !slices.Equal(letters, wantLetters) {
		t.Error(strings.Join(letters, "\n"))
	}
	must(t, n.Stop())
	committing.Store(true)
	n.start()
	eventually(t, "all is committed",
		func() bool { return n.metric("rung_kafka_up") == 1 && n.metricIs("rung_kafka_lag_messages", 0) })
	n.expectScores("b", "bo=7 ana=3")
	if n.metric("rung_events_total") != 3 {
		t.Error("the last message, whose offset the shard stored, is not the only one that was delivered again")
	}
}

// broker is an in-process Kafka.
type broker struct {
	*kfake.Cluster
	t *testing.T
}

func startBroker(t *testing.T, options ...kfake.Opt) *broker {
	cluster, err := kfake.NewCluster(append(options, kfake.NumBrokers(1))...)
	must(t, err)
	t.Cleanup(cluster.Close)
	return &broker{cluster, t}
}

// flags returns the flags that make a node read the topic "scores".
func (b *broker) flags(more ...string) []string {
	return append(more, "--kafka-brokers", b.ListenAddrs()[0], "--kafka-topic", "scores")
}

// connect returns a new client, as an old one would refuse a topic that has been re-created.
func (b *broker) connect(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(b.ListenAddrs()...),
		kgo.DefaultProduceTopic("scores"), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))...)
	must(b.t, err)
	b.t.Cleanup(client.Close)
	return client
}

func (b *broker) produce(messages ...string) {
	var records []*kgo.Record
	for _, message := range messages {
		records = append(records, kgo.StringRecord(message))
	}
	must(b.t, b.connect().ProduceSync(boundedContext(b.t), records...).FirstErr())
}

func (b *broker) recreate(topic string) {
	must(b.t, b.DeleteTopic(topic))
	must(b.t, b.CreateTopic(topic, 1, nil))
}

// awaitCommits waits until the group has committed the whole topic.
func (b *broker) awaitCommits() {
	admin := kadm.NewClient(b.connect())
	eventually(b.t, "the whole topic is committed", func() bool {
		commits, _ := admin.FetchOffsets(b.t.Context(), "rung-local")
		return !slices.ContainsFunc(b.PartitionInfos("scores"), func(p *kfake.PartitionInfo) bool {
			commit, _ := commits.Lookup("scores", p.Partition)
			return commit.At != p.HighWatermark
		})
	})
}

// points returns events that each add 1 to a member of board b.
func points(member string, n int) []string {
	return slices.Repeat([]string{fmt.Sprintf(`{"board":"b","member":%q,"add":1}`, member)}, n)
}

func awaitKafkaUp(n *node) {
	eventually(n.t, "Kafka is up and has no lag", func() bool {
		return n.metric("rung_kafka_up") == 1 && n.metricIs("rung_kafka_lag_messages", 0)
	})
}

func TestARecreatedKafkaTopicIsReadFromItsStart(t *testing.T) {
	t.Parallel()
	for name, versions := range map[string]*kversion.Versions{
		"ids everywhere": kversion.Stable(), "no ids in fetches": kversion.V3_0_0(), "no ids": kversion.V2_7_0(),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := startBroker(t, kfake.SeedTopics(1, "scores"), kfake.MaxVersions(versions))
			n := startNode(t, b.flags("--shards", "1")...)
			b.produce(points("ana", 5)...)
			b.awaitCommits()

			// Each time, the new topic is longer than the old one by the time that the node looks.
			must(t, n.Stop())
			b.recreate("scores")
			b.produce(points("bo", 7)...)
			n.start()
			b.awaitCommits()
			n.expectScores("b", "bo=7 ana=5")

			b.recreate("scores")
			b.produce(points("cy", 9)...)
			n.awaitAnswer("~/b/top", "1:cy=9 2:bo=7 3:ana=5 of 3")
			awaitKafkaUp(n)

			// Offsets that have expired do not make it a new topic.
			must(t, n.Stop())
			_, err := kadm.NewClient(b.connect()).DeleteGroup(boundedContext(t), "rung-local")
			must(t, err)
			b.produce(points("cy", 1)...)
			n.start()
			b.awaitCommits()
			n.expectScores("b", "cy=10 bo=7 ana=5")
		})
	}
}

func TestKafkaInputOutlastsMissingTopicsAndTransactions(t *testing.T) {
	t.Parallel()
	b := startBroker(t, kfake.AllowAutoTopicCreation())
	n := startNode(t, b.flags("--shards", "1")...)
	eventually(t, "the missing topic is reported", func() bool {
		return strings.Contains(n.Log(), "there is no topic") || b.TopicInfo("scores") != nil
	})
	if b.TopicInfo("scores") != nil || b.TopicInfo("scores.dead") != nil || !n.metricIs("rung_kafka_up", 0) {
		t.Fatal("a topic has been created, or Kafka counts as up")
	}
	must(t, b.CreateTopic("scores", 1, nil))
	b.produce("not json")
	b.awaitCommits()

	b.recreate("scores.dead")
	b.produce("not json either")
	b.awaitCommits()
	letters := b.connect(kgo.ConsumeTopics("scores.dead")).PollFetches(boundedContext(t)).Records()
	if len(letters) == 0 || string(letters[0].Value) != "not json either" {
		t.Errorf("the new dead-letter topic has %v", letters)
	}

	producer := b.connect(kgo.TransactionalID("game"))
	for _, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		must(t, producer.BeginTransaction())
		must(t, producer.ProduceSync(boundedContext(t), kgo.StringRecord(points("ana", 1)[0])).FirstErr())
		must(t, producer.EndTransaction(boundedContext(t), end))
		b.awaitCommits()
	}
	awaitKafkaUp(n)
	n.expectScores("b", "ana=1")
	if letters := n.metric("rung_kafka_dead_letters_total"); letters != 2 {
		t.Errorf("there are %v dead letters, want 2", letters)
	}
}

func TestKafkaResumesWhereTheRegionsDataEnds(t *testing.T) {
	t.Parallel()
	b := startBroker(t, kfake.SeedTopics(2, "scores"))
	flags := b.flags("--shards", "8") // Most shards never get an event, and so store no offset.
	old := startNode(t, flags...)
	b.produce(append(points("ana", 6), points("bo", 4)...)...)
	b.awaitCommits()
	must(t, old.Stop())
	snapshot := newNode(t, flags...)
	must(t, os.CopyFS(snapshot.dir, os.DirFS(old.dir)))

	old.start()
	awaitKafkaUp(old)
	backup := filepath.Join(t.TempDir(), "backup")
	old.rung("backup", backup)
	b.produce(points("ana", 3)...)
	b.awaitCommits()
	if events := old.metric("rung_events_total"); events != 3 {
		t.Errorf("a restarted node read %v events, want the 3 new ones", events)
	}
	must(t, old.Stop())

	b.produce(points("bo", 1)...)
	restored := startNode(t, flags...)
	eventually(t, "the empty region waits for a restore, or takes the waiting message", func() bool {
		return strings.Contains(restored.Log(), "restore a backup") || restored.metric("rung_events_total") > 0
	})
	restored.rung("restore", backup)
	restored.awaitAnswer("~/b/top", "1:ana=9 2:bo=5 of 2")
	b.awaitCommits()
	if events := restored.metric("rung_events_total"); events != 4 {
		t.Errorf("the restored node read %v events, want the 4 since the backup", events)
	}
	must(t, restored.Stop())

	// A data directory from a disk snapshot goes back in time too, with the group's offsets still its own.
	old.start()
	old.awaitAnswer("~/b/top", "1:ana=9 2:bo=5 of 2")
	must(t, old.Stop())
	snapshot.start()
	snapshot.awaitAnswer("~/b/top", "1:ana=9 2:bo=5 of 2")
}

func TestAKafkaBatchThatDoesNotFitInMemoryIsReportedAndNotSkipped(t *testing.T) {
	t.Parallel()
	b := startBroker(t, kfake.SeedTopics(1, "scores"))
	n := startNode(t, b.flags("--shards", "1", "--memory-limit", "200MiB")...)
	awaitKafkaUp(n)
	// The batch is a few KiB on the wire, and 20 MiB once it is decompressed.
	producer := b.connect(kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(32<<20),
		kgo.ManualFlushing())
	for _, event := range points("ana", 20) {
		producer.Produce(boundedContext(t), kgo.StringRecord(event+strings.Repeat(" ", 1<<20)), nil)
	}
	must(t, producer.Flush(boundedContext(t)))
	eventually(t, "the batch is reported", func() bool {
		return strings.Contains(n.Log(), "raise --memory-limit") && n.metric("rung_kafka_lag_messages") == 20
	})
	if !n.metricIs("rung_kafka_up", 0) {
		t.Error("Kafka counts as up")
	}
	must(t, n.Stop())
	n.args = b.flags("--shards", "1", "--memory-limit", "1GiB")
	n.start()
	n.awaitAnswer("~/b/top", "1:ana=20 of 1")
}

func TestAClusterResumesKafkaFromTheBackupOfOneNode(t *testing.T) {
	t.Parallel()
	b := startBroker(t, kfake.SeedTopics(3, "scores"))
	flags := b.flags("--shards", "3")
	old := startNode(t, flags...)
	b.produce(slices.Concat(points("ana", 6), points("bo", 4), points("cy", 2))...)
	b.awaitCommits()
	backup := filepath.Join(t.TempDir(), "backup")
	old.rung("backup", backup)
	b.produce(points("ana", 3)...)
	b.awaitCommits()
	must(t, old.Stop())

	b.produce(points("bo", 3)...)
	r := startRegion(t, 3, 3, flags...)
	r.node(0).rung("restore", backup)
	r.node(1).awaitAnswer("~/b/top", "1:ana=9 2:bo=7 3:cy=2 of 3")
	for i := range r.Nodes {
		awaitKafkaUp(r.node(i))
	}
	// Its partitions and its shards move to the other nodes.
	must(t, r.node(2).Stop())
	b.produce(points("cy", 3)...)
	b.awaitCommits()
	r.node(0).awaitAnswer("~/b/top", "1:ana=9 2:bo=7 3:cy=5 of 3")
}
