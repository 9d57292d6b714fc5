package child

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// JournalNodes is how many of a Cluster's hosts keep the journal: the first ones.
const JournalNodes = 3

// Cluster is a region of real processes. With one host, it is a region of one node that can have peers.
type Cluster struct {
	// Program is the path of rungd.
	Program string
	// Dir holds the secret and the nodes' data directories.
	Dir   string
	Hosts []Host
	// Args are given to every node that is started from now on.
	Args []string
	// Seats is how many of the hosts are journal nodes, if not JournalNodes. Wrapper is a command that runs each node.
	Seats   int
	Wrapper []string
	// Nodes has an entry for each host, which is nil until a node has been started there.
	Nodes []*Node
}

// NewCluster writes a secret into dir, and starts nothing.
func NewCluster(program, dir string, hosts []Host, args ...string) (*Cluster, error) {
	c := &Cluster{Program: program, Dir: dir, Hosts: hosts, Args: args, Nodes: make([]*Node, len(hosts))}
	return c, c.writeSecret(rand.Text())
}

func (c *Cluster) secretFile() string { return filepath.Join(c.Dir, "secret") }

func (c *Cluster) writeSecret(secret string) error {
	return os.WriteFile(c.secretFile(), []byte(secret), 0o600)
}

// NodeName returns the name of the node on a host: n1, n2 and so on.
func (c *Cluster) NodeName(host int) string { return fmt.Sprint("n", host+1) }

// DataDir returns the data directory of the node on a host.
func (c *Cluster) DataDir(host int) string { return filepath.Join(c.Dir, c.NodeName(host)) }

// URL returns the address at which the node on a host serves HTTP.
func (c *Cluster) URL(host int) string { return "http://" + c.Hosts[host].address(httpOffset) }

// URLs returns the URL of every host.
func (c *Cluster) URLs() []string {
	urls := make([]string, len(c.Hosts))
	for host := range urls {
		urls[host] = c.URL(host)
	}
	return urls
}

// Command returns the command that runs the node on a host.
func (c *Cluster) Command(host int) []string {
	h := c.Hosts[host]
	command := []string{
		c.Program,
		"--name", c.NodeName(host),
		"--data", c.DataDir(host),
		"--listen", h.address(httpOffset),
		"--cluster-listen", h.address(clusterOffset),
		"--secret-file", c.secretFile(),
	}
	if len(c.Hosts) > 1 {
		var journalNodes []string
		for _, other := range c.Hosts[:min(len(c.Hosts), cmp.Or(c.Seats, JournalNodes))] {
			journalNodes = append(journalNodes, other.address(clusterOffset))
		}
		command = append(command, "--join", strings.Join(journalNodes, ","))
	}
	return slices.Concat(h.Wrapper, c.Wrapper, command, c.Args)
}

// StartFirst starts the nodes on the first n hosts, and returns when all are ready.
func (c *Cluster) StartFirst(ctx context.Context, n int) error {
	hosts := make([]int, n)
	for i := range hosts {
		hosts[i] = i
	}
	return c.Start(ctx, hosts...)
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
			return fmt.Errorf("%s: %w", c.NodeName(i), err)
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
