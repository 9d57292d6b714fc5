package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
)

// confirmFlag is shared by the commands that destroy something. It has no variable, which would answer for them all.
type confirmFlag struct {
	Yes bool `short:"y" env:"-" help:"Do not ask first."`
}

var errDeclined = errors.New("nothing was changed")

// confirm asks a question if somebody is there to answer it.
func (f confirmFlag) confirm(ctx context.Context, question string) error {
	if f.Yes || !isTerminal(os.Stdin) {
		return nil
	}
	fmt.Fprint(os.Stderr, question, " [y/N] ")
	answered := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // The end of the input is a no.
		answered <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answered:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errDeclined
}
