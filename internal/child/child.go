// Package child runs real servers for tests and benchmarks, and measures them.
package child

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// maxLogBytes of a process's output are kept.
const maxLogBytes = 1 << 20

// Process is a running program.
type Process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	err    error

	mu  sync.Mutex
	log []byte
}

// Start runs a command. On Linux it cannot outlive this process.
func Start(argv ...string) (*Process, error) {
	p := &Process{cmd: exec.Command(argv[0], argv[1:]...), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = p, p, dieWithParent()
	// The caller's RUNG_ variables are meant for the caller: RUNG_DATA must not aim a test at real data.
	p.cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "RUNG_") })
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		p.err = p.cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

// Write takes the process's output.
func (p *Process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.log = append(p.log, data...)
	p.log = p.log[max(0, len(p.log)-maxLogBytes):]
	return len(data), nil
}

// Log is the latest output.
func (p *Process) Log() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return string(p.log)
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal does nothing to a process that has ended.
func (p *Process) Signal(sig os.Signal) { _ = p.cmd.Process.Signal(sig) }

// Kill is kill -9, and returns when the process is gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Stop sends SIGTERM, and returns how the process ended.
func (p *Process) Stop() error {
	p.Signal(syscall.SIGTERM)
	return p.Wait(time.Minute)
}

// Wait returns how the process ended, and kills it if that takes too long.
func (p *Process) Wait(limit time.Duration) error {
	select {
	case <-p.exited:
		return p.err
	case <-time.After(limit):
		p.Kill()
		return fmt.Errorf("%s did not exit within %v", p.cmd.Path, limit)
	}
}

// Await polls until ready holds. It fails if the process or ctx ends first.
func (p *Process) Await(ctx context.Context, ready func() bool) error {
	for !ready() {
		select {
		case <-p.exited:
			return fmt.Errorf("%s ended (%v):\n%s", p.cmd.Path, p.cmd.ProcessState, p.Log())
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w\n%s", p.cmd.Path, ctx.Err(), p.Log())
		case <-time.After(25 * time.Millisecond):
		}
	}
	return nil
}

// Usage returns the CPU time used so far and the resident bytes. It needs /proc.
func (p *Process) Usage() (cpu time.Duration, resident int, _ error) {
	proc, err := procfs.NewProc(p.PID())
	if err != nil {
		return 0, 0, err
	}
	stat, err := proc.Stat()
	return time.Duration(stat.CPUTime() * float64(time.Second)), stat.ResidentMemory(), err
}

// PeakResident returns the most resident bytes so far. It needs /proc.
func (p *Process) PeakResident() (int, error) {
	proc, err := procfs.NewProc(p.PID())
	if err != nil {
		return 0, err
	}
	status, err := proc.NewStatus()
	return int(status.VmHWM), err
}

// HasChildren reports a fork at work, such as Redis rewriting its log.
func (p *Process) HasChildren() bool {
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", p.PID()))
	return len(children) > 0
}

// Node is a running rungd.
type Node struct {
	*Process
	URL string
}

var listening = regexp.MustCompile(`msg=listening url=(\S+)`)

// StartNode runs a command that is or becomes rungd, and returns once it listens.
func StartNode(ctx context.Context, argv ...string) (*Node, error) {
	p, err := Start(argv...)
	if err != nil {
		return nil, err
	}
	if err := p.Await(ctx, func() bool { return listening.MatchString(p.Log()) }); err != nil {
		p.Kill()
		return nil, err
	}
	return &Node{p, listening.FindStringSubmatch(p.Log())[1]}, nil
}

// AwaitReady returns once /readyz answers 200.
func (n *Node) AwaitReady(ctx context.Context) error {
	probe := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	var said []byte
	err := n.Await(ctx, func() bool {
		res, err := probe.Get(n.URL + "/readyz")
		if err != nil {
			return false
		}
		defer res.Body.Close()
		said, _ = io.ReadAll(res.Body)
		return res.StatusCode == http.StatusOK
	})
	if err != nil {
		return fmt.Errorf("%s%w", said, err)
	}
	return nil
}

// FreePort returns a loopback port that nothing listens on now.
func FreePort() (int, error) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	return int(netip.MustParseAddrPort(l.Addr().String()).Port()), l.Close()
}
