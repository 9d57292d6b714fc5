package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// parquetDirectory is a table as Spark and Hive write it. Its files are read in the order of their names, and their
// rows are numbered through.
type parquetDirectory struct {
	root  string
	parts []parquetPart
	// current is the one file that is open, or nil.
	current *os.File
}

type parquetPart struct {
	name   string
	listed fs.FileInfo
	// rowsBefore is known once a pass has come to the file.
	rowsBefore int
}

func openParquetDirectory(root string) (*parquetDirectory, error) {
	d := &parquetDirectory{root: root}
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		// Those programs give such names to markers, checksums and unfinished work.
		isBookkeeping := strings.HasPrefix(entry.Name(), "_") || strings.HasPrefix(entry.Name(), ".")
		switch {
		case isBookkeeping && entry.IsDir():
			return fs.SkipDir
		case isBookkeeping || entry.IsDir():
			return nil
		}
		info, err := os.Stat(filepath.Join(root, name))
		d.parts = append(d.parts, parquetPart{name: name, listed: info, rowsBefore: math.MaxInt})
		return err
	})
	if err == nil && len(d.parts) == 0 {
		err = errors.New("the directory has no Parquet files")
	}
	return d, err
}

func (d *parquetDirectory) open(doing string, hash io.Writer, opts Options) (rows, error) {
	r := &directoryRows{directory: d, doing: doing, hash: hash, opts: opts}
	return r, r.openPart(0)
}

func (d *parquetDirectory) checkUnchanged() error {
	if d.current == nil {
		return nil
	}
	now, err := d.current.Stat()
	isListed := func(part parquetPart) bool {
		return os.SameFile(part.listed, now) && part.listed.ModTime().Equal(now.ModTime())
	}
	if err != nil || !slices.ContainsFunc(d.parts, isListed) {
		return errors.Join(errChanged, err)
	}
	return nil
}

func (d *parquetDirectory) place(line int) string {
	found := d.parts[0]
	for _, part := range d.parts {
		if part.rowsBefore < line {
			found = part
		}
	}
	return fmt.Sprintf("%s, row %d", found.name, line-found.rowsBefore)
}

func (d *parquetDirectory) Close() error {
	if d.current == nil {
		return nil
	}
	return d.current.Close()
}

// directoryRows is one pass over a parquetDirectory.
type directoryRows struct {
	*parquetRows
	directory *parquetDirectory
	doing     string
	hash      io.Writer
	opts      Options
	// number is that of the file which parquetRows reads.
	number int
}

func (r *directoryRows) openPart(number int) (err error) {
	d := r.directory
	part := &d.parts[number]
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s: %w", part.name, err)
		}
	}()
	r.number = number
	part.rowsBefore = 0
	if number > 0 {
		part.rowsBefore = r.line
	}
	if err := d.Close(); err != nil {
		return err
	}
	if d.current, err = os.Open(filepath.Join(d.root, part.name)); err != nil {
		return err
	}
	if !isParquet(d.current) {
		return errors.New("this is not Parquet, and a directory may hold nothing else")
	}
	pass := r.opts.follow(r.doing, part.listed.Size(), d.current)
	if err := cmp.Or(d.checkUnchanged(), hashAll(r.hash, pass)); err != nil {
		return err
	}
	if r.parquetRows, err = newParquetRows(d.current, part.listed.Size(), r.opts); err == nil {
		r.line = part.rowsBefore
	}
	return err
}

func (r *directoryRows) next() (row, error) {
	for {
		next, err := r.parquetRows.next()
		if !errors.Is(err, io.EOF) || r.number+1 == len(r.directory.parts) {
			return next, err
		}
		if err := r.openPart(r.number + 1); err != nil {
			return row{}, err
		}
	}
}
