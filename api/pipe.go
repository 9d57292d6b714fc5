package api

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/rungdb/rung/memory"
)

// streamBytes is a stream's chunk, fasthttp's copy of it, the row being written, and a goroutine.
const streamBytes = 256 * memory.KiB

// pipe streams what write produces, after the handler has returned. If it fails, the last chunk is
// not sent, so the client cannot take a part for the whole. If pipe fails, write is never called.
func (c *call) pipe(contentType string, write func(context.Context, io.Writer) error) error {
	return c.pipeHolding(c.answerPool(), 0, contentType, write)
}

// pipeHolding is pipe for a writer that has buffers of its own.
func (c *call) pipeHolding(
	pool *memory.Pool, bufferBytes int64, contentType string, write func(context.Context, io.Writer) error,
) error {
	if err := c.conn.hold(pool, streamBytes+bufferBytes); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	from, to := io.Pipe()
	go func(logger *slog.Logger, route string) {
		buffered := bufio.NewWriterSize(to, exportChunkBytes)
		err := guarded(func() error { return write(ctx, buffered) })
		if err == nil {
			err = buffered.Flush()
		}
		if err != nil && ctx.Err() == nil {
			logger.Error("a streamed answer failed", "route", route, "err", err)
		}
		to.CloseWithError(err)
	}(c.cfg.Logger, c.route.id)
	c.header(http.StatusOK, contentType)
	c.req.Response.ImmediateHeaderFlush = true
	c.req.SetBodyStream(&pipeStream{from, c.req.Conn(), cancel}, chunked)
	return nil
}

// pipeStream is read, and closed, by the server.
type pipeStream struct {
	from   *io.PipeReader
	conn   net.Conn
	cancel context.CancelFunc
}

func (s *pipeStream) Read(p []byte) (int, error) {
	n, err := s.from.Read(p)
	// The end of the body is written after the last read, so that needs time too.
	return n, cmp.Or(s.conn.SetWriteDeadline(time.Now().Add(sendTimeout)), err)
}

func (s *pipeStream) Close() error {
	s.cancel()
	return s.from.Close()
}
