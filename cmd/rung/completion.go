package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"
	"time"

	"github.com/alecthomas/kong"
	"github.com/posener/complete"
	"github.com/willabides/kongplete"

	"github.com/rungdb/rung/client"
)

// Each shell runs rung with the line that is being typed in COMP_LINE, and offers what it prints.
var completionScripts = map[string]string{
	"bash": "complete -o default -C rung rung",
	"zsh": "autoload -U +X compinit bashcompinit\n(( $+functions[compdef] )) || compinit\nbashcompinit\n" +
		"complete -o default -C rung rung",
	"fish": `function __rung_complete
    set -lx COMP_LINE (commandline -cp)
    rung
end
complete -c rung -f -a '(__rung_complete)'
complete -c rung -F -n '__fish_seen_subcommand_from import apply backup restore'`,
}

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (cmd *completionCommand) Run() error {
	_, err := fmt.Println(completionScripts[cmd.Shell])
	return err
}

// completeIfAsked ends the program if a shell has run it for completions.
func completeIfAsked(parser *kong.Kong) {
	kongplete.Complete(parser, kongplete.WithPredictor("board", complete.PredictFunc(predictBoards)))
}

// A shell puts a completion on the line as it is, so other names are not offered.
var needsNoQuotes = regexp.MustCompile(`^[\pL\pN_.:@+][\pL\pN_.:@+-]*$`)

// predictBoards asks the node that the environment names. A fault only means that nothing is offered.
func predictBoards(typed complete.Args) (names []string) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	c := cli{
		URL: cmp.Or(os.Getenv("RUNG_URL"), defaultURL), Key: os.Getenv("RUNG_KEY"), CAFile: os.Getenv("RUNG_CA_FILE"),
	}
	node, err := c.connect(ctx)
	if err != nil {
		return nil
	}
	boards, _, _ := node.Boards(ctx, client.Query{Prefix: typed.Last})
	for _, b := range boards {
		if needsNoQuotes.MatchString(b.Name) {
			names = append(names, b.Name)
		}
	}
	return names
}
