package webhook

import (
	"strings"
	"testing"
)

const hexSecret = "9f2c41d7e08b5a63c1f4927d30ab68e5d2417c9f0e3b8a56741dc2f9038e6ba5" // as openssl rand -hex 32 makes one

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
