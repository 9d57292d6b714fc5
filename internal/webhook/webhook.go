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
	"net/http"
	"net/url"
	"strconv"
	"time"
)

const minSecretBytes = 16

// Sender posts to one address, which the operator gave.
type Sender struct {
	url    string
	secret []byte
	client http.Client
}

// New takes a secret of raw bytes or, after "whsec_", of base64.
func New(address string, secret []byte) (*Sender, error) {
	if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("it is not an http or https URL")
	}
	secret = bytes.TrimSpace(secret)
	if encoded, ok := bytes.CutPrefix(secret, []byte("whsec_")); ok {
		var err error
		if secret, err = base64.StdEncoding.AppendDecode(nil, encoded); err != nil {
			return nil, fmt.Errorf("its secret begins with whsec_, and is not base64 after that: %w", err)
		}
	}
	if len(secret) < minSecretBytes {
		return nil, fmt.Errorf("it needs --webhook-secret-file with at least %d bytes, found %d", minSecretBytes, len(secret))
	}
	// A redirect would turn the POST into a GET, whose success would pass for delivery.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Sender{address, secret, http.Client{Timeout: 10 * time.Second, CheckRedirect: stay}}, nil
}

// Send succeeds if the answer is 2xx. Its errors do not quote the URL, which may hold a token.
func (s *Sender) Send(ctx context.Context, id string, body []byte) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	now, mac := strconv.FormatInt(time.Now().Unix(), 10), hmac.New(sha256.New, s.secret)
	fmt.Fprintf(mac, "%s.%s.%s", id, now, body)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Webhook-Id", id)
	req.Header.Set("Webhook-Timestamp", now)
	req.Header.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	res, err := s.client.Do(req)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer res.Body.Close()
	if res.StatusCode/100 != 2 {
		return fmt.Errorf("the receiver answered %s", res.Status)
	}
	return nil
}
