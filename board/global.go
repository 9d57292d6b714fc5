package board

import "slices"

// Merge is how a member's scores in the regions make their global score.
type Merge uint8

// The ways to merge. A board with MergeNone is not global.
const (
	MergeNone Merge = iota
	MergeSum
	MergeBest
	MergeLatest
)

// MergeNames are the ways to merge as users write them, indexed by Merge.
var MergeNames = []string{MergeNone: "", MergeSum: "sum", MergeBest: "best", MergeLatest: "latest"}

// Sharing ties a global board to the boards of its name in other regions.
type Sharing struct {
	// GlobalIDs has one random id for each time that a region made the board global, sorted. Boards whose
	// rules agree pool their ids. A deletion leaves a tombstone for each, and so reaches the boards that
	// had been merged with the deleted one, but no later board of that name.
	GlobalIDs []uint64
	// Changed is when the rules were last set, in any region. The later rules win.
	Changed int64
	// Since is the revision of this region's catalog at which the board became global.
	Since uint64
	// Key is the secret for the tokens of global standings. The least of the regions' keys wins.
	Key []byte
	// Adopted says that the board came from another region.
	Adopted bool
	// FormerIDs are the global ids that the board had before it was deleted and brought back, sorted. By them, the
	// other regions bring back their parts.
	FormerIDs []uint64
	// Revived is the revision of this region's catalog at which it was last brought back, or 0.
	Revived uint64
}

// Tombstone tells other regions that a global board was deleted.
type Tombstone struct {
	Name      string
	GlobalIDs []uint64
}

// GlobalIDs returns those of Sharing. It returns none for a board that is not global, or for nil.
func (d *Definition) GlobalIDs() []uint64 {
	if d == nil || d.Sharing == nil {
		return nil
	}
	return d.Sharing.GlobalIDs
}

// HasGlobalID reports whether the board has one of some ids. The definition may be nil.
func (d *Definition) HasGlobalID(ids []uint64) bool {
	return slices.ContainsFunc(d.GlobalIDs(), func(id uint64) bool { return slices.Contains(ids, id) })
}

// GlobalIdentity returns as much of a global board as another region needs to find its counterpart.
func (d *Definition) GlobalIdentity() *Definition {
	return &Definition{Name: d.Name, Sharing: &Sharing{GlobalIDs: d.Sharing.GlobalIDs}}
}
