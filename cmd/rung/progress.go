package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

const (
	// barAfter keeps quick work quiet.
	barAfter = 300 * time.Millisecond
	// lineEvery is for logs, where a bar would be noise.
	lineEvery = 5 * time.Second
)

// progress shows long work on standard error: a bar on a terminal, and otherwise a line now and then.
type progress struct {
	doing       string
	done, total int64
	shown       time.Time
	bar         *progressbar.ProgressBar
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

func (p *progress) begin(doing string, total int64) {
	p.end()
	*p = progress{doing: doing, total: max(total, 1), shown: time.Now()}
}

func (p *progress) add(n int) {
	p.done = min(p.done+int64(n), p.total)
	switch waited := time.Since(p.shown); {
	case p.bar != nil:
		_ = p.bar.Set64(p.done) // a bar that cannot be drawn is no reason to stop
	case waited < barAfter:
	case isTerminal(os.Stderr):
		p.bar = progressbar.NewOptions64(
			p.total,
			progressbar.OptionSetDescription(p.doing),
			progressbar.OptionSetWriter(os.Stderr),
			progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionClearOnFinish(),
			progressbar.OptionFullWidth(),
		)
	case waited >= lineEvery:
		p.shown = time.Now()
		fmt.Fprintf(os.Stderr, "%s: %d%%\n", p.doing, 100*p.done/p.total)
	}
}

func (p *progress) end() {
	if p.bar != nil {
		_ = p.bar.Finish()
		p.bar = nil
	}
}

// reading follows a pass over a file.
func (p *progress) reading(doing string, bytes int64, file io.Reader) io.Reader {
	p.begin(doing, bytes)
	return io.TeeReader(file, counter(func(data []byte) { p.add(len(data)) }))
}

type counter func([]byte)

func (c counter) Write(data []byte) (int, error) {
	c(data)
	return len(data), nil
}
