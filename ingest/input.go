package ingest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/klauspost/compress/gzip"

	"github.com/rungdb/rung/internal/spool"
)

// input is something that can be read several times, with the same rows each time.
type input interface {
	// open begins a pass. Once its rows have ended, hash has had all of the input's bytes.
	open(doing string, hash io.Writer, opts Options) (rows, error)
	// checkUnchanged fails if another pass might give other rows.
	checkUnchanged() error
	// place says where a user finds the row that has some number.
	place(line int) string
	Close() error
}

// The first bytes of the formats that are not text.
var (
	gzipMagic = []byte{0x1f, 0x8b}
	zipMagic  = []byte("PK\x03\x04")
)

func startsWith(file io.ReaderAt, magic []byte) bool {
	start := make([]byte, len(magic))
	_, err := file.ReadAt(start, 0)
	return err == nil && bytes.Equal(start, magic)
}

// openInput takes a file, a directory of Parquet files, or - for standard input.
func openInput(ctx context.Context, path string) (input, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return openParquetDirectory(path)
	}
	file, err := spool.Open(ctx, path)
	if err == nil && startsWith(file, gzipMagic) {
		file, err = decompress(ctx, file)
	}
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &fileInput{File: file, opened: info}, nil
}

// decompress closes the file that it is given.
func decompress(ctx context.Context, compressed *os.File) (file *os.File, _ error) {
	defer compressed.Close()
	plain, err := gzip.NewReader(io.NewSectionReader(compressed, 0, math.MaxInt64))
	if err == nil {
		file, err = spool.Copy(ctx, plain)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot decompress it: %w", err)
	}
	return file, nil
}

type fileInput struct {
	*os.File
	opened os.FileInfo
	// hasLines is false for a format whose rows are only numbered.
	hasLines bool
}

func (f *fileInput) open(doing string, hash io.Writer, opts Options) (rows, error) {
	size := f.opened.Size()
	pass := opts.follow(doing, size, io.NewSectionReader(f, 0, size))
	switch {
	case startsWith(f, zipMagic):
		return openWorkbook(io.TeeReader(pass, hash), opts)
	case isParquet(f):
		if err := hashAll(hash, pass); err != nil {
			return nil, err
		}
		return newParquetRows(f, size, opts)
	}
	opened, err := openRows(io.TeeReader(pass, hash), opts)
	f.hasLines = err == nil && opened.layout().hasLines
	return opened, err
}

func hashAll(hash io.Writer, file io.Reader) error {
	if hash == io.Discard {
		return nil
	}
	_, err := io.Copy(hash, file)
	return err
}

var errChanged = errors.New("the file changed during the import; put it back as it was")

func (f *fileInput) checkUnchanged() error {
	if now, err := f.Stat(); err != nil || !now.ModTime().Equal(f.opened.ModTime()) {
		return errors.Join(errChanged, err)
	}
	return nil
}

func (f *fileInput) place(line int) string {
	if f.hasLines {
		return fmt.Sprint("line ", line)
	}
	return fmt.Sprint("row ", line)
}
