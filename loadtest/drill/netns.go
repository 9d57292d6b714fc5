package drill

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/rungdb/rung/internal/child"
)

// insideVariable marks the copy of this program that runs in a network namespace of its own. All
// addresses and rules made there are invisible to the machine, and go when the program ends.
const insideVariable = "RUNG_LOAD_IN_NAMESPACE"

const httpPort = 7700

func shell(ctx context.Context, wrapper []string, script string) error {
	argv := append(slices.Clone(wrapper), "sh", "-ec", `PATH=$PATH:/usr/sbin:/sbin; `+script)
	if out, err := exec.CommandContext(ctx, argv[0], argv[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, bytes.TrimSpace(out))
	}
	return nil
}

// enterNamespace runs this program again in a new namespace. It returns only with the reason why
// that cannot be done, or nil if it has been.
func enterNamespace(ctx context.Context) error {
	if os.Getenv(insideVariable) == strconv.Itoa(os.Getpid()) {
		return nil
	}
	unshare := []string{"unshare", "--map-root-user", "--net"}
	if err := shell(
		ctx,
		unshare,
		"ip link add name hub type bridge; ip link add name v0 type veth peer name v1; "+
			"nft add table ip t; command -v nsenter",
	); err != nil {
		return fmt.Errorf("it needs Linux, the right to make network namespaces, and unshare, nsenter, ip and nft: %w",
			err)
	}
	program, err := exec.LookPath(unshare[0])
	self, selfErr := os.Executable()
	if err := errors.Join(err, selfErr); err != nil {
		return err
	}
	return syscall.Exec(program, slices.Concat(unshare, []string{self}, os.Args[1:]),
		append(os.Environ(), fmt.Sprint(insideVariable, "=", os.Getpid())))
}

// namespaceHosts gives each host a namespace on a bridge. A sleeping process holds each open.
func namespaceHosts(ctx context.Context, n int) (hosts []child.Host, stop func(), err error) {
	var holders []*child.Process
	stop = func() {
		for _, holder := range holders {
			holder.Kill()
		}
	}
	err = shell(ctx, nil,
		"ip link set lo up; ip link add name hub type bridge; ip addr add 10.77.0.254/24 dev hub; ip link set hub up")
	for i := 1; i <= n && err == nil; i++ {
		var holder *child.Process
		if holder, err = child.Start("unshare", "--net", "sh", "-c", "echo inside; exec sleep 7200"); err != nil {
			break
		}
		holders = append(holders, holder)
		h := child.Host{
			IP:      fmt.Sprint("10.77.0.", i),
			Port:    httpPort,
			Wrapper: []string{"nsenter", "--net", "--target", strconv.Itoa(holder.PID())},
		}
		hosts = append(hosts, h)
		if err = holder.Await(ctx, func() bool { return strings.Contains(holder.Log(), "inside") }); err == nil {
			err = errors.Join(
				shell(
					ctx,
					nil,
					fmt.Sprintf(
						"ip link add name v%d type veth peer name eth0 netns %d; ip link set v%[1]d master hub up", i,
						holder.PID()),
				),
				shell(ctx, h.Wrapper, "ip link set lo up; ip addr add "+h.IP+"/24 dev eth0; ip link set eth0 up"),
			)
		}
	}
	return hosts, stop, err
}

// cut drops a host's packets to and from other hosts on a range of ports.
func cut(ctx context.Context, h child.Host, firstPort, lastPort int) error {
	drop := fmt.Sprintf("th dport %d-%d drop; th sport %[1]d-%[2]d drop;", firstPort, lastPort)
	return shell(ctx, h.Wrapper, fmt.Sprintf(`nft 'table ip cut {
		chain i { type filter hook input priority 0; iif lo accept; %s }
		chain o { type filter hook output priority 0; oif lo accept; %[1]s }
	}'`, drop))
}

func heal(ctx context.Context, h child.Host) error {
	return shell(ctx, h.Wrapper, "nft delete table ip cut")
}
