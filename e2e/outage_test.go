package e2e

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rungdb/rung/internal/child"
)

const readyForReads = "/readyz?for=reads"

// nodeStates lists a node's view of its region as name=state.
func nodeStates(n *node) string {
	status, err := n.client.Cluster(boundedContext(n.t))
	must(n.t, err)
	var states []string
	for _, node := range status.Nodes {
		states = append(states, node.Name+"="+node.State)
	}
	return strings.Join(states, " ")
}

func TestLostJournalNodesAreListedAndReadsStayReady(t *testing.T) {
	t.Parallel()
	r := startRegion(t, 4, 3, "--shards", "2")
	first := r.node(0)
	first.call("POST", "/v1/boards/b/scores", oneScore).expect(t, 200, "")
	first.call("GET", readyForReads, "").expect(t, 200, "ready")

	r.Nodes[2].Kill()
	first.awaitLog(`msg="a node has gone" node=n3`, 1)
	r.node(1).awaitLog(`msg="a node has gone" node=n3`, 1)
	address := fmt.Sprint("127.0.0.1:", r.Hosts[2].Port+1)
	must(t, r.Start(boundedContext(t), 3))
	eventually(t, "a node that knew n3 lists it by name", func() bool {
		return nodeStates(first) == "n1=up n2=up n3=unreachable n4=up"
	})
	eventually(t, "a later node lists it by its address", func() bool {
		return nodeStates(r.node(3)) == address+"=unreachable n1=up n2=up n4=up"
	})
	out, err := first.tryRung("status")
	row := regexp.MustCompile(`n3 +- +` + address + ` +yes +unreachable`)
	if err == nil || !row.MatchString(out) || !strings.Contains(out, "journal node n3 is unreachable") {
		t.Errorf("rung status ended with %v and said:\n%s", err, out)
	}
	t.Run("in the console", func(t *testing.T) {
		b := newBrowser(t, first.URL)
		b.open("cluster")
		b.see("3 of 4", "n3 "+address+" unreachable", "Journal node n3 is unreachable")
	})

	r.Nodes[1].Kill()
	eventually(t, "n1 cannot write", func() bool { return first.call("GET", "/readyz", "").status == 503 })
	first.call("GET", readyForReads, "").expect(t, 200, "ready")
	first.call("GET", "/v1/boards/b/top", "").expect(t, 200, `"member":"ana"`)
}

func TestANodeThatIsLoadingIsNotReadyForReads(t *testing.T) {
	t.Parallel()
	r := startRegion(t, 3, 0)
	started, err := child.StartNode(boundedContext(t), r.Command(0)...)
	must(t, err)
	r.Nodes[0] = started
	r.node(0).call("GET", readyForReads, "").expect(t, 503, "unavailable")
}

func TestANodeWithAFullDiskIsReadyForReads(t *testing.T) {
	t.Parallel()
	requireCommand(t, "the right to mount a tmpfs in a namespace", "unshare", "-rm", "mount", "-t", "tmpfs", "tmpfs",
		t.TempDir())
	n := newNode(t, "--shards", "1")
	n.wrapper = []string{"unshare", "-rm", "sh", "-c", `mount -t tmpfs -o size=16m tmpfs "$0" && exec "$@"`, n.dir}
	n.start()
	n.call("POST", "/v1/boards/b/scores", oneScore).expect(t, 200, "applied")
	filler := "/proc/" + strconv.Itoa(n.PID()) + "/root" + n.dir + "/filler"
	expectFailure(t, "No space left", "dd", "if=/dev/zero", "of="+filler, "bs=1M", "count=32")
	eventually(t, "the node cannot write", func() bool { return n.call("GET", "/readyz", "").status == 503 })
	n.call("GET", readyForReads, "").expect(t, 200, "ready")
	n.call("GET", "/v1/boards/b/top", "").expect(t, 200, `"member":"ana"`)
}
