package history

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
)

// The options of a database's URL.
const (
	tlsOption    = "tls"
	caFileOption = "ca-file"
)

// mySQLOptions are passed to the driver, which would send any that it does not know to the server as a
// SET statement. So a mistyped tls would connect in plain text.
var mySQLOptions = []string{
	"timeout", "readTimeout", "writeTimeout", "maxAllowedPacket", "rejectReadOnly", "allowCleartextPasswords",
}

// parseOptions returns the TLS settings of a URL, or nil for plain text, and those of its other options
// that are allowed. An unknown option is not quoted, since it may be a piece of an unescaped password.
func parseOptions(u *url.URL, allowed []string) (*tls.Config, url.Values, error) {
	options, err := url.ParseQuery(u.RawQuery)
	if err != nil || u.Fragment != "" {
		return nil, nil, errors.New("want options as ?NAME=VALUE&NAME=VALUE, with special characters percent-encoded")
	}
	allowed = append([]string{tlsOption, caFileOption}, allowed...)
	for name, values := range options {
		if !slices.Contains(allowed, name) {
			return nil, nil, fmt.Errorf("an option is unknown; %s:// takes %s", u.Scheme, strings.Join(allowed, ", "))
		}
		if len(values) != 1 || values[0] == "" {
			return nil, nil, fmt.Errorf("the option %s must have one value", name)
		}
	}
	secure, err := tlsConfig(u.Hostname(), options.Get(tlsOption), options.Get(caFileOption))
	options.Del(tlsOption)
	options.Del(caFileOption)
	return secure, options, err
}

func tlsConfig(host, mode, caFile string) (*tls.Config, error) {
	switch {
	case mode != "" && mode != "true" && mode != "false":
		return nil, errors.New("the option tls is true or false; for a private certificate, give ca-file=FILE")
	case mode == "false" && caFile != "":
		return nil, errors.New("the option ca-file does not go with tls=false")
	case mode != "true" && caFile == "":
		return nil, nil
	}
	secure := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: host}
	if caFile == "" {
		return secure, nil
	}
	pem, err := os.ReadFile(caFile)
	if err != nil {
		return nil, fmt.Errorf("ca-file: %w", err)
	}
	secure.RootCAs = x509.NewCertPool()
	if !secure.RootCAs.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("ca-file: %s has no PEM certificate", caFile)
	}
	return secure, nil
}
