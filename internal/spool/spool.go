// Package spool makes input that can be read only once, such as a pipe, readable again.
package spool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
)

// Create returns an empty temporary file, which lives until it is closed.
func Create() (*os.File, error) {
	file, err := os.CreateTemp("", "rung-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Open returns a regular file itself, and a copy of anything else. - is standard input.
func Open(ctx context.Context, path string) (*os.File, error) {
	if path == "-" {
		return Copy(ctx, os.Stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() {
		return file, nil
	}
	defer file.Close()
	if err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a directory", path)
	}
	return Copy(ctx, file)
}

// Copy reads to the end, into a file from Create.
func Copy(ctx context.Context, from io.Reader) (*os.File, error) {
	file, err := Create()
	if err != nil {
		return nil, err
	}
	copied := make(chan error, 1)
	go func() {
		_, err := io.Copy(file, from)
		copied <- err
	}()
	select {
	case err = <-copied:
	case <-ctx.Done():
	}
	// An interrupt also ends the program that feeds a pipe, which looks like the end of the input.
	if err = errors.Join(err, ctx.Err()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
