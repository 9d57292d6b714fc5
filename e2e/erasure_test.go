package e2e

import (
	"testing"

	"github.com/rungdb/rung/client"
)

func TestAnErasureLeavesNoTraceOnAnyNodeOfACluster(t *testing.T) {
	t.Parallel()
	r := startRegion(t, 3, 3, "--shards", "1", "--journal-max-age", "1s")
	n := r.node(0)
	_, err := n.client.Write(boundedContext(t), []client.Event{{Board: "b", Member: "forget-me", Set: "1"}})
	must(t, err)
	eventually(t, "the third node has the member",
		func() bool { return len(filesWith(t, r.DataDir(2), "forget-me")) > 0 })
	r.Nodes[2].Kill()
	receipt := "/v1/erasures/" + n.erase("forget-me").ID
	eventually(t, "the others are rid of the member", func() bool {
		return len(filesWith(t, r.DataDir(0), "forget-me"))+len(filesWith(t, r.DataDir(1), "forget-me")) == 0
	})
	n.awaitAnswer(receipt, `"boards":true,"database":false,"checkpoints":false,"journal":false`)
	must(t, r.Start(boundedContext(t), 2))
	n.awaitAnswer(receipt, `"complete":true`)
	eventually(t, "the third node has carried out what it has taken",
		func() bool { return len(filesWith(t, r.Dir, "forget-me")) == 0 })
}
