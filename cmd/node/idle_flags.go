package main

import "log/slog"

// warnOfIdleFlags names the flags that were given without the one that they depend on. They are not refused, so that
// one set of variables can serve nodes with and without a feature.
func (o *options) warnOfIdleFlags(logger *slog.Logger) {
	warn := func(given bool, flag, needs string) {
		if given {
			logger.Warn("a flag has no effect", "flag", flag, "without", needs)
		}
	}
	if len(o.Join) == 0 {
		warn(o.Standbys != nil, "--standbys", "--join")
	}
	if o.PurgeURL == "" {
		warn(len(o.PurgeHeader) > 0, "--purge-header", "--purge-url")
		warn(o.WebhookSecretFile != "" && o.WebhookURL == "", "--webhook-secret-file", "--webhook-url or --purge-url")
	}
	if len(o.Kafka.Brokers) == 0 {
		warn(o.Kafka.Group != "", "--kafka-group", "--kafka-brokers")
		warn(o.Kafka.DeadLetter != "", "--kafka-dead-letter", "--kafka-brokers")
		warn(o.Kafka.TLS, "--kafka-tls", "--kafka-brokers")
		warn(o.Kafka.CAFile != "", "--kafka-ca-file", "--kafka-brokers")
		warn(o.Kafka.SASL != "", "--kafka-sasl", "--kafka-brokers")
	}
	warn(o.Kafka.Password != "" && o.Kafka.SASL == "", "--kafka-password", "--kafka-sasl")
}
