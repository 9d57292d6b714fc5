package wire

import (
	"github.com/zeebo/xxh3"

	"github.com/rungdb/rung/internal/stored"
)

// DigestOf sums up the checkpoint sections that save writes. Its count is of a shard's entries, or of the
// catalog's boards. Its checksum covers everything, including ids and hides.
func DigestOf(save func(write func(section []byte) error) error) (*Digest, error) {
	digest := new(Digest)
	hash := xxh3.New()
	err := save(func(section []byte) error {
		_, _ = hash.Write(section) // Writing to a hash never fails.
		return stored.EachPart(section, func(part *stored.Part) error {
			if part.GetChange().GetDefined() != nil {
				digest.Count++
			}
			var score int64
			for _, step := range part.GetEntries().GetScoreSteps() {
				score += step
				digest.Count++
				digest.ScoreSum += score
			}
			return nil
		})
	})
	digest.Checksum = hash.Sum64()
	return digest, err
}
