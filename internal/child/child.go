// Package child runs real servers as child processes for tests and benchmarks, and measures them.
//
// A Process is any program, a Node is a rungd, a Cluster is the nodes of one region, and a MultiRegion is several
// regions with links that can be delayed and cut. On Linux no child outlives the process that started it.
package child

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// maxLogBytes is how much of a process's latest output is kept.
const maxLogBytes = 1 << 20

// Process is a running program.
type Process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	// err says how the process ended. It may be read once exited is closed.
	err error

	mu  sync.Mutex
	log []byte
}

// Start runs a command. On Linux it cannot outlive this process.
func Start(argv ...string) (*Process, error) {
	p := &Process{cmd: exec.Command(argv[0], argv[1:]...), exited: make(chan struct{})}
	p.cmd.Stdout = p
	p.cmd.Stderr = p
	p.cmd.SysProcAttr = dieWithParent()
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

// Write adds to the log. It receives the process's standard output and standard error.
func (p *Process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.log = append(p.log, data...)
	p.log = p.log[max(0, len(p.log)-maxLogBytes):]
	return len(data), nil
}

// Log returns the process's latest output.
func (p *Process) Log() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return string(p.log)
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(sig os.Signal) { _ = p.cmd.Process.Signal(sig) }

// Kill sends SIGKILL, and returns when the process is gone.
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

// HasChildren reports whether the process has forked, as Redis does to rewrite its log.
func (p *Process) HasChildren() bool {
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", p.PID()))
	return len(children) > 0
}
