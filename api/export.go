package api

import (
	"iter"
	"net/http"
	"strconv"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/sheet"
)

const exportChunkBytes = 64 << 10

var (
	csvType   = []string{"text/csv; charset=utf-8"}
	jsonlType = []string{"application/x-ndjson"}
)

func (c *call) export() error {
	def, err := c.node.Board(c.board)
	if err != nil {
		return err
	}
	contentType, appendRow, out := csvType, appendCSVRow, append(c.out, "rank,member,score,at\n"...)
	if c.text(paramFormat) == "jsonl" {
		contentType, appendRow, out = jsonlType, appendJSONRow, c.out
	}
	ranks, control := c.ranks(), http.NewResponseController(c.w)
	flush := func() {
		err := control.SetWriteDeadline(time.Now().Add(sendTimeout))
		if err == nil {
			_, err = c.w.Write(out)
		}
		if out = out[:0]; err != nil {
			panic(http.ErrAbortHandler) // no last chunk is sent, so the client cannot take the part for the whole
		}
	}
	return c.node.Export(def, func(total int, entries iter.Seq[board.Entry]) error {
		h := c.w.Header()
		h.Set("Rung-Total", strconv.Itoa(total))
		h.Set("Rung-As-Of", time.Now().UTC().Format(time.RFC3339Nano))
		h.Set("Rung-Stale", "false")
		if c.header(http.StatusOK, contentType); c.r.Method == http.MethodHead {
			return nil
		}
		for e := range entries {
			if out = appendRow(out, def, e, ranks); len(out) >= exportChunkBytes {
				flush()
			}
		}
		flush()
		return nil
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
	return append(appendTime(dst, time.Unix(0, e.Tie)), "}\n"...)
}
