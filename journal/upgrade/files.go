package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/grpc"

	"github.com/rungdb/rung/internal/wire"
)

const (
	streamsRoot = "jetstream"
	marksFile   = "marks"
	partBytes   = 256 << 10
)

// Files reads one node's old data directory. Paths are relative to it, with slashes.
type Files interface {
	List(ctx context.Context) ([]*wire.OldFile, error)
	// ReadAt returns some bytes from an offset on, and none at the file's end.
	ReadAt(ctx context.Context, path string, offset int64) ([]byte, error)
}

// HasOldFiles reports that a data directory still has files of format 1.
func HasOldFiles(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, streamsRoot))
	return err == nil
}

// RemoveOldFiles must wait until the converted journal is in use.
func RemoveOldFiles(dir string, logger *slog.Logger) error {
	err := errors.Join(os.RemoveAll(filepath.Join(dir, marksFile)), os.RemoveAll(filepath.Join(dir, streamsRoot)))
	if err == nil {
		logger.Info("the files of format 1 have been removed")
	}
	return err
}

// LocalFiles reads a directory of this machine.
func LocalFiles(dir string) Files { return localFiles{os.DirFS(dir)} }

type localFiles struct{ dir fs.FS }

func isOldFile(path string) bool {
	return path == marksFile || strings.HasPrefix(path, streamsRoot+"/")
}

func (l localFiles) List(context.Context) (files []*wire.OldFile, _ error) {
	err := fs.WalkDir(l.dir, ".", func(path string, found fs.DirEntry, err error) error {
		if err != nil || found.IsDir() || !isOldFile(path) {
			if found != nil && found.IsDir() && path != "." && !isOldFile(path+"/") {
				return fs.SkipDir
			}
			return err
		}
		info, err := found.Info()
		if err == nil {
			files = append(files, &wire.OldFile{Path: path, Bytes: info.Size()})
		}
		return err
	})
	return files, err
}

func (l localFiles) ReadAt(ctx context.Context, path string, offset int64) ([]byte, error) {
	if !isOldFile(path) {
		return nil, fmt.Errorf("%q is not a file of format 1", path)
	}
	file, err := l.dir.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.NewSectionReader(file.(io.ReaderAt), offset, partBytes))
	return data, cmp.Or(err, ctx.Err())
}

// RemoteFiles reads another node's directory. Its calls wait for that node to be ready.
func RemoteFiles(conn grpc.ClientConnInterface) Files {
	return remoteFiles{wire.NewOldFilesClient(conn)}
}

type remoteFiles struct{ client wire.OldFilesClient }

func (r remoteFiles) List(ctx context.Context) ([]*wire.OldFile, error) {
	reply, err := r.client.List(ctx, new(wire.Empty), grpc.WaitForReady(true))
	return reply.GetFiles(), err
}

func (r remoteFiles) ReadAt(ctx context.Context, path string, offset int64) ([]byte, error) {
	reply, err := r.client.ReadAt(ctx, &wire.OldFileRequest{Path: path, Offset: offset}, grpc.WaitForReady(true))
	return reply.GetData(), err
}

// NewServer is the other end of RemoteFiles.
func NewServer(dir string) wire.OldFilesServer { return server{LocalFiles(dir)} }

type server struct{ files Files }

func (s server) List(ctx context.Context, _ *wire.Empty) (*wire.OldFileList, error) {
	files, err := s.files.List(ctx)
	return &wire.OldFileList{Files: files}, err
}

func (s server) ReadAt(ctx context.Context, request *wire.OldFileRequest) (*wire.OldFilePart, error) {
	data, err := s.files.ReadAt(ctx, request.Path, request.Offset)
	return &wire.OldFilePart{Data: data}, err
}

// fileReader is an io.Reader of one of some Files. It keeps a failure to read, which must not be taken for damage.
type fileReader struct {
	ctx    context.Context
	files  Files
	path   string
	offset int64
	part   []byte
	err    error
}

func (r *fileReader) Read(into []byte) (int, error) {
	if len(r.part) == 0 && r.err == nil {
		r.part, r.err = r.files.ReadAt(r.ctx, r.path, r.offset)
		r.offset += int64(len(r.part))
	}
	if len(r.part) == 0 || r.err != nil {
		return 0, cmp.Or(r.err, io.EOF)
	}
	copied := copy(into, r.part)
	r.part = r.part[copied:]
	return copied, nil
}
