package webhook

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/rungdb/rung/internal/env"
)

// hexSecret is what openssl rand -hex 32 makes.
const hexSecret = "9f2c41d7e08b5a63c1f4927d30ab68e5d2417c9f0e3b8a56741dc2f9038e6ba5"

// The signatures are those of npm's standardwebhooks 1.4.2: new Webhook(secret).sign(id, time, body).
func TestSignaturesAreThoseOfTheStandardLibraries(t *testing.T) {
	for secret, want := range map[string]string{
		hexSecret + "\n":                         "v1,C1Ul897NUnhE9MiFvMsOwt+RYMh/1pPacq8ImRCh5Mc=",
		"whsec_" + hexSecret + "\r\n":            "v1,C1Ul897NUnhE9MiFvMsOwt+RYMh/1pPacq8ImRCh5Mc=",
		"whsec_c2l4dGVlbiBieXRlcyBvciBtb3JlIQ==": "v1,0Edwp8udZVWfc5+t3GqSlCfXUpUEbFGtPhfr0f8b8gg=",
		"c2l4dGVlbiBieXRlcyBvciBtb3JlIQ==":       "v1,0Edwp8udZVWfc5+t3GqSlCfXUpUEbFGtPhfr0f8b8gg=",
	} {
		key, err := ParseSecret(secret)
		if err != nil {
			t.Fatal(err)
		}
		if got := sign(key, "final_1", "1800000000", []byte(`{"type":"period.final"}`)); got != want {
			t.Errorf("the secret %q signs with %s, want %s", secret, got, want)
		}
	}
}

func TestASecretThatTheLibrariesCannotUseIsRefused(t *testing.T) {
	for secret, want := range map[string]string{
		"sixteen bytes or more": "must be base64",
		hexSecret[:50]:          "must be base64",
		hexSecret[:20]:          "at least 16 bytes, found 15",
		"whsec_\n":              "at least 16 bytes, found 0",
	} {
		if _, err := ParseSecret(secret); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the secret %q gives %v, want %q", secret, err, want)
		}
	}
}

func TestAMessageIsSignedWithTheTimeOfSending(t *testing.T) {
	received := make(chan *http.Request, 1)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { received <- r }))
	defer receiver.Close()
	e, clock := env.Fake(1)
	secret := []byte("sixteen bytes or more")
	sender, err := New(Config{URL: receiver.URL + "/{board}", Secret: secret, Headers: []string{"Zone: a"}, Env: e})
	if err != nil {
		t.Fatal(err)
	}
	if err := sender.Fill("{board}", "a b/c").Send(t.Context(), "id", []byte("{}")); err != nil {
		t.Fatal(err)
	}
	r := <-received
	want := sign(secret, "id", strconv.FormatInt(clock.Now().Unix(), 10), []byte("{}"))
	if r.Header.Get("Webhook-Signature") != want || r.Header.Get("Zone") != "a" || r.RequestURI != "/a%20b%2Fc" {
		t.Errorf("%s was asked for with %v, want the signature %s", r.RequestURI, r.Header, want)
	}
}

func TestARedirectIsNoDeliveryAndErrorsDoNotQuoteTheURL(t *testing.T) {
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			http.Redirect(w, r, "/elsewhere", http.StatusFound)
		}
	}))
	defer receiver.Close()
	sender, err := New(Config{URL: receiver.URL + "/?token=private", Env: env.System()})
	if err != nil {
		t.Fatal(err)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, ctx := range []context.Context{t.Context(), cancelled} {
		if err := sender.Send(ctx, "id", nil); err == nil || strings.Contains(err.Error(), "private") {
			t.Errorf("sending gives %v", err)
		}
	}
}
