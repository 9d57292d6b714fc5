package cluster

import (
	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/journal"
)

// states implements journal.States.
type states struct{ cluster *Cluster }

func (s states) Snapshot(slot int) (journal.Snapshot, error) {
	return s.cluster.Local.Replicas.Snapshot(slot)
}

func (s states) HolderOf(slot int) string {
	holder := s.cluster.Directory.HolderOf(slot)
	if holder == nil || holder.IsSelf() {
		return ""
	}
	address, err := transport.ParseAddress(holder.Info().Address)
	if err != nil {
		return ""
	}
	return address.At(transport.JournalPort)
}

func (s states) AllLoaded() bool { return s.cluster.isLoaded() }
