package api

import (
	"cmp"
	"io"
	"iter"
	"net"
	"net/http"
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
	def := c.view.Def
	export, err := c.view.Export()
	if err != nil {
		return err
	}
	contentType, appendRow, out := "text/csv; charset=utf-8", appendCSVRow, []byte("rank,member,score,at\n")
	if c.text(paramFormat) == "jsonl" {
		contentType, appendRow, out = "application/x-ndjson", appendJSONRow, nil
	}
	ranks, stream := c.ranks(), &exportStream{export: export, conn: c.req.Conn()}
	stream.next, stream.stop = iter.Pull(func(yield func([]byte) bool) {
		for e := range export.Entries {
			if out = appendRow(out, def, e, ranks); len(out) >= exportChunkBytes {
				if !yield(out) {
					return
				}
				out = out[:0]
			}
		}
		yield(out)
	})
	c.header(http.StatusOK, contentType)
	c.setHeader("Rung-Total", strconv.Itoa(export.Total))
	c.setHeader("Rung-As-Of", c.view.Overall().AsOf.UTC().Format(time.RFC3339Nano))
	if c.setHeader("Rung-Stale", strconv.FormatBool(c.view.Overall().Stale)); c.view.Global {
		c.setHeader("Rung-Regions", string(c.appendRegions(nil)))
	}
	c.req.SetBodyStream(stream, chunked)
	return nil
}

// exportStream is read, and closed, by the server after the handler has returned. If it fails, the
// last chunk is not sent, so the client cannot take a part for the whole.
type exportStream struct {
	export *actors.Export
	conn   net.Conn
	next   func() ([]byte, bool)
	stop   func()
	rest   []byte
}

func (s *exportStream) Read(p []byte) (int, error) {
	for len(s.rest) == 0 {
		var more bool
		if s.rest, more = s.next(); !more {
			return 0, cmp.Or(s.export.Err, io.EOF)
		}
		if err := s.conn.SetWriteDeadline(time.Now().Add(sendTimeout)); err != nil {
			return 0, err
		}
	}
	n := copy(p, s.rest)
	s.rest = s.rest[n:]
	return n, nil
}

func (s *exportStream) Close() error {
	s.stop()
	s.export.Close()
	return nil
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
