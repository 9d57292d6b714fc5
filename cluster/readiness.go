package cluster

// ReadyForReads returns nil if this node can answer reads, stale ones too. Unlike Ready, it asks for
// no owner, majority or free disk, so it does not say that another journal node may be stopped.
func (r *Region) ReadyForReads() error {
	if !closed(r.loaded) {
		return unavailable("%s", *r.waiting.Load())
	}
	if r.net != nil && r.net.leaving.Load() {
		return unavailable("the node is leaving")
	}
	// A rank needs every shard, but any copy will do.
	for slot := range r.slots {
		if r.holderOf(slot) == nil {
			return unavailable("%s has no copy that this node can reach", r.slotName(slot))
		}
	}
	_, err := r.node.Boards() // fails during a restore
	return err
}
