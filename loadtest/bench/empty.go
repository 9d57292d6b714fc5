package bench

import (
	"context"
	"sync/atomic"

	"github.com/valyala/fasthttp"

	"github.com/rungdb/rung/loadtest/load"
)

// EmptyCommand answers every request at once, on Rung's HTTP library. No server on that library can take more single
// requests on the same machine.
type EmptyCommand struct {
	Listen string `arg:""`
}

// Run carries the command out.
func (cmd *EmptyCommand) Run(ctx context.Context) error {
	server := &fasthttp.Server{Handler: func(http *fasthttp.RequestCtx) { http.SetBodyString("{}") }}
	defer context.AfterFunc(ctx, func() { _ = server.Shutdown() })() // The process ends either way.
	return server.ListenAndServe(cmd.Listen)
}

func startEmpty(ctx context.Context, p load.Population) (*load.Target, error) {
	t := &load.Target{Name: "an empty handler", Population: p, Model: make([]atomic.Int64, p.Size)}
	return t, startOwnServer(ctx, t, "empty")
}
