package client

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wait"
)

// MaxAccumulated is the most members whose sums an Accumulator holds between flushes.
const MaxAccumulated = 1_000_000

// ErrFull refuses a further member until there has been a flush.
var ErrFull = errors.New("the accumulator holds its limit of members; flush it")

// Accumulator adds increments up in memory, and sends each member's as one event. What it holds is
// lost with the program. It is safe for concurrent use.
type Accumulator struct {
	client *Client

	mu   sync.Mutex
	sums map[[2]string]*big.Rat // by board and member

	flushing sync.Mutex
	unsure   []Event // sent, with their ids, and not known to be taken
}

// NewAccumulator returns an empty one.
func (c *Client) NewAccumulator() *Accumulator { return &Accumulator{client: c} }

// Add checks what would have a whole flush refused, so that one bad increment costs no others.
func (a *Accumulator) Add(board, member string, amount Score) error {
	badName := strings.ContainsFunc(board, func(r rune) bool { return r == '/' || unicode.IsControl(r) })
	if board == "" || len(board) > 128 || badName || member == "" || len(member) > 256 || !utf8.ValidString(board) || !utf8.ValidString(member) {
		return fmt.Errorf("%.130q and %.260q are not a board's name and a member", board, member)
	}
	whole, err := amount.Int64()
	n := new(big.Rat).SetInt64(whole)
	if err != nil {
		billionths, err := fixed.Parse(string(amount), fixed.MaxDecimals) // which drops float noise
		if n.SetFrac64(billionths, 1e9); err != nil {
			return err
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	switch sum := a.sums[[2]string{board, member}]; {
	case sum != nil:
		sum.Add(sum, n)
	case len(a.sums) == MaxAccumulated:
		return ErrFull
	case a.sums == nil:
		a.sums = map[[2]string]*big.Rat{{board, member}: n}
	default:
		a.sums[[2]string{board, member}] = n
	}
	return nil
}

// Flush sends the sums. Those that may not have been taken are sent again, under the same ids, by the
// next flush. One that a board refuses for good is dropped, and is in the error.
func (a *Accumulator) Flush(ctx context.Context) error {
	a.flushing.Lock()
	defer a.flushing.Unlock()
	var earlier error
	if len(a.unsure) > 0 {
		if earlier = a.send(ctx); len(a.unsure) > 0 {
			return earlier
		}
	}
	a.mu.Lock()
	sums := a.sums
	a.sums = nil
	a.mu.Unlock()
	for key, sum := range sums {
		text := strings.TrimSuffix(strings.TrimRight(sum.FloatString(fixed.MaxDecimals), "0"), ".")
		a.unsure = append(a.unsure, Event{Board: key[0], Member: key[1], Add: Score(text)})
	}
	return errors.Join(earlier, a.send(ctx))
}

func (a *Accumulator) send(ctx context.Context) error {
	results, err := a.client.Write(ctx, a.unsure)
	sent, refused := a.unsure, 0
	a.unsure = nil
	for i, r := range results {
		if r.Outcome == Unknown || problem.Code(r.Code).Retryable() {
			a.unsure = append(a.unsure, sent[i])
		} else if r.Outcome == Refused {
			if refused++; refused <= 10 {
				err = errors.Join(err, fmt.Errorf("%s on %s: %w", sent[i].Member, sent[i].Board, r.Err()))
			}
		}
	}
	if err == nil && len(a.unsure) > 0 {
		err = fmt.Errorf("%d sums were turned away for now, and are kept", len(a.unsure))
	}
	return err
}

// Run flushes at intervals, and once more when ctx ends. It passes each flush's error to failed.
func (a *Accumulator) Run(ctx context.Context, every time.Duration, failed func(error)) {
	for running := true; running; {
		running = wait.Pause(ctx, every)
		if err := a.Flush(context.WithoutCancel(ctx)); err != nil {
			failed(err)
		}
	}
}
