package kafka

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/memory"
)

// Config is also the flags, under the prefix kafka-.
type Config struct {
	Brokers    []string `placeholder:"HOST:PORT" help:"Take events from Kafka too."`
	Topic      string   `help:"Its messages are what POST /v1/scores takes."`
	Group      string   `help:"The consumer group. Default: rung-REGION."`
	DeadLetter string   `placeholder:"TOPIC" help:"Where refused events go. Default: the topic's name and .dead."`
	TLS        bool     `help:"Connect by TLS."`
	CAFile     string   `name:"ca-file" placeholder:"FILE" help:"Connect by TLS, trusting this PEM certificate."`

	SASL string `enum:"plain,scram-sha-256,scram-sha-512," default:"" help:"plain, scram-sha-256 or scram-sha-512."`

	User     string `help:"For SASL."`
	Password string `help:"For SASL. Its variable keeps it out of the process list."`

	// Memory sizes the fetches, and counts them.
	Memory *memory.Budget `kong:"-"`
	Env    env.Env        `kong:"-"`
}

// Check refuses flags that do not go together.
func (c *Config) Check() error {
	switch {
	case (len(c.Brokers) == 0) != (c.Topic == ""):
		return errors.New("--kafka-brokers and --kafka-topic go together")
	case c.Topic != "" && c.DeadLetter == c.Topic:
		return errors.New("--kafka-dead-letter must be another topic than --kafka-topic")
	case (c.SASL == "") != (c.User == ""):
		return errors.New("--kafka-sasl and --kafka-user go together")
	}
	_, err := c.tls()
	return err
}

func (c *Config) tls() (*tls.Config, error) {
	if !c.TLS && c.CAFile == "" {
		return nil, nil
	}
	secure := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.CAFile != "" {
		pem, err := os.ReadFile(c.CAFile)
		secure.RootCAs = x509.NewCertPool()
		if !secure.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--kafka-ca-file: %w", cmp.Or(err, errors.New("it has no PEM certificate")))
		}
	}
	return secure, nil
}

// connect returns a client of the brokers, with further options for its job.
func (c *Config) connect(job ...kgo.Opt) (*kgo.Client, error) {
	// franz-go's default of 5 s would hide a re-created topic for that long.
	opts := []kgo.Opt{kgo.SeedBrokers(c.Brokers...), kgo.ClientID("rung"), kgo.MetadataMinAge(250 * time.Millisecond)}
	secure, err := c.tls()
	if err != nil {
		return nil, err
	}
	if secure != nil {
		opts = append(opts, kgo.DialTLSConfig(secure))
	}
	hashed := scram.Auth{User: c.User, Pass: c.Password}
	mechanisms := map[string]sasl.Mechanism{
		"plain":         plain.Auth{User: c.User, Pass: c.Password}.AsMechanism(),
		"scram-sha-256": hashed.AsSha256Mechanism(),
		"scram-sha-512": hashed.AsSha512Mechanism(),
	}
	if c.SASL != "" {
		opts = append(opts, kgo.SASL(mechanisms[c.SASL]))
	}
	return kgo.NewClient(append(opts, job...)...)
}
