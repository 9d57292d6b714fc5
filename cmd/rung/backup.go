package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/google/renameio/v2"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/backup/backupfile"
	"github.com/rungdb/rung/internal/stored"
)

type backupCommand struct {
	File string `arg:"" help:"Replaced only once the backup is complete and checked; - is standard output."`
}

func (cmd *backupCommand) Run(ctx context.Context, c *cli) error {
	node, err := c.connect(ctx)
	if err != nil {
		return err
	}
	var to io.Writer = os.Stdout
	finish := func() error { return nil }
	if cmd.File != "-" {
		file, err := renameio.NewPendingFile(
			cmd.File, renameio.WithTempDir(filepath.Dir(cmd.File)), renameio.WithPermissions(0o600))
		if err != nil {
			return err
		}
		defer func() { _ = file.Cleanup() }() // nothing is left to remove after finish
		to, finish = file, file.CloseAtomicallyReplace
	}
	stream, err := node.Backup(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()

	// The head is read twice, as a key with the role backup has no other way to learn the number of shards.
	var beginning bytes.Buffer
	shards, err := backupfile.Shards(io.TeeReader(stream, &beginning))
	if err != nil {
		return fmt.Errorf("no backup was made; the node's log may say why: %w", err)
	}
	var bar progress
	bar.begin("backing up", int64(shards))
	var size uint64
	counted := counter(func(data []byte) { size += uint64(len(data)) })
	copied := io.TeeReader(io.MultiReader(&beginning, stream), io.MultiWriter(to, counted))
	_, err = backupfile.Read(copied, func(chunk *stored.BackupChunk) error {
		bar.add(max(int(chunk.Slot)-int(bar.done), 0))
		return nil
	})
	bar.end()
	if err != nil {
		return fmt.Errorf("no backup was made; the node's log may say why: %w", err)
	}
	if err := finish(); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "backed up %d shards in %s\n", shards, humanize.IBytes(size))
	return nil
}

type restoreCommand struct {
	File string `arg:"" help:"A file from rung backup, or - for standard input."`
}

// Run reads the file twice, so that a damaged one changes nothing.
func (cmd *restoreCommand) Run(ctx context.Context, c *cli) error {
	node, err := c.connect(ctx)
	if err != nil {
		return err
	}
	file, err := openTwice(ctx, cmd.File)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	var bar progress
	defer bar.end()
	pass := func(doing string, each func(*stored.BackupChunk) error) (*stored.BackupHead, error) {
		return backupfile.Read(bar.reading(doing, info.Size(), io.NewSectionReader(file, 0, info.Size())), each)
	}
	head, err := pass("checking", func(*stored.BackupChunk) error { return ctx.Err() })
	if err != nil {
		return fmt.Errorf("%s: %w", cmd.File, err)
	}
	if _, err := node.Cluster(ctx); err != nil { // waits for a region that is still starting
		return err
	}

	id := rand.Int64() | 1
	send := func(record *stored.BackupRecord) error {
		data, err := proto.Marshal(record)
		if err != nil {
			return err
		}
		return node.RestoreRecord(ctx, id, data)
	}
	if err := send(&stored.BackupRecord{Kind: &stored.BackupRecord_Head{Head: head}}); err != nil {
		return err
	}
	_, err = pass("restoring", func(chunk *stored.BackupChunk) error {
		return send(&stored.BackupRecord{Kind: &stored.BackupRecord_Chunk{Chunk: chunk}})
	})
	var erasures string
	if err == nil {
		end, _ := proto.Marshal(&stored.BackupRecord{Kind: &stored.BackupRecord_End{}}) // it has no text
		erasures, err = node.FinishRestore(ctx, id, end)
	}
	bar.end()
	if err != nil {
		return fmt.Errorf("%w\nThe region serves nothing until the same command has been run to its end", err)
	}
	fmt.Printf("restored region %s as of %s\n%s\n", printable(head.Region),
		time.Unix(0, head.Time).UTC().Format(time.RFC3339), printable(erasures))
	return nil
}
