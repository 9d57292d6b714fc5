// Package client is the Go client of Rung.
//
// Every event is sent with an id or a source, so a request whose answer was lost is simply sent
// again and counts once. A Client is safe for concurrent use and needs no closing.
package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// MaxRetryFor keeps retries within the ten minutes for which a node always remembers an id.
const MaxRetryFor = 5 * time.Minute

const defaultRetryFor = 30 * time.Second

// Config says how to reach a node. Only URL is required.
type Config struct {
	// URL is a node's, or several of one region separated by commas: when a node fails, the client
	// moves on to the next.
	URL string
	// Key is an API key, for a node that requires one.
	Key string
	// RetryFor is how long a request is tried again while the node is unreachable or busy, or the outcome is unknown.
	// The default is 30 s; a negative value turns retries off.
	RetryFor time.Duration
	// TLS is for a private certificate authority. It is ignored if HTTP is given.
	TLS *tls.Config
	// Gzip compresses large requests, and asks for compressed answers. That pays only on a slow link.
	Gzip bool
	// HTTP replaces the default HTTP client.
	HTTP *http.Client
}

// Client talks to the nodes of one region. It has a method for each route of the HTTP API.
type Client struct {
	transport *transport
	batcher   batcher

	// The id of an event that was given none is idPrefix, which is random, followed by a number.
	idPrefix string
	lastID   atomic.Uint64
}

// New checks the configuration. It does not contact the node.
func New(cfg Config) (*Client, error) {
	urls, err := parseURLs(cfg.URL)
	if err != nil {
		return nil, err
	}
	if cfg.RetryFor > MaxRetryFor {
		return nil, fmt.Errorf("RetryFor is %v, and may be at most %v", cfg.RetryFor, MaxRetryFor)
	}
	if cfg.HTTP == nil {
		cfg.HTTP = &http.Client{Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			MaxIdleConnsPerHost: 64,
			IdleConnTimeout:     time.Minute,
			TLSClientConfig:     cfg.TLS,
			DisableCompression:  !cfg.Gzip,
		}}
	}
	c := &Client{
		transport: &transport{
			http:     cfg.HTTP,
			urls:     urls,
			key:      cfg.Key,
			gzip:     cfg.Gzip,
			retryFor: cmp.Or(cfg.RetryFor, defaultRetryFor),
		},
		idPrefix: rand.Text()[:20],
	}
	c.batcher.write = c.Write
	return c, nil
}

// parseURLs splits a list of base URLs, and removes their trailing slashes.
func parseURLs(list string) ([]string, error) {
	var urls []string
	for text := range strings.SplitSeq(list, ",") {
		text = strings.TrimRight(strings.TrimSpace(text), "/")
		u, err := url.Parse(text)
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return nil, fmt.Errorf("%q is not a URL like http://127.0.0.1:7700", text)
		}
		urls = append(urls, text)
	}
	return urls, nil
}

// Ping asks each node once, until one is up.
func (c *Client) Ping(ctx context.Context) error {
	var err error
	for range c.transport.urls {
		err = c.transport.sendOnce(ctx, request{method: http.MethodGet, path: "/healthz"})
		if err == nil {
			break
		}
	}
	return err
}

// ensureID gives an event an id, unless it has an id or a source.
func (c *Client) ensureID(e *Event) {
	if e.ID == "" && e.Source == "" {
		e.ID = c.newID()
	}
}

func (c *Client) newID() string { return c.idPrefix + strconv.FormatUint(c.lastID.Add(1), 36) }
