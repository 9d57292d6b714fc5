package journal

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/rungdb/rung/internal/wait"
)

// The journal's ports, counted from a node's cluster port.
const (
	RoutePort  = 2
	ClientPort = 3
)

const (
	replicas = 3
	user     = "rung"
	// pingEvery finds a silent peer in three times that.
	pingEvery = 2 * time.Second
)

// Address is a node's host and cluster port.
type Address struct {
	Host string
	Port int
}

// At is the address of the port that lies offset above the cluster port.
func (a Address) At(offset int) string { return net.JoinHostPort(a.Host, strconv.Itoa(a.Port+offset)) }

// Cluster says how a node reaches the replicated journal.
type Cluster struct {
	// Seats are the journal nodes.
	Seats []Address
	// Seat is this node's place among them, from 1, or 0 if it only connects. JetStream knows a
	// server by its seat, so a new machine takes over from a lost one with no change of membership.
	Seat     int
	Listen   Address
	TLS      *tls.Config
	Password string
}

func (c *Cluster) configure(o *server.Options) {
	o.ServerName = fmt.Sprint("seat-", c.Seat)
	o.DontListen = false
	o.Host = c.Listen.Host
	o.Port = c.Listen.Port + ClientPort
	o.Username = user
	o.Password = c.Password
	o.TLSConfig = c.TLS.Clone()
	o.TLSVerify = true
	o.TLSTimeout = requestTimeout.Seconds()
	o.Cluster = server.ClusterOpts{
		Name: "rung", Host: c.Listen.Host, Port: c.Listen.Port + RoutePort, NoAdvertise: true,
		Username: user, Password: c.Password, TLSConfig: c.TLS.Clone(), TLSTimeout: requestTimeout.Seconds(),
		PingInterval: pingEvery, MaxPingsOut: 2, Compression: server.CompressionOpts{Mode: server.CompressionOff},
	}
	// The list includes this node: JetStream takes the cluster's size from it.
	for _, seat := range c.Seats {
		o.Routes = append(o.Routes,
			&url.URL{Scheme: "nats-route", User: url.UserPassword(user, c.Password), Host: seat.At(RoutePort)})
	}
}

func (c *Cluster) clientURLs() string {
	if c == nil || c.Seat > 0 {
		return ""
	}
	urls := make([]string, len(c.Seats))
	for i, seat := range c.Seats {
		urls[i] = "tls://" + seat.At(ClientPort)
	}
	return strings.Join(urls, ",")
}

func (c *Cluster) clientOption(o *nats.Options) error {
	o.User = user
	o.Password = c.Password
	if c.Seat == 0 {
		o.Secure = true
		o.TLSConfig = c.TLS.Clone()
		o.RetryOnFailedConnect = true
		o.PingInterval = pingEvery / 2
		o.MaxPingsOut = 2
		o.ReconnectWait = 250 * time.Millisecond
		o.ReconnectJitterTLS = 100 * time.Millisecond
		o.FlusherTimeout = requestTimeout
	}
	return nil
}

// Establish returns once the region's streams exist. Only a founder makes them: in a region that
// has been established before, making a stream would hide its loss.
func (s *Store) Establish(ctx context.Context, founder bool) error {
	for {
		_, err := s.logs[s.cfg.Shards].events.extent(ctx)
		if IsDamage(err) && founder {
			creating, cancel := context.WithTimeout(ctx, 10*time.Second+time.Duration(s.cfg.Shards)*time.Second/4)
			err = s.create(creating)
			cancel()
		}
		switch {
		case errors.Is(err, errShardCount):
			return err
		case err == nil && s.dir != nil && !s.Established():
			return s.dir.markCreated()
		case err == nil:
			return nil
		case !wait.Pause(ctx, 100*time.Millisecond):
			return ctx.Err()
		}
	}
}

// Reachable returns nil if this node is connected to the journal and has room to take part.
func (s *Store) Reachable() error {
	if s.server.logger.outOfSpace.Load() && s.Writable() == nil {
		s.server.revive()
	}
	switch srv := s.server.server.Load(); {
	case !s.server.conn.IsConnected():
		return errors.New("it is not connected to the journal")
	case srv != nil && !srv.JetStreamEnabled():
		return errors.New("its journal has stopped; see its log")
	case srv != nil && srv.NumRemotes() < len(s.cfg.Cluster.Seats)/2:
		return errors.New("its journal reaches no majority of the journal nodes")
	}
	return s.Writable()
}

// CaughtUp returns nil once this node's replicas are current, so that another node may be stopped.
func (s *Store) CaughtUp() error {
	if srv := s.server.server.Load(); srv != nil {
		if health := srv.Healthz(&server.HealthzOptions{}); health.Error != "" {
			return fmt.Errorf("its journal is catching up: %s", health.Error)
		}
	}
	return nil
}
