package e2e

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

func TestKafkaEventsCountOnceOrGoToTheDeadLetters(t *testing.T) {
	t.Parallel()
	web := httptest.NewTLSServer(nil) // for its certificate, which is valid on loopback
	defer web.Close()
	brokers, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "scores", "scores.dead"), kfake.TLS(&tls.Config{Certificates: web.TLS.Certificates}),
		kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-256", "rung", "secret"))
	must(t, err)
	defer brokers.Close()
	producer, err := kgo.NewClient(kgo.SeedBrokers(brokers.ListenAddrs()...), kgo.DefaultProduceTopic("scores"), kgo.ConsumeTopics("scores.dead"),
		kgo.DialTLSConfig(web.Client().Transport.(*http.Transport).TLSClientConfig), kgo.SASL(scram.Auth{User: "rung", Pass: "secret"}.AsSha256Mechanism()))
	must(t, err)
	defer producer.Close()
	// No offset is committed at first, so that everything is delivered twice.
	var committing atomic.Bool
	brokers.ControlKey(int16(kmsg.OffsetCommit), func(r kmsg.Request) (kmsg.Response, error, bool) {
		brokers.KeepControl()
		return r.ResponseKind(), nil, !committing.Load()
	})
	ca := writeFile(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw})))
	n := startNode(t, "--shards", "1", "--kafka-brokers", brokers.ListenAddrs()[0], "--kafka-topic", "scores", "--kafka-ca-file", ca,
		"--kafka-sasl", "scram-sha-256", "--kafka-user", "rung", "--kafka-password", "secret")
	n.call("PUT", "/v1/boards/b", `{"guard":{"maxDelta":10}}`)
	for _, message := range []string{
		`{"board":"b","member":"ana","add":1}`, `not json`, `{"board":"b","member":"ana","add":2,"id":"x"}`, `{"board":"b","member":"ana","add":2,"id":"x"}`,
		`[{"board":"b","member":"bo","add":3},{"board":"b","member":"bo","add":99},{"board":"b","member":"bo","add":4}]`,
	} {
		must(t, producer.ProduceSync(patiently(t), kgo.StringRecord(message)).FirstErr())
	}
	n.comesTo("~/b/top", "1:bo=7 2:ana=3 of 2")
	eventually(t, "the lag shows", func() bool { return n.metric("rung_kafka_lag_messages") == 5 })
	var letters []string
	for len(letters) < 2 {
		fetches := producer.PollFetches(patiently(t))
		must(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) {
			letters = append(letters, fmt.Sprintf("%s %s %s", r.Value, r.Headers[0].Value, r.Headers[2].Value))
		})
	}
	if !slices.Equal(letters, []string{"not json malformed_json scores/0/1", `{"board":"b","member":"bo","add":99} delta_too_large scores/0/4`}) {
		t.Error(strings.Join(letters, "\n"))
	}
	must(t, n.Stop())
	committing.Store(true)
	n.start()
	eventually(t, "all is committed", func() bool { return n.metric("rung_kafka_up") == 1 && n.metric("rung_kafka_lag_messages") == 0 })
	if n.holds("b", "bo=7 ana=3"); n.metric("rung_events_total") != 6 {
		t.Error("the events were not delivered again")
	}
}
