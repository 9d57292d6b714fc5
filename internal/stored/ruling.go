package stored

import "github.com/rungdb/rung/board"

// RulingOf returns the stored form of a ruling.
func RulingOf(r board.Ruling) *Ruling {
	return &Ruling{
		Board: r.Board, Period: r.Period, Subject: []byte(r.Subject), Bucket: r.Bucket, Against: r.Against,
		Stamp: r.Stamp, BoardName: r.BoardName, GlobalIds: r.GlobalIDs,
	}
}

// Domain undoes RulingOf.
func (r *Ruling) Domain() board.Ruling {
	return board.Ruling{
		Board: r.Board, Period: r.Period, Subject: string(r.Subject), Bucket: r.Bucket, Against: r.Against,
		Stamp: r.Stamp, BoardName: r.BoardName, GlobalIDs: r.GlobalIds,
	}
}

// AmendmentOf returns the stored form of an amendment.
func AmendmentOf(a *board.Amendment) *Amendment {
	return &Amendment{
		Current: FinalPeriodOf(a.Current), Revisions: convertEach(a.Revisions, revisionOf), Applied: a.Applied,
		LeftOut: a.LeftOut, BroughtIn: a.BroughtIn, Stored: uint32(a.Stored), Announced: uint32(a.Announced),
	}
}

// Domain undoes AmendmentOf.
func (a *Amendment) Domain() *board.Amendment {
	return &board.Amendment{
		Current: a.Current.Domain(), Revisions: convertEach(a.Revisions, (*Revision).domain), Applied: a.Applied,
		LeftOut: a.LeftOut, BroughtIn: a.BroughtIn, Stored: int(a.Stored), Announced: int(a.Announced),
	}
}

func revisionOf(r board.Revision) *Revision {
	return &Revision{Number: uint32(r.Number), Total: r.Total, Checksum: r.Checksum, Time: r.Time}
}

func (r *Revision) domain() board.Revision {
	return board.Revision{Number: int(r.Number), Total: r.Total, Checksum: r.Checksum, Time: r.Time}
}
