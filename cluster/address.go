package cluster

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/rungdb/rung/journal"
)

// A node's ports, counted from its cluster port. The journal has the two after these.
const (
	gossipPort = 0
	linkPort   = 1
)

func parseAddress(text string) (journal.Address, error) {
	host, portText, err := net.SplitHostPort(text)
	port, _ := strconv.Atoi(portText)
	if err != nil || port < 1 || port+journal.ClientPort > 65535 {
		return journal.Address{}, fmt.Errorf("%q is not HOST:PORT with a port from 1 to 65532", text)
	}
	return journal.Address{Host: host, Port: port}, nil
}

// resolveListen returns the address to bind, with an IP for its host.
func resolveListen(text string) (journal.Address, error) {
	_, err := parseAddress(text)
	var bound *net.TCPAddr
	if err == nil {
		bound, err = net.ResolveTCPAddr("tcp", text)
	}
	if err != nil {
		return journal.Address{}, fmt.Errorf("--cluster-listen: %w", err)
	}
	if bound.IP == nil {
		bound.IP = net.IPv4zero
	}
	return journal.Address{Host: bound.IP.String(), Port: bound.Port}, nil
}

// locate works out where this node listens, which seat that is if any, and how others reach it.
func locate(listen string, join []string) (c journal.Cluster, advertised journal.Address, err error) {
	if c.Listen, err = resolveListen(listen); err != nil {
		return c, advertised, err
	}
	if len(join) != 3 && len(join) != 5 {
		return c, advertised, fmt.Errorf("--join must name 3 or 5 journal nodes, found %d; a region of one node needs no --join", len(join))
	}
	advertised = c.Listen
	for i, text := range join {
		seat, err := parseAddress(text)
		if err != nil || slices.Contains(c.Seats, seat) {
			return c, advertised, fmt.Errorf("--join: %w", errors.Join(err, fmt.Errorf("entry %d must be a new address", i+1)))
		}
		c.Seats = append(c.Seats, seat)
		// Another node's name may not resolve until it has started.
		ips, _ := net.LookupIP(seat.Host)
		if at := slices.IndexFunc(ips, func(ip net.IP) bool { return serves(net.ParseIP(c.Listen.Host), ip) }); at >= 0 && seat.Port == c.Listen.Port {
			c.Seat, advertised.Host = i+1, ips[at].String()
		}
	}
	for _, seat := range c.Seats {
		if !net.ParseIP(advertised.Host).IsUnspecified() {
			return c, advertised, nil
		}
		// No packet is sent: this asks which of its addresses the machine would use.
		if probe, err := net.Dial("udp", seat.At(gossipPort)); err == nil {
			advertised.Host, _, _ = net.SplitHostPort(probe.LocalAddr().String())
			_ = probe.Close()
		}
	}
	if net.ParseIP(advertised.Host).IsUnspecified() {
		err = errors.New("--cluster-listen: give this machine's address, as there is no route to any --join node")
	}
	return c, advertised, err
}

// serves reports whether a listener bound to one address is reached at another.
func serves(bound, ip net.IP) bool {
	if !bound.IsUnspecified() {
		return bound.Equal(ip)
	}
	own, _ := net.InterfaceAddrs()
	return slices.ContainsFunc(own, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(ip)
	})
}

// checkPorts names a busy port before anything is started; Proto.Actor would panic on it.
func checkPorts(a journal.Address) error {
	udp, err := net.ListenPacket("udp", a.At(gossipPort))
	if err == nil {
		err = udp.Close()
	}
	for offset := 0; offset <= journal.ClientPort && err == nil; offset++ {
		var tcp net.Listener
		if tcp, err = net.Listen("tcp", a.At(offset)); err == nil {
			err = tcp.Close()
		}
	}
	if err != nil {
		return fmt.Errorf("--cluster-listen needs ports %d to %d: %w", a.Port, a.Port+journal.ClientPort, err)
	}
	return nil
}
