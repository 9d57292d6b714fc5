package transport

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
)

// A node's ports, counted from its cluster port.
const (
	GossipPort  = 0
	LinkPort    = 1
	JournalPort = 2
)

// Address is a node's host and cluster port.
type Address struct {
	Host string
	Port int
}

// At is the address of the port that lies offset above the cluster port.
func (a Address) At(offset int) string { return net.JoinHostPort(a.Host, strconv.Itoa(a.Port+offset)) }

// ParseAddress reads HOST:PORT.
func ParseAddress(text string) (Address, error) {
	host, portText, err := net.SplitHostPort(text)
	port, _ := strconv.Atoi(portText) // Text that is no number gives 0, which is refused below.
	if err != nil || port < 1 || port+JournalPort > 65535 {
		return Address{}, fmt.Errorf("%q is not HOST:PORT with a port from 1 to 65533", text)
	}
	return Address{Host: host, Port: port}, nil
}

// Location says where a node is among the journal nodes of its region.
type Location struct {
	// Listen is the address to bind, and Advertised the one at which others reach it. Both have an IP for their host.
	Listen, Advertised Address
	// Seats are the journal nodes, in the order of --join. A region of one node has none.
	Seats []Address
	// Seat is this node's place among them, from 1, or 0 if it is not one of them.
	Seat int
}

// Locate works a node's location out from --cluster-listen and --join.
func Locate(listen string, join []string) (Location, error) {
	bound, err := resolveListen(listen)
	if err != nil {
		return Location{}, fmt.Errorf("--cluster-listen: %w", err)
	}
	location := Location{Listen: bound, Advertised: bound}
	if len(join) == 0 {
		return location, nil
	}
	if len(join) != 3 && len(join) != 5 {
		return Location{}, fmt.Errorf(
			"--join must name 3 or 5 journal nodes, found %d; a region of one node needs no --join", len(join))
	}
	for i, text := range join {
		seat, err := ParseAddress(text)
		if err != nil || slices.Contains(location.Seats, seat) {
			repeated := fmt.Errorf("entry %d must be a new address", i+1)
			return Location{}, fmt.Errorf("--join: %w", errors.Join(err, repeated))
		}
		location.Seats = append(location.Seats, seat)
		if ip := ownIP(bound, seat); ip != nil {
			location.Seat = i + 1
			location.Advertised.Host = ip.String()
		}
	}
	if net.ParseIP(location.Advertised.Host).IsUnspecified() {
		location.Advertised.Host, err = hostTowards(location.Seats)
	}
	return location, err
}

func resolveListen(text string) (Address, error) {
	if _, err := ParseAddress(text); err != nil {
		return Address{}, err
	}
	bound, err := net.ResolveTCPAddr("tcp", text)
	if err != nil {
		return Address{}, err
	}
	if bound.IP == nil {
		bound.IP = net.IPv4zero
	}
	return Address{Host: bound.IP.String(), Port: bound.Port}, nil
}

// ownIP returns the IP by which an address leads to this node's listener, or nil if it leads elsewhere.
func ownIP(bound, address Address) net.IP {
	if address.Port != bound.Port {
		return nil
	}
	ips, _ := net.LookupIP(address.Host) // Another node's name may not resolve until it has started.
	for _, ip := range ips {
		if isReachedAt(net.ParseIP(bound.Host), ip) {
			return ip
		}
	}
	return nil
}

// isReachedAt reports whether a listener that is bound to one address is reached at another.
func isReachedAt(bound, ip net.IP) bool {
	if !bound.IsUnspecified() {
		return bound.Equal(ip)
	}
	own, _ := net.InterfaceAddrs()
	return slices.ContainsFunc(own, func(address net.Addr) bool {
		network, ok := address.(*net.IPNet)
		return ok && network.IP.Equal(ip)
	})
}

// hostTowards asks which of its addresses this machine would use to reach the journal nodes. No packet is sent.
func hostTowards(seats []Address) (string, error) {
	for _, seat := range seats {
		probe, err := net.Dial("udp", seat.At(GossipPort))
		if err != nil {
			continue
		}
		host, _, err := net.SplitHostPort(probe.LocalAddr().String())
		return host, errors.Join(err, probe.Close())
	}
	return "", errors.New("--cluster-listen: give this machine's address, as there is no route to any --join node")
}

// CheckPorts names a busy port before anything is started, as Proto.Actor would panic on it.
func CheckPorts(address Address) error {
	udp, err := net.ListenPacket("udp", address.At(GossipPort))
	if err == nil {
		err = udp.Close()
	}
	for offset := 0; offset <= JournalPort && err == nil; offset++ {
		var tcp net.Listener
		tcp, err = net.Listen("tcp", address.At(offset))
		if err == nil {
			err = tcp.Close()
		}
	}
	if err != nil {
		return fmt.Errorf("--cluster-listen needs ports %d to %d: %w", address.Port, address.Port+JournalPort,
			err)
	}
	return nil
}
