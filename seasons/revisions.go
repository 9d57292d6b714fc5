package seasons

import (
	"encoding/hex"
	"slices"
	"time"

	"github.com/rungdb/rung/board"
)

// Revision sums up one state of a period's final standings.
type Revision struct {
	Number   int       `json:"revision"`
	Total    int       `json:"total"`
	Checksum string    `json:"checksum"`
	At       time.Time `json:"at"`
}

// amendedBy shows what rulings have made of a final period. The amendment may be nil.
func (p Period) amendedBy(amendment *board.Amendment) Period {
	if amendment.Revision() == 1 {
		return p
	}
	for _, r := range amendment.Revisions {
		at := time.Unix(0, r.Time).UTC()
		revision := Revision{Number: r.Number, Total: int(r.Total), Checksum: hex.EncodeToString(r.Checksum), At: at}
		p.Revisions = append(p.Revisions, revision)
	}
	p.Stored = amendment.Stored == amendment.Revision()
	return p.asOfRevision(amendment.Revision())
}

// asOfRevision returns a period as it was listed when one of its revisions was the latest.
func (p Period) asOfRevision(number int) Period {
	at := slices.IndexFunc(p.Revisions, func(r Revision) bool { return r.Number == number })
	if at < 0 {
		return p
	}
	p.Revision = number
	p.Total = new(p.Revisions[at].Total)
	p.Checksum = p.Revisions[at].Checksum
	p.Revisions = p.Revisions[:at+1]
	if number == 1 {
		p.Revisions = nil
	}
	return p
}
