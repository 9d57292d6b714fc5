package board

import (
	"errors"

	"github.com/zeebo/xxh3"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

// ErrRestoring refuses all use of a region that holds part of a backup.
var ErrRestoring = problem.New(problem.Unavailable, "a restore has not finished; if it was interrupted, run it again")

type rebuilt[T any] interface {
	*T
	Load(section []byte) error
	Replay(message []byte) error
}

func restore[T any, P rebuilt[T]](state P, r *stored.Restore, fresh func() P) (err error) {
	for _, piece := range r.GetPieces() {
		switch kind := piece.Kind.(type) {
		case *stored.Piece_Clear:
			*state = *fresh()
		case *stored.Piece_Section:
			err = state.Load(kind.Section)
		case *stored.Piece_Message:
			err = state.Replay(kind.Message)
		default:
			err = errors.New("a backup has a piece of unknown kind")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Digest sums up the sections that save writes: a shard's entries, or the catalog's boards. The
// checksum covers everything, ids and hides too.
func Digest(save func(write func(section []byte) error) error) (*wire.Digest, error) {
	d, hash := new(wire.Digest), xxh3.New()
	err := save(func(section []byte) error {
		_, _ = hash.Write(section) // a hash never fails
		return eachPart(section, func(part *stored.Part) error {
			if part.GetChange().GetDefined() != nil {
				d.Count++
			}
			var score int64
			for _, step := range part.GetEntries().GetScoreSteps() {
				score += step
				d.Count, d.ScoreSum = d.Count+1, d.ScoreSum+score
			}
			return nil
		})
	})
	d.Checksum = hash.Sum64()
	return d, err
}
