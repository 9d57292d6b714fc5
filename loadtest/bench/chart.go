package bench

import (
	"fmt"
	"html"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// chart is some lines over the same points.
type chart struct {
	title, x, y string
	logX, logY  bool
	names       []string

	xs []float64
	ys [][]float64 // by point
}

func (c *chart) Add(x float64, ys ...float64) {
	c.xs = append(c.xs, x)
	c.ys = append(c.ys, ys)
}

// scale maps values onto pixels.
func scale(least, most float64, log bool, from, to float64) func(float64) float64 {
	along := func(v float64) float64 { return v }
	if log {
		along = math.Log
	}
	return func(v float64) float64 {
		return from + (to-from)*(along(v)-along(least))/max(along(most)-along(least), 1e-9)
	}
}

func (c *chart) levels() (levels []float64) {
	all := slices.Concat(c.ys...)
	if c.logY {
		lowest := math.Pow10(int(math.Floor(math.Log10(max(slices.Min(all), 0.01)))))
		for v := lowest; len(levels) == 0 || levels[len(levels)-1] < slices.Max(all); v *= 10 {
			levels = append(levels, v)
		}
		return levels
	}
	for step, i := 5*math.Ceil(slices.Max(all)/20), 0.0; i <= 4; i++ {
		levels = append(levels, i*step)
	}
	return levels
}

// draw does nothing without a directory.
func (c *chart) draw(dir, name string) error {
	if dir == "" {
		return nil
	}
	var svg strings.Builder
	text := func(x, y float64, anchor, colour, words string) {
		fmt.Fprintf(&svg, `<text x="%.0f" y="%.0f" text-anchor="%s" fill="%s">%s</text>`+"\n", x, y, anchor, colour,
			html.EscapeString(words))
	}
	levels := c.levels()
	x := scale(c.xs[0], c.xs[len(c.xs)-1], c.logX, 80, 520)
	y := scale(levels[0], levels[len(levels)-1], c.logY, 260, 50)
	svg.WriteString(
		`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 320" width="640" ` +
			`font-family="sans-serif" font-size="12"><rect width="640" height="320" fill="#fff"/>` + "\n",
	)
	text(20, 26, "start", "#111", c.title)
	text(300, 304, "middle", "#555", c.x)
	for _, level := range levels {
		fmt.Fprintf(&svg, `<path d="M80 %.0fH520" stroke="#ddd"/>`, y(level))
		text(72, y(level)+4, "end", "#555", humanize.Ftoa(level)+" "+c.y)
	}
	for _, at := range c.xs {
		text(x(at), 280, "middle", "#555", strings.ReplaceAll(humanize.SIWithDigits(at, 1, ""), " ", ""))
	}
	for line, label := range c.names {
		colour := []string{"#4f4fe0", "#c26a00", "#c22c3a"}[line%3]
		svg.WriteString(`<polyline fill="none" stroke-width="2" stroke="` + colour + `" points="`)
		for i, at := range c.xs {
			fmt.Fprintf(&svg, "%.0f,%.0f ", x(at), y(max(c.ys[i][line], levels[0])))
		}
		svg.WriteString(`"/>`)
		text(535, 60+18*float64(len(c.names)-1-line), "start", colour, label)
	}
	return os.WriteFile(filepath.Join(dir, name), []byte(svg.String()+"</svg>\n"), 0o600)
}
