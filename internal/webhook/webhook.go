// Package webhook posts JSON that is signed as the Standard Webhooks specification has it.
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
)

const (
	minSecretBytes = 16
	maxAnswerBytes = 16 << 10
)

// Sender posts to one address, which the operator gave.
type Sender struct {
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
		return nil, fmt.Errorf("the secret must be base64, as receivers decode it; openssl rand -hex 32 makes one: %w", err)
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

// New takes a secret from ParseSecret; with nil, nothing is signed. Headers read "Name: value".
func New(address string, secret []byte, headers ...string) (*Sender, error) {
	if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("it is not an http or https URL")
	}
	header := http.Header{"Content-Type": {"application/json"}}
	for _, line := range headers {
		name, value, ok := strings.Cut(line, ":")
		if header.Set(name, strings.TrimSpace(value)); !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, errors.New(`its header does not read "Name: value"`)
		}
	}
	// A redirect would turn the POST into a GET, whose success would pass for delivery.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Sender{address, secret, header, &http.Client{Timeout: 10 * time.Second, CheckRedirect: stay}}, nil
}

// Has reports that the address has a placeholder.
func (s *Sender) Has(placeholder string) bool { return strings.Contains(s.url, placeholder) }

// With fills a placeholder in. The text stays one segment of a path, or one value of a query.
func (s *Sender) With(placeholder, text string) *Sender {
	filled, escaped := *s, strings.ReplaceAll(url.QueryEscape(text), "+", "%20")
	if strings.Trim(text, ".") == "" {
		escaped = strings.ReplaceAll(text, ".", "%2E")
	}
	filled.url = strings.ReplaceAll(s.url, placeholder, escaped)
	return &filled
}

// Send succeeds if the answer is 2xx. Its errors do not quote the URL, which may hold a token.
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
	now := strconv.FormatInt(time.Now().Unix(), 10)
	req.Header = s.header.Clone()
	req.Header.Set("Webhook-Id", id)
	req.Header.Set("Webhook-Timestamp", now)
	if s.secret != nil {
		req.Header.Set("Webhook-Signature", sign(s.secret, id, now, body))
	}
	res, err := s.client.Do(req)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer res.Body.Close()
	if res.StatusCode/100 != 2 {
		return nil, fmt.Errorf("the receiver answered %s", res.Status)
	}
	answer, _ := io.ReadAll(io.LimitReader(res.Body, maxAnswerBytes)) // the status stands, even if the body breaks off
	return answer, nil
}
