// Package webhook posts JSON to an address that the operator gave, signed as the Standard Webhooks specification says.
// Its errors never quote the address, which may hold a token.
package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/rungdb/rung/internal/env"
)

const (
	minSecretBytes = 16
	maxAnswerBytes = 16 << 10
	requestTimeout = 10 * time.Second
)

// Config describes a receiver.
type Config struct {
	URL string
	// Secret comes from ParseSecret. If it is nil, requests are not signed.
	Secret []byte
	// Headers are added to each request. Each reads "Name: value".
	Headers []string
	Env     env.Env
}

// Sender posts to one address. It is safe for concurrent use.
type Sender struct {
	env    env.Env
	url    string
	secret []byte
	header http.Header
	client *http.Client
}

// ParseSecret reads a secret as the specification's libraries do: as base64, with or without "whsec_"
// before it. They decode a secret of hex digits as base64 too, so it must not be used as it is written.
func ParseSecret(text string) ([]byte, error) {
	secret, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(strings.TrimSpace(text), "whsec_"))
	if err != nil {
		return nil, fmt.Errorf("the secret must be base64, as receivers decode it; "+
			"openssl rand -hex 32 makes one: %w", err)
	}
	if len(secret) < minSecretBytes {
		return nil, fmt.Errorf("the secret must decode to at least %d bytes, found %d", minSecretBytes, len(secret))
	}
	return secret, nil
}

func sign(secret []byte, id, timestamp string, body []byte) string {
	mac := hmac.New(sha256.New, secret)
	fmt.Fprintf(mac, "%s.%s.%s", id, timestamp, body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// New checks the configuration. It does not contact the receiver.
func New(cfg Config) (*Sender, error) {
	u, err := url.Parse(cfg.URL)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("it is not an http or https URL")
	}
	header := http.Header{"Content-Type": {"application/json"}}
	for _, line := range cfg.Headers {
		name, value, ok := strings.Cut(line, ":")
		if !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, errors.New(`its header does not read "Name: value"`)
		}
		header.Set(name, strings.TrimSpace(value))
	}
	client := &http.Client{
		Timeout: requestTimeout,
		// A redirect would turn the POST into a GET, whose success would pass for delivery.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &Sender{env: cfg.Env, url: cfg.URL, secret: cfg.Secret, header: header, client: client}, nil
}

// HasPlaceholder reports whether the address contains a placeholder, such as {board}.
func (s *Sender) HasPlaceholder(placeholder string) bool { return strings.Contains(s.url, placeholder) }

// Fill returns a sender whose address has text in place of a placeholder. The text is escaped, so that it stays one
// segment of a path or one value of a query.
func (s *Sender) Fill(placeholder, text string) *Sender {
	escaped := strings.ReplaceAll(url.QueryEscape(text), "+", "%20")
	if strings.Trim(text, ".") == "" {
		escaped = strings.ReplaceAll(text, ".", "%2E")
	}
	filled := *s
	filled.url = strings.ReplaceAll(s.url, placeholder, escaped)
	return &filled
}

// Send posts a message once, and succeeds if the answer is 2xx. Receivers recognize a repeated message by its id.
func (s *Sender) Send(ctx context.Context, id string, body []byte) error {
	_, err := s.Exchange(ctx, id, body)
	return err
}

// Exchange is Send, and also returns the start of the answer's body.
func (s *Sender) Exchange(ctx context.Context, id string, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	now := strconv.FormatInt(s.env.Clock.Now().Unix(), 10)
	req.Header = s.header.Clone()
	req.Header.Set("Webhook-Id", id)
	req.Header.Set("Webhook-Timestamp", now)
	if s.secret != nil {
		req.Header.Set("Webhook-Signature", sign(s.secret, id, now, body))
	}
	res, err := s.client.Do(req)
	if err != nil {
		return nil, errors.Unwrap(err) // The outer error quotes the URL.
	}
	defer res.Body.Close()
	if res.StatusCode/100 != 2 {
		return nil, fmt.Errorf("the receiver answered %s", res.Status)
	}
	// The status shows that the message was delivered, even if the body breaks off.
	answer, _ := io.ReadAll(io.LimitReader(res.Body, maxAnswerBytes))
	return answer, nil
}
