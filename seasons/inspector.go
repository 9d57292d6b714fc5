package seasons

import (
	"context"

	"github.com/rungdb/rung/board"
)

// Inspector asks the shards what a change of rules needs to know of a board's scores.
type Inspector struct{ shards *shardClient }

// Contents first has every shard take a definition, with its trial or its conversion. The answer thus covers every
// write that was decided under an earlier one.
func (i *Inspector) Contents(ctx context.Context, def *board.Definition) (board.Contents, error) {
	byBoard, err := i.shards.advanceAll(ctx, advance{boards: []*board.Definition{def}, define: true})
	if err != nil {
		return board.Contents{}, err
	}
	contents := board.Contents{Empty: true}
	for _, survey := range byBoard[0] {
		contents.Empty = contents.Empty && survey.Empty
		contents.Least = min(contents.Least, survey.Least)
		contents.Greatest = max(contents.Greatest, survey.Greatest)
	}
	return contents, nil
}
