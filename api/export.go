package api

import (
	"context"
	"io"
	"strconv"
	"time"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/sheet"
)

const exportChunkBytes = 64 << 10

func (c *call) export() error {
	if err := c.open(c.board); err != nil {
		return err
	}
	export, err := c.view.Export()
	if err != nil {
		return err
	}
	if err := c.streamExport(export); err != nil {
		export.Close()
		return err
	}
	c.setHeader("Rung-Total", strconv.Itoa(export.Total))
	c.setHeader("Rung-As-Of", c.view.Overall().AsOf.UTC().Format(time.RFC3339Nano))
	c.setHeader("Rung-Stale", strconv.FormatBool(c.view.Overall().Stale))
	if c.view.Global {
		c.setHeader("Rung-Regions", string(c.appendRegions(nil)))
	}
	return nil
}

// streamExport closes the export when the stream ends, unless it fails to begin one.
func (c *call) streamExport(export *actors.Export) error {
	def, ranks := c.view.Def, c.ranks()
	each := func(take func(board.Entry) error) error {
		defer export.Close()
		for e := range export.Entries {
			if err := take(e); err != nil {
				return err
			}
		}
		return export.Err
	}
	contentType, appendRow, out := "text/csv; charset=utf-8", appendCSVRow, []byte("rank,member,score,at\n")
	switch c.text(paramFormat) {
	case "jsonl":
		contentType, appendRow, out = linesType, appendJSONRow, nil
	case "parquet":
		return pipeParquet(c, func(_ context.Context, take func(entryRow) error) error {
			return each(func(e board.Entry) error { return take(entryRowOf(def, e, ranks)) })
		})
	}
	return c.pipe(contentType, func(_ context.Context, to io.Writer) error {
		_, _ = to.Write(out) // it is buffered, and a failure lasts
		return each(func(e board.Entry) error {
			out = appendRow(out[:0], def, e, ranks)
			_, err := to.Write(out)
			return err
		})
	})
}

func appendCSVRow(dst []byte, def *board.Definition, e board.Entry, ranks board.Ranks) []byte {
	dst = append(strconv.AppendInt(dst, int64(e.Ranks[ranks]), 10), ',')
	dst = append(sheet.AppendField(dst, e.Member), ',')
	dst = append(fixed.Append(dst, e.Score, int(def.Decimals)), ',')
	return append(time.Unix(0, e.Tie).UTC().AppendFormat(dst, time.RFC3339Nano), '\n')
}

func appendJSONRow(dst []byte, def *board.Definition, e board.Entry, ranks board.Ranks) []byte {
	dst = append(e.AppendFields(append(dst, '{'), def, ranks), `,"at":`...)
	if dst = appendTime(dst, time.Unix(0, e.Tie)); e.Token != 0 {
		dst = append(board.AppendToken(append(dst, `,"token":"`...), e.Token), '"')
	}
	return append(dst, "}\n"...)
}
