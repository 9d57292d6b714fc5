package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

func TestReadsWithoutAKeyLeaveAUsersAllowanceAlone(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "1", "--keys-file", writeFile(t, "keys", "admin k ops"), "--user-read-rate", "1")
	n.call("PUT", "/v1/boards/open", `{"public":true}`, adminKey).expect(t, 201, "")
	n.call("PUT", "/v1/boards/closed", `{}`, adminKey).expect(t, 201, "")
	for range 5 {
		n.call("GET", "/v1/boards/open/top", "", "Rung-User: u7").expect(t, 200, "")
	}
	n.call("GET", "/v1/boards/closed/top", "", "Rung-User: u7", adminKey).expect(t, 200, "")
}

func TestSIGHUPLeavesANodeWithoutFilesRunning(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--shards", "1")
	n.Signal(syscall.SIGHUP)
	n.call("POST", "/v1/boards/b/scores", oneScore).expect(t, 200, "applied")
	must(t, n.Stop())
}

func TestTheKeysFileIsReadAgain(t *testing.T) {
	t.Parallel()
	file := writeFile(t, "keys", "admin k ops\nread old partner\n")
	rewrite := func(text string) { must(t, os.WriteFile(file, []byte(text), 0o600)) }
	n := startNode(t, "--shards", "1", "--keys-file", file, "--key-rate", "1", "--key-rates", "ops=0;partner=0")
	with := func(key string) answer { return n.call("GET", "/v1/boards", "", "Authorization: Bearer "+key) }
	faults := func(want string) {
		t.Helper()
		n.call("GET", "/metrics", "", adminKey).expect(t, 200, "\nrung_reload_faults "+want+"\n")
	}
	n.call("POST", "/v1/boards/b/scores", oneScore, adminKey).expect(t, 200, "")
	kept := n.request("GET", "/v1/boards/b/watch", "", adminKey)
	defer kept.Body.Close()
	revoked := n.request("GET", "/v1/boards/b/watch", "", "Authorization: Bearer old")
	defer revoked.Body.Close()

	// No signal is needed, and a name in --key-rates does not keep its key from being revoked.
	rewrite("admin k ops\nread new \"web site\"\n")
	n.awaitLog("msg=reloaded", 1)
	with("old").expect(t, 401, "not known")
	with("new").expect(t, 200, "")
	eventually(t, "the new key has a rate", func() bool {
		return strings.Contains(with("new").body, `key \"web site\" is over its limit of 1 `)
	})
	if _, err := io.ReadAll(revoked.Body); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("the watch with the revoked key ended with %v, want it cut off", err)
	}
	n.call("POST", "/v1/boards/b/scores", `{"member":"later","add":1}`, adminKey).expect(t, 200, "")
	var seen string
	part := make([]byte, 1024)
	for !strings.Contains(seen, "later") {
		size, err := kept.Body.Read(part)
		must(t, err)
		seen += string(part[:size])
	}

	rewrite("admin k ops\nread s3cret partner ts\n")
	n.awaitLog("line 2: ", 1)
	with("s3cret").expect(t, 401, "not known")
	if status := with("new").status; status != 200 && status != 429 || strings.Contains(n.Log(), "s3cret") {
		t.Errorf("after a faulty file the last good key gets %d, and the log reads:\n%s", status, n.Log())
	}
	faults("1")

	// A file that has not changed is read again only on the signal.
	n.Signal(syscall.SIGHUP)
	n.awaitLog("line 2: ", 2)

	must(t, os.Remove(file))
	n.awaitLog("no such file", 1)
	faults("1")
	rewrite("admin k ops\n")
	n.awaitLog("msg=reloaded", 2)
	with("new").expect(t, 401, "not known")
	faults("0")
}

// newCertificate returns a self-signed certificate for 127.0.0.1 and its key, as PEM.
func newCertificate(t *testing.T, serial int64) (cert, key []byte) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(serial),
		IPAddresses:  []net.IP{net.IPv4(127, 0, 0, 1)},
		NotAfter:     time.Now().Add(time.Hour),
	}
	cert, err = x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err = x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
}

func TestTheCertificateIsReadAgain(t *testing.T) {
	t.Parallel()
	oldCert, oldKey := newCertificate(t, 1)
	newCert, newKey := newCertificate(t, 2)
	certFile := writeFile(t, "cert", string(oldCert))
	keyFile := writeFile(t, "key", string(oldKey))
	n := newNode(t, "--shards", "1", "--tls-cert", certFile, "--tls-key", keyFile)
	n.launch()
	serves := func(cert []byte) {
		t.Helper()
		trusted := x509.NewCertPool()
		trusted.AppendCertsFromPEM(cert)
		conn, err := tls.Dial("tcp", n.listen, &tls.Config{RootCAs: trusted})
		must(t, err)
		must(t, conn.Close())
	}
	serves(oldCert)

	must(t, os.WriteFile(certFile, newCert, 0o600))
	n.Signal(syscall.SIGHUP)
	n.awaitLog("private key does not match", 1)
	serves(oldCert)

	must(t, os.WriteFile(keyFile, newKey, 0o600))
	n.awaitLog("msg=reloaded", 1)
	serves(newCert)
}

func TestRotatingAKeyAndATokenSecretFailsNoRequest(t *testing.T) {
	t.Parallel()
	secret := func(number int) string { return fmt.Sprintf("%040d", number) }
	keysFile := writeFile(t, "keys", "admin k ops\nread key-0 site\n")
	secretsFile := writeFile(t, "secrets", secret(0))
	n := startNode(t, "--shards", "1", "--keys-file", keysFile, "--token-secret-file", secretsFile,
		"--user-read-rate", "0")
	n.call("POST", "/v1/boards/b/scores", oneScore, adminKey).expect(t, 200, "")
	statuses := func(number int) (ofKey, ofToken int) {
		claims := jwt.MapClaims{"sub": "ana", "exp": time.Now().Add(time.Hour).Unix(), "boards": []string{"b"}}
		token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(secret(number)))
		must(t, err)
		return n.call("GET", "/v1/boards/b/top", "", fmt.Sprint("Authorization: Bearer key-", number)).status,
			n.call("GET", "/v1/boards/b/top", "", "Authorization: Bearer "+token).status
	}
	// readUntilReloaded reads without a pause, with the credentials that must stay good.
	readUntilReloaded := func(number, reloads int) {
		for deadline := time.Now().Add(waitLimit); strings.Count(n.Log(), "msg=reloaded") < reloads; {
			if ofKey, ofToken := statuses(number); ofKey != 200 || ofToken != 200 || time.Now().After(deadline) {
				t.Fatalf("before reload %d, the key gets %d and the token %d", reloads, ofKey, ofToken)
			}
		}
	}
	must(t, os.WriteFile(keysFile, []byte("admin k ops\nread key-0 site\nread key-1 site\n"), 0o600))
	must(t, os.WriteFile(secretsFile, []byte(secret(0)+"\n"+secret(1)), 0o600))
	readUntilReloaded(0, 2)
	must(t, os.WriteFile(keysFile, []byte("admin k ops\nread key-1 site\n"), 0o600))
	must(t, os.WriteFile(secretsFile, []byte(secret(1)), 0o600))
	readUntilReloaded(1, 4)
	if ofKey, ofToken := statuses(0); ofKey != 401 || ofToken != 401 {
		t.Errorf("the old key gets %d, and a token of the old secret %d", ofKey, ofToken)
	}
}
