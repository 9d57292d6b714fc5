// Package flags holds what Rung's three programs share on the command line.
package flags

import (
	"cmp"
	"context"
	"math"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize"
)

// Version is set by the Makefile.
var Version = "dev"

// Run is NewParser followed by RunParser.
func Run[T any](name, description string, grammar *T) {
	RunParser(NewParser(name, description, grammar))
}

// NewParser gives every flag of a grammar a RUNG_ variable.
func NewParser[T any](name, description string, grammar *T, options ...kong.Option) *kong.Kong {
	host, _ := os.Hostname()
	return kong.Must(grammar, append(options,
		kong.Name(name),
		kong.Description(description),
		kong.DefaultEnvars("RUNG"),
		kong.Vars{"version": name + " " + Version, "host": cmp.Or(host, "rung")},
	)...)
}

// RunParser parses the arguments, and calls the chosen command's Run with a context that SIGINT or SIGTERM ends. A
// second signal kills the process.
func RunParser(parser *kong.Kong) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	parsed, err := parser.Parse(os.Args[1:])
	parser.FatalIfErrorf(err)
	parsed.BindTo(ctx, (*context.Context)(nil))
	parsed.FatalIfErrorf(parsed.Run())
}

// Size is a number of bytes, given like 512MiB or 2GB.
type Size int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	bytes, err := humanize.ParseBytes(string(text))
	*s = Size(min(bytes, math.MaxInt64))
	return err
}
