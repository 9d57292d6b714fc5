package api

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/rungdb/rung/api/connection"
	"github.com/rungdb/rung/memory"
)

const (
	// streamChunkBytes is how much of a streamed answer is gathered before it is sent.
	streamChunkBytes = 64 << 10
	// streamBytes is a stream's chunk, fasthttp's copy of it, the row being written, and a goroutine.
	streamBytes = 256 * memory.KiB
)

// stream is an answer that is written after its handler has returned.
type stream struct {
	contentType string
	// pool is charged with the stream, and with the writer's own bufferBytes. The default is the request's.
	pool        *memory.Pool
	bufferBytes int64
	// If write fails, the last chunk is not sent, so the client cannot take a part for the whole.
	write func(context.Context, io.Writer) error
}

// sendStream does not call the stream's write if it fails.
func sendStream(r *request, s stream) error {
	isText := strings.HasPrefix(s.contentType, "text/") || strings.HasSuffix(s.contentType, "json")
	compresses := isText && acceptsGzip(r)
	if compresses {
		s = s.gzipped()
	}
	if err := r.conn.Hold(cmp.Or(s.pool, answerPool(r)), streamBytes+s.bufferBytes); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(r.ctx)
	from, to := io.Pipe()
	stopClosing := context.AfterFunc(ctx, func() { to.CloseWithError(ctx.Err()) })
	logger := r.server.cfg.Logger
	routeID := r.route.id
	r.server.streams.Go(func() {
		defer stopClosing()
		buffered := bufio.NewWriterSize(to, streamChunkBytes)
		err := recovered(func() error { return s.write(ctx, buffered) })
		if err == nil {
			err = buffered.Flush()
		}
		if err != nil && ctx.Err() == nil {
			logger.Error("a streamed answer failed", "route", routeID, "err", err)
		}
		to.CloseWithError(err)
	})
	r.beginAnswer(http.StatusOK, s.contentType)
	if compresses {
		markGzipped(r)
	}
	r.http.Response.ImmediateHeaderFlush = true
	r.http.SetBodyStream(&streamBody{from: from, conn: r.conn, cancel: cancel}, chunked)
	return nil
}

// streamBody is read, and closed, by fasthttp.
type streamBody struct {
	from   *io.PipeReader
	conn   *connection.Conn
	cancel context.CancelFunc
}

func (b *streamBody) Read(p []byte) (int, error) {
	n, err := b.from.Read(p)
	// The end of the body is written after the last read, so that needs time too.
	return n, cmp.Or(b.conn.SetWriteTimeout(connection.SendTimeout), err)
}

func (b *streamBody) Close() error {
	b.cancel()
	return b.from.Close()
}
