package cluster

import (
	"strings"
	"testing"
)

func TestALeavingNodeIsNotReadyForReads(t *testing.T) {
	running := startAlone(t)
	// The running region's goroutines read its fields, so the network goes on a copy.
	r := &Region{store: running.store, node: running.node, slots: running.slots, loaded: running.loaded, net: new(network)}
	must(t, r.ReadyForReads())
	r.net.leaving.Store(true)
	if err := r.ReadyForReads(); err == nil || !strings.Contains(err.Error(), "leaving") {
		t.Errorf("a node that is leaving answers %v", err)
	}
}
