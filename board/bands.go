package board

import "time"

const (
	// MaxBands is the most bands of a board.
	MaxBands = 100
	// WholeShare is the share of a band that has everybody.
	WholeShare = 1_000_000
	// ClaimsLast is how long after a period's grace its rewards can be claimed. Its claims are forgotten later.
	ClaimsLast = 90 * 24 * time.Hour
)

// Band is a name for the entries from the first down to some limit, except those that an earlier band has. It has one
// of the three limits.
type Band struct {
	Name string
	// Top is the last ordinal rank.
	Top int
	// Share is the part of the board, in millionths. It is rounded up to whole ranks.
	Share int
	// Score is the worst score, if HasScore.
	Score    int64
	HasScore bool
}

// LastRank is the last one that fits a band without a score, on a board of some size.
func (b Band) LastRank(total int) int {
	return min(max(b.Top, (total*b.Share+WholeShare-1)/WholeShare), total)
}

// BandOf returns the name of the first band that fits an ordinal rank or a score, or "".
func BandOf(bands []Band, order Order, rank, total int, score int64) string {
	for _, band := range bands {
		if rank <= band.LastRank(total) || band.HasScore && order.Score(score) <= order.Score(band.Score) {
			return band.Name
		}
	}
	return ""
}
