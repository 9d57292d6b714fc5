package cluster

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"fmt"
	"math/big"
	"time"
)

const minSecretBytes = 16

// credentials are all derived from the one secret.
type credentials struct {
	gossipKey []byte
	password  string
	// tls serves both ends. Every node has the same key, and trusts nothing but its certificate.
	tls *tls.Config
}

func deriveCredentials(secret []byte) (c credentials, err error) {
	if secret = bytes.TrimSpace(secret); len(secret) < minSecretBytes {
		return c, fmt.Errorf("--secret-file holds %d bytes, and needs at least %d; make one with openssl rand -hex 32", len(secret), minSecretBytes)
	}
	keys, err := hkdf.Key(sha256.New, secret, nil, "rung cluster 1", 3*32)
	if err != nil {
		return c, err
	}
	const name = "rung"
	key := ed25519.NewKeyFromSeed(keys[64:])
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: name}, DNSNames: []string{name},
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	der, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	if err != nil {
		return c, err
	}
	cert, err := x509.ParseCertificate(der)
	if err != nil {
		return c, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(cert)
	return credentials{keys[:32], hex.EncodeToString(keys[32:64]), &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}, MinVersion: tls.VersionTLS13,
		ServerName: name, RootCAs: trusted, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert,
	}}, nil
}
