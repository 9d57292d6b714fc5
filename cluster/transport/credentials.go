package transport

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"math/big"
	"strings"
	"time"
)

const (
	minSecretBytes  = 16
	keyBytes        = 32
	certificateName = "rung"
)

// Credentials are all derived from the one secret that nodes and regions share.
type Credentials struct {
	GossipKey []byte
	// TLS serves both ends of a connection. Every node has the same key, and trusts nothing but its certificate.
	TLS *tls.Config
}

// DeriveCredentials takes the content of --secret-file.
func DeriveCredentials(secret []byte) (Credentials, error) {
	secret = bytes.TrimSpace(secret)
	if len(secret) < minSecretBytes {
		return Credentials{}, fmt.Errorf(
			"--secret-file holds %d bytes, and needs at least %d; make one with openssl rand -hex 32",
			len(secret), minSecretBytes)
	}
	// The second of these keys is not used. The others must stay as they are, or regions could not upgrade one by one.
	keys, err := hkdf.Key(sha256.New, secret, nil, "rung cluster 1", 3*keyBytes)
	if err != nil {
		return Credentials{}, err
	}
	mutualTLS, err := selfSigned(ed25519.NewKeyFromSeed(keys[2*keyBytes:]))
	return Credentials{
		GossipKey: keys[:keyBytes],
		TLS:       mutualTLS,
	}, err
}

func selfSigned(key ed25519.PrivateKey) (*tls.Config, error) {
	template := &x509.Certificate{
		SerialNumber:          big.NewInt(1),
		Subject:               pkix.Name{CommonName: certificateName},
		DNSNames:              []string{certificateName},
		NotBefore:             time.Unix(0, 0),
		NotAfter:              time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC),
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	encoded, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(encoded)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{encoded}, PrivateKey: key}},
		MinVersion:   tls.VersionTLS13,
		ServerName:   certificateName,
		RootCAs:      trusted,
		ClientCAs:    trusted,
		ClientAuth:   tls.RequireAndVerifyClientCert,
	}, nil
}

// IsWrongSecret reports that a call failed because the other end has another secret. gRPC keeps only
// the text of a failed handshake. The answer picks the wording of a message, and decides nothing else.
func IsWrongSecret(err error) bool { return err != nil && strings.Contains(err.Error(), "x509:") }
