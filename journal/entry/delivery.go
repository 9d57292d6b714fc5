package entry

// Delivery tells a slot's replica of a committed entry, or of what became of one that this node proposed.
type Delivery struct {
	// Entry has only its slot if Skipped is set.
	Entry   Entry
	Verdict Verdict
	// Own says that this node proposed the entry.
	Own bool
	// Withdrawn says why this node's entry was never offered, if so.
	Withdrawn Withdrawal
	// Skipped says that entries may have been left out up to Head.
	Skipped bool
	// Head is where the slot's journal ends after the entry, and CatalogChanged is that field of Heads.
	Head           Head
	CatalogChanged uint64
}

// Withdrawal is why a batch was not offered to Raft. It is then surely not in the log.
type Withdrawal int

const (
	// NotWithdrawn means that it was offered.
	NotWithdrawn Withdrawal = iota
	// NoRoom means that a disk is full.
	NoRoom
	// NoLeader means that the node has waited in vain for a leader.
	NoLeader
)
