package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/rungdb/rung/client"
)

type exportCommand struct {
	Board  string `arg:"" predictor:"board"`
	Format string `enum:"csv,jsonl,parquet" default:"csv" help:"csv, or jsonl or parquet, which carry meta too."`
	readFlags
}

func (cmd *exportCommand) Run(ctx context.Context, c *cli, node *client.Client) error {
	if c.JSON && cmd.Format == "csv" {
		cmd.Format = "jsonl"
	}
	export, err := node.Export(ctx, cmd.Board, cmd.Format, cmd.query())
	if err != nil {
		return err
	}
	defer export.Close()
	warnIfStale(export.Stale)
	var rows io.Reader = export
	if !isTerminal(os.Stdout) && cmd.Format != "parquet" {
		var bar progress
		bar.begin("exporting", int64(export.Total))
		defer bar.end()
		rows = io.TeeReader(export, counter(func(data []byte) { bar.add(bytes.Count(data, []byte("\n"))) }))
	}
	return copyOut(rows, cmd.Format)
}

func copyOut(rows io.Reader, format string) error {
	if format == "parquet" && isTerminal(os.Stdout) {
		return errors.New("parquet is not text; send it to a file with >")
	}
	if _, err := io.Copy(os.Stdout, rows); err != nil {
		return fmt.Errorf("the export is incomplete: %w", err)
	}
	return nil
}
