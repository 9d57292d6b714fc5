package child

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"time"
)

// Node is a running rungd.
type Node struct {
	*Process
	URL string
}

var listeningLine = regexp.MustCompile(`msg=listening url=(\S+)`)

// StartNode runs a command that is or becomes rungd, and returns once it listens.
func StartNode(ctx context.Context, argv ...string) (*Node, error) {
	p, err := Start(argv...)
	if err != nil {
		return nil, err
	}
	if err := p.Await(ctx, func() bool { return listeningLine.MatchString(p.Log()) }); err != nil {
		p.Kill()
		return nil, err
	}
	return &Node{Process: p, URL: listeningLine.FindStringSubmatch(p.Log())[1]}, nil
}

// AwaitReady returns once /readyz answers 200.
func (n *Node) AwaitReady(ctx context.Context) error {
	probe := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	var lastAnswer []byte
	err := n.Await(ctx, func() bool {
		res, err := probe.Get(n.URL + "/readyz")
		if err != nil {
			return false
		}
		defer res.Body.Close()
		lastAnswer, _ = io.ReadAll(res.Body)
		return res.StatusCode == http.StatusOK
	})
	if err != nil {
		return fmt.Errorf("%s%w", lastAnswer, err)
	}
	return nil
}
