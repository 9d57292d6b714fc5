package child

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
)

// JournalNodes is how many of a Cluster's hosts keep the journal: the first ones.
const JournalNodes = 3

// Host is a place for a node. It serves HTTP on Port, and the cluster on the four after that.
type Host struct {
	IP   string
	Port int
	// Wrapper, if set, is a command that runs a program there.
	Wrapper []string
}

func (h Host) at(offset int) string { return net.JoinHostPort(h.IP, strconv.Itoa(h.Port+offset)) }

const loopbackPlaces = 4000

// Places are dealt in turn, as one that has been dealt looks free until its node starts, and while that is down.
var (
	firstPlace  = mathrand.IntN(loopbackPlaces)
	placesDealt atomic.Int32
)

// LoopbackHosts finds free ports, below those that the system hands out.
func LoopbackHosts(n int) (hosts []Host, _ error) {
	for try := 0; len(hosts) < n; try++ {
		h := Host{IP: "127.0.0.1", Port: 10_000 + 5*((firstPlace+int(placesDealt.Add(1)))%loopbackPlaces)}
		var err error
		for offset := 0; offset < 5 && err == nil; offset++ {
			var l net.Listener
			if l, err = net.Listen("tcp", h.at(offset)); err == nil {
				err = l.Close()
			}
		}
		if err == nil {
			hosts = append(hosts, h)
		} else if try > 1000 {
			return nil, errors.Join(errors.New("no free ports"), err)
		}
	}
	return hosts, nil
}

// Cluster is a region of real processes. With one host, it is a region of one node that can have peers.
type Cluster struct {
	Program, Dir string
	Hosts        []Host
	Args         []string
	// Nodes are by host; nil until one has been launched there.
	Nodes []*Node
}

// NewCluster writes a secret into dir, and starts nothing.
func NewCluster(program, dir string, hosts []Host, args ...string) (*Cluster, error) {
	c := &Cluster{program, dir, hosts, args, make([]*Node, len(hosts))}
	return c, os.WriteFile(filepath.Join(dir, "secret"), []byte(rand.Text()), 0o600)
}

// Name is that of the node on a host.
func (c *Cluster) Name(i int) string { return fmt.Sprint("n", i+1) }

// DataDir is that of the node on a host.
func (c *Cluster) DataDir(i int) string { return filepath.Join(c.Dir, c.Name(i)) }

// URL is that of the node on a host.
func (c *Cluster) URL(i int) string { return "http://" + c.Hosts[i].at(0) }

// Command runs the node on a host.
func (c *Cluster) Command(i int) []string {
	var join []string
	for _, h := range c.Hosts[:min(len(c.Hosts), JournalNodes)] {
		join = append(join, h.at(1))
	}
	if join = []string{"--join", strings.Join(join, ",")}; len(c.Hosts) == 1 {
		join = nil
	}
	return slices.Concat(c.Hosts[i].Wrapper, []string{
		c.Program, "--name", c.Name(i), "--data", c.DataDir(i), "--listen", c.Hosts[i].at(0), "--cluster-listen", c.Hosts[i].at(1),
		"--secret-file", filepath.Join(c.Dir, "secret"),
	}, join, c.Args)
}

// Start launches the nodes on some hosts, and returns when all are ready.
func (c *Cluster) Start(ctx context.Context, hosts ...int) error {
	for _, i := range hosts {
		node, err := StartNode(ctx, c.Command(i)...)
		if err != nil {
			return err
		}
		c.Nodes[i] = node
	}
	for _, i := range hosts {
		if err := c.Nodes[i].AwaitReady(ctx); err != nil {
			return fmt.Errorf("%s: %w", c.Name(i), err)
		}
	}
	return nil
}

// Kill ends all nodes at once.
func (c *Cluster) Kill() {
	launched := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return n == nil })
	for _, n := range launched {
		n.Signal(os.Kill)
	}
	for _, n := range launched {
		n.Kill()
	}
}
