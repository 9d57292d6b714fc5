package child

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"strconv"
	"sync/atomic"
)

// A host's ports, as offsets from Host.Port.
const (
	httpOffset    = 0
	clusterOffset = 1
	// callsOffset is the port of calls between nodes, the only one that other regions use.
	callsOffset  = 2
	portsPerHost = 5
)

// Host is a place for a node. It serves HTTP on Port, and the cluster on the four ports after that.
type Host struct {
	IP   string
	Port int
	// Wrapper, if set, is a command that runs a program on the host.
	Wrapper []string
}

func (h Host) address(offset int) string { return net.JoinHostPort(h.IP, strconv.Itoa(h.Port+offset)) }

// checkFree returns an error if any of the host's ports is in use.
func (h Host) checkFree() error {
	for offset := range portsPerHost {
		listener, err := net.Listen("tcp", h.address(offset))
		if err != nil {
			return err
		}
		if err := listener.Close(); err != nil {
			return err
		}
	}
	return nil
}

// Loopback hosts use ranges of ports below those that the system hands out.
const (
	firstLoopbackPort = 10_000
	portRanges        = 4000
)

// Ranges are handed out in turn, because one that is taken looks free until its node starts, and while the node is
// down. The first is random, so that test processes that run together seldom meet.
var (
	firstRange  = rand.IntN(portRanges)
	rangesTaken atomic.Int32
)

// LoopbackHosts returns n hosts on 127.0.0.1 whose ports are free.
func LoopbackHosts(n int) ([]Host, error) {
	const maxAttempts = 1000
	var hosts []Host
	for attempt := 0; len(hosts) < n; attempt++ {
		portRange := (firstRange + int(rangesTaken.Add(1))) % portRanges
		host := Host{IP: "127.0.0.1", Port: firstLoopbackPort + portsPerHost*portRange}
		err := host.checkFree()
		if err == nil {
			hosts = append(hosts, host)
		} else if attempt > maxAttempts {
			return nil, fmt.Errorf("no free ports: %w", err)
		}
	}
	return hosts, nil
}

// FreePort returns a loopback port that nothing listens on now.
func FreePort() (int, error) {
	listener, err := listenOnLoopback()
	if err != nil {
		return 0, err
	}
	return portOf(listener), listener.Close()
}

func listenOnLoopback() (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") }

func portOf(listener net.Listener) int {
	return int(netip.MustParseAddrPort(listener.Addr().String()).Port())
}
