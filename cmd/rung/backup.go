package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/google/renameio/v2"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/backup/backupfile"
	"github.com/rungdb/rung/backup/extract"
	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/internal/spool"
	"github.com/rungdb/rung/internal/stored"
)

type backupCommand struct {
	File string `arg:"" help:"Replaced only once the backup is complete and checked; - is standard output."`
}

func (cmd *backupCommand) Run(ctx context.Context, c *cli, node *client.Client) error {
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
	c.JSON = c.JSON && cmd.File != "-" // Standard output has the backup then.
	return report(c, backupOutcome{File: cmd.File, Shards: shards, Bytes: size}, func() error {
		_, err := fmt.Fprintf(os.Stderr, "backed up %d shards in %s\n", shards, humanize.IBytes(size))
		return err
	})
}

type backupOutcome struct {
	File   string `json:"file"`
	Shards int    `json:"shards"`
	Bytes  uint64 `json:"bytes"`
}

type restoreOutcome struct {
	Region string    `json:"region"`
	Board  string    `json:"board,omitzero"`
	AsOf   time.Time `json:"asOf"`
	Note   string    `json:"note,omitzero"`
}

func (o restoreOutcome) report(c *cli) error {
	what := "region " + printable(o.Region)
	if o.Board != "" {
		what = "board " + printable(o.Board)
	}
	line := fmt.Sprintf("restored %s as of %s\n%s", what, timeText(o.AsOf), printable(o.Note))
	return reportLine(c, o, strings.TrimSpace(line))
}

type restoreCommand struct {
	File string `arg:"" help:"A file from rung backup, or - for standard input."`

	Board string `help:"Restore only this board, into a region that goes on running."`
	As    string `placeholder:"NAME" help:"With --board: its new name."`
}

// Run reads the file twice, so that a damaged one changes nothing.
func (cmd *restoreCommand) Run(ctx context.Context, c *cli, node *client.Client) error {
	if cmd.As != "" && cmd.Board == "" {
		return errors.New("--as goes with --board")
	}
	file, err := spool.Open(ctx, cmd.File)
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

	if cmd.Board != "" {
		read := func(each func(*stored.BackupChunk) error) (*stored.BackupHead, error) { return pass("reading", each) }
		return cmd.restoreBoard(ctx, c, node, int(head.Shards), read)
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
	return restoreOutcome{Region: head.Region, AsOf: time.Unix(0, head.Time).UTC(), Note: erasures}.report(c)
}

func (cmd *restoreCommand) restoreBoard(
	ctx context.Context, c *cli, node *client.Client, shards int, pass extract.Pass,
) error {
	found, err := extract.Find(pass, shards, cmd.Board)
	if err != nil {
		return err
	}
	name := cmp.Or(cmd.As, cmd.Board)
	err = found.Send(pass, name, rand.Uint64()|1, func(record *stored.BoardRecord) error {
		return node.Trash().RestoreRecord(ctx, stored.Marshal(record))
	})
	if err != nil {
		return fmt.Errorf("the board was not restored: %w", err)
	}
	outcome := restoreOutcome{Region: found.Head.Region, Board: name, AsOf: time.Unix(0, found.Head.Time).UTC()}
	if found.Def.Sharing != nil {
		outcome.Note = "it was global, and is now a regional board with the scores of the backup's region"
	}
	return outcome.report(c)
}
