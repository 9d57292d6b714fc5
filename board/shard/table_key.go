package shard

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rungdb/rung/board"
)

// tableKind says what a table holds.
type tableKind uint8

const (
	// kindOwn holds the scores that were written in this region.
	kindOwn tableKind = iota
	// kindRemote holds a copy of another region's scores.
	kindRemote
	// kindGlobal holds all regions' scores combined.
	kindGlobal
	// kindBucket holds one bucket of a window. An entry's score is its points, and its tie time is its mass.
	kindBucket
	// kindOnce holds the actions that may not count again. An entry's score is the time at which it may.
	kindOnce
	// kindSeen holds a counter's hashed users. An entry's score is the time of the last visit.
	kindSeen
	// kindClaims and kindGlobalClaims hold who has claimed a period's reward. An entry's score is the time of the
	// claim, and its meta is the claim's id.
	kindClaims
	kindGlobalClaims
	// kindTiers holds the tiers of a league's members, as tierEntry describes.
	kindTiers
)

// tableKey names a table within its board. The zero key is that of a plain board's scores.
type tableKey struct {
	kind tableKind
	// step is the step of the window that a bucket is in.
	step uint8
	// period is 0 on a board without periods. For a bucket it is the bucket's number.
	period int64
	// origin is the name of the region whose scores a table of kindRemote has.
	origin string
}

func ownKey(period int64) tableKey    { return tableKey{period: period} }
func globalKey(period int64) tableKey { return tableKey{kind: kindGlobal, period: period} }
func onceKey(period int64) tableKey   { return tableKey{kind: kindOnce, period: period} }
func seenKey() tableKey               { return tableKey{kind: kindSeen} }

func tiersKey() tableKey { return tableKey{kind: kindTiers} }

func claimsKey(period int64, global bool) tableKey {
	if global {
		return tableKey{kind: kindGlobalClaims, period: period}
	}
	return tableKey{kind: kindClaims, period: period}
}

func bucketKey(bucket int64, step int) tableKey {
	return tableKey{kind: kindBucket, step: uint8(step), period: bucket}
}

// regionKey names the scores of another region or, if origin is empty, of this one.
func regionKey(period int64, origin string) tableKey {
	if origin == "" {
		return ownKey(period)
	}
	return tableKey{kind: kindRemote, period: period, origin: origin}
}

func rankedKey(period int64, global bool) tableKey {
	if global {
		return globalKey(period)
	}
	return ownKey(period)
}

// isRanked reports that readers see the table.
func (k tableKey) isRanked() bool { return k.kind == kindOwn || k.kind == kindGlobal }

// holdsScores tells the tables of members' scores from those that serve a window, once or a counter.
func (k tableKey) holdsScores() bool { return k.isRanked() || k.kind == kindRemote }

func (k tableKey) holdsClaims() bool { return k.kind == kindClaims || k.kind == kindGlobalClaims }

// isInDirectory reports that the table must be found by its members, to erase or to describe them.
func (k tableKey) isInDirectory() bool {
	return k.holdsScores() || k.holdsClaims() || k.kind == kindTiers
}

// orderWithin returns the table's order, given that of its board. Only scores have columns.
func (k tableKey) orderWithin(ofBoard board.Order) board.Order {
	if k.holdsScores() {
		return ofBoard
	}
	return ofBoard.OfTwoNumbers()
}

// compare gives the order of tables in a checkpoint.
func (k tableKey) compare(other tableKey) int {
	if k.period != other.period {
		return cmp.Compare(k.period, other.period)
	}
	return strings.Compare(k.storedOrigin(), other.storedOrigin())
}

// A checkpoint stores a table's kind in place of a region's name, none of which has a slash.
const storedStepPrefix = "/step"

var storedKinds = [...]string{
	kindGlobal: "/global", kindOnce: "/once", kindSeen: "/seen",
	kindClaims: "/claims", kindGlobalClaims: "/claims/global", kindTiers: "/tiers",
}

func (k tableKey) storedOrigin() string {
	if k.kind == kindBucket {
		return storedStepPrefix + strconv.Itoa(int(k.step))
	}
	return cmp.Or(storedKinds[k.kind], k.origin)
}

// parseKey undoes storedOrigin.
func parseKey(period int64, origin string) (tableKey, error) {
	if !strings.HasPrefix(origin, "/") {
		return regionKey(period, origin), nil
	}
	if kind := slices.Index(storedKinds[:], origin); kind >= 0 {
		return tableKey{kind: tableKind(kind), period: period}, nil
	}
	step, err := strconv.Atoi(strings.TrimPrefix(origin, storedStepPrefix))
	if err != nil {
		return tableKey{}, fmt.Errorf("a checkpoint has a table of unknown kind %q", origin)
	}
	return bucketKey(period, step), nil
}
