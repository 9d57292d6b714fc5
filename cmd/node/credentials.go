package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rungdb/rung/api"
	"github.com/rungdb/rung/api/keys"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/reload"
)

// loadCredentials gives cfg its keys and certificate. Until ctx ends, they follow their files and SIGHUP.
func (o *options) loadCredentials(ctx context.Context, cfg *api.Config) error {
	var settings []*reload.Setting
	switch {
	case o.KeysFile != "":
		cfg.Keys = keys.NewRing(keys.Rates{Default: o.KeyRate, ByName: o.KeyRates})
		settings = append(settings, o.keysSetting(cfg.Keys, cfg.Logger))
	case o.KeyRate > 0 || len(o.KeyRates) > 0:
		return errors.New("--key-rate and --key-rates need --keys-file")
	case o.TokenSecretFile != "":
		return errors.New("--token-secret-file needs --keys-file")
	}
	if o.TokenSecretFile != "" {
		tokens := keys.NewTokens()
		cfg.Tokens = tokens
		settings = append(settings, &reload.Setting{
			Name: "--token-secret-file " + o.TokenSecretFile, Paths: []string{o.TokenSecretFile},
			Apply: func(contents [][]byte) error { return tokens.Replace(string(contents[0])) },
		})
	}
	if o.TLSCert != "" {
		cfg.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
		settings = append(settings, o.certificateSetting(cfg.TLS))
	}
	faults := promauto.With(cfg.Metrics).NewGauge(prometheus.GaugeOpts{
		Name: "rung_reload_faults",
		Help: "How many of the keys file, token secrets and certificate are faulty, so that older ones are in use.",
	})
	watcher := reload.Watcher{Env: env.System(), Logger: cfg.Logger, Faults: faults}
	signal.Ignore(syscall.SIGHUP) // also a node with nothing to reload must survive it
	for _, setting := range settings {
		hangUps := make(chan os.Signal, 1)
		signal.Notify(hangUps, syscall.SIGHUP)
		if err := setting.Load(); err != nil {
			return err
		}
		// Nothing waits for this to end: a read of a hung mount must not keep the node from stopping.
		go watcher.Watch(ctx, setting, hangUps)
	}
	return nil
}

func (o *options) keysSetting(ring *keys.Ring, logger *slog.Logger) *reload.Setting {
	started := false
	apply := func(contents [][]byte) error {
		file, err := keys.Parse(string(contents[0]))
		if err != nil {
			return err
		}
		for name := range o.KeyRates {
			if file.HasName(name) {
				continue
			}
			// At the start this is probably a typo. Later it must not keep a key from being revoked.
			if !started {
				return fmt.Errorf("--key-rates: no key in the file is named %q", name)
			}
			logger.Warn("--key-rates names a key that is gone; remove it there before the next start", "name", name)
		}
		ring.Replace(file)
		started = true
		return nil
	}
	return &reload.Setting{Name: "--keys-file " + o.KeysFile, Paths: []string{o.KeysFile}, Apply: apply}
}

func (o *options) certificateSetting(config *tls.Config) *reload.Setting {
	var current atomic.Pointer[tls.Certificate]
	config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current.Load(), nil }
	apply := func(contents [][]byte) error {
		certificate, err := tls.X509KeyPair(contents[0], contents[1])
		if err != nil {
			return err
		}
		current.Store(&certificate)
		return nil
	}
	return &reload.Setting{Name: "--tls-cert and --tls-key", Paths: []string{o.TLSCert, o.TLSKey}, Apply: apply}
}
