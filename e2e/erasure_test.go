package e2e

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/rungdb/rung/client"
)

func (n *node) erase(member string) client.Receipt {
	n.t.Helper()
	receipt, err := n.client.Erase(patiently(n.t), member)
	must(n.t, err)
	return receipt
}

func filesWith(t *testing.T, dir, text string) (paths []string) {
	must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(text)) {
			paths = append(paths, path)
		}
		return nil
	}))
	return paths
}

// It runs alone: under the race detector, the padding takes all of a small machine.
func TestAnErasureLeavesNoTraceOnAnyNodeOfACluster(t *testing.T) {
	r := startRegion(t, 3, 3, "--shards", "1", "--journal-max-age", "1s")
	n := r.node(0)
	_, err := n.client.Write(patiently(t), []client.Event{{Board: "b", Member: "forget-me", Set: "1"}})
	must(t, err)
	eventually(t, "the third node has the member", func() bool { return len(filesWith(t, r.DataDir(2), "forget-me")) > 0 })
	r.Nodes[2].Kill()
	receipt := "/v1/erasures/" + n.erase("forget-me").ID
	eventually(t, "the others are rid of the member", func() bool {
		return len(filesWith(t, r.DataDir(0), "forget-me"))+len(filesWith(t, r.DataDir(1), "forget-me")) == 0
	})
	n.comesTo(receipt, `"boards":true,"database":true,"checkpoints":false,"journal":false`)
	must(t, r.Start(patiently(t), 2))
	n.comesTo(receipt, `"complete":true`)
	eventually(t, "the third node has carried out what it has taken", func() bool { return len(filesWith(t, r.Dir, "forget-me")) == 0 })
}
