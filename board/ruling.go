package board

import "strconv"

// Ruling disqualifies or reinstates a member in one period or, without a board, blocks or unblocks a user. Of the
// rulings on one subject, the latest stands.
//
// It names nobody, as the catalog that holds it is beyond the reach of an erasure.
type Ruling struct {
	Board  Incarnation
	Period int64
	// Subject is a hash of the member or the user. Bucket is a member's ErasureBucket.
	Subject string
	Bucket  uint32
	Against bool
	// Stamp orders the rulings over all regions. The catalog sets it.
	Stamp int64
	// BoardName and GlobalIDs are the board's at the time. Other regions find it by them.
	BoardName string
	GlobalIDs []uint64
}

// RulingOnMember returns a ruling that has no stamp yet.
func RulingOnMember(def *Definition, period int64, member string, against bool) Ruling {
	return Ruling{
		Board: def.Incarnation, Period: period, Subject: MemberSubject(period, member), Bucket: ErasureBucket(member),
		Against: against, BoardName: def.Name, GlobalIDs: def.GlobalIDs(),
	}
}

// MemberSubject stands for a member in rulings. It is stored, and the same in all regions.
func MemberSubject(period int64, member string) string {
	return string(KeyedHash(strconv.AppendInt([]byte("period "), period, 10), member))
}

// UserSubject is MemberSubject for a user.
func UserSubject(user string) string { return string(KeyedHash([]byte("user"), user)) }

// Variant tells the tables apart that the history database has of one period. It is a part of their stored keys.
type Variant uint32

// Each revision of amended standings is a variant too, as VariantOf gives it.
const (
	// VariantPublic has the standings for other programs to read. Rung reads it until they are amended.
	VariantPublic Variant = iota
	// VariantOriginal has the standings as they became final, once they have been amended.
	VariantOriginal
	// VariantHidden has the members who were hidden when the period became final.
	VariantHidden
)

// VariantOf returns the table of a revision after the first.
func VariantOf(revision int) Variant { return VariantHidden + Variant(revision-1) }

// Amendment is what rulings have made of a final period's standings in one scope.
type Amendment struct {
	// Current is the record of the latest revision.
	Current *FinalPeriod
	// Revisions has the first, and the latest ones.
	Revisions []Revision
	// Applied is the catalog's revision up to which rulings have been dealt with.
	Applied uint64
	// LeftOut has ranks in the original standings, and BroughtIn ranks among the hidden members. Both are sorted.
	LeftOut, BroughtIn []uint32
	// Stored is the revision that VariantPublic has, and Announced the last one that the webhook has taken.
	Stored, Announced int
}

// Revision sums up one state of final standings. They are numbered from 1.
type Revision struct {
	Number   int
	Total    uint64
	Checksum []byte
	Time     int64
}

// Revision is the number of the latest one. The amendment may be nil.
func (a *Amendment) Revision() int {
	if a == nil {
		return 1
	}
	return a.Revisions[len(a.Revisions)-1].Number
}
