package api

import (
	"context"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/valyala/fasthttp"

	"github.com/rungdb/rung/memory"
)

const (
	// An answer of up to plainAnswerBytes fits one packet, so compressing it would only cost time.
	plainAnswerBytes = 1400
	// These bound the state of the library's writer at gzip.BestSpeed, and of its reader.
	gzipWriterBytes = 1280 * memory.KiB
	gzipReaderBytes = 64 * memory.KiB
)

// isGzipped reads a request's Content-Encoding. Some clients put a character set there, which is ignored.
func isGzipped(r *request) (bool, error) {
	switch encoding := strings.ToLower(string(r.http.Request.Header.ContentEncoding())); encoding {
	case "gzip", "x-gzip":
		return true, nil
	case "br", "compress", "deflate", "zstd":
		return false, invalid("Content-Encoding may be gzip, found %s", encoding)
	}
	return false, nil
}

func acceptsGzip(r *request) bool { return r.http.Request.Header.HasAcceptEncoding("gzip") }

func markGzipped(r *request) {
	r.http.Response.Header.SetContentEncoding("gzip")
	r.http.Response.Header.Add("Vary", "Accept-Encoding")
}

// compressAnswer follows every handler, and setCaching. It leaves streams, and what a handler has compressed, alone.
func compressAnswer(r *request) {
	response := &r.http.Response
	if response.IsBodyStream() || len(response.Body()) <= plainAnswerBytes || !acceptsGzip(r) ||
		len(response.Header.ContentEncoding()) > 0 || string(response.Header.ContentType()) == binaryType {
		return
	}
	response.SetBody(fasthttp.AppendGzipBytesLevel(nil, response.Body(), gzip.BestSpeed))
	markGzipped(r)
}

// gzipped returns the stream compressed. That has no proper end if the writing fails.
func (s stream) gzipped() stream {
	write := s.write
	s.bufferBytes += gzipWriterBytes
	s.write = func(ctx context.Context, to io.Writer) error {
		compressor, err := gzip.NewWriterLevel(to, gzip.BestSpeed)
		if err != nil {
			return err
		}
		if err := write(ctx, compressor); err != nil {
			return err
		}
		return compressor.Close()
	}
	return s
}
