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
)

// MaxAccumulated is the most members whose sums an Accumulator holds between flushes.
const MaxAccumulated = 1_000_000

// ErrFull is what Add returns for a new member while the Accumulator holds MaxAccumulated sums.
var ErrFull = errors.New("the accumulator holds its limit of members; flush it")

const (
	maxBoardNameBytes = 128
	maxMemberBytes    = 256
	// maxReportedRefusals bounds the refusals that one error names.
	maxReportedRefusals = 10
)

// Accumulator adds up increments in memory, and sends each member's sum as one event. What it holds is lost if the
// program ends without a flush. It is safe for concurrent use.
type Accumulator struct {
	client *Client

	mu   sync.Mutex
	sums map[sumKey]*big.Rat

	// flushMu lets one flush run at a time, and guards unconfirmed.
	flushMu sync.Mutex
	// unconfirmed holds the events that are not known to be taken. They keep their ids, so that they count once.
	unconfirmed []Event
}

type sumKey struct{ board, member string }

// NewAccumulator returns an empty Accumulator.
func (c *Client) NewAccumulator() *Accumulator { return &Accumulator{client: c} }

// Add adds an amount to a member's sum. It refuses any increment for which the node would refuse a whole flush, so
// that a bad increment loses no others.
func (a *Accumulator) Add(board, member string, amount Score) error {
	if !validBoardName(board) || !validMember(member) {
		return fmt.Errorf("%.130q and %.260q are not a board's name and a member", board, member)
	}
	increment, err := exactValue(amount)
	if err != nil {
		return err
	}
	key := sumKey{board, member}
	a.mu.Lock()
	defer a.mu.Unlock()
	if sum := a.sums[key]; sum != nil {
		sum.Add(sum, increment)
		return nil
	}
	if len(a.sums) == MaxAccumulated {
		return ErrFull
	}
	if a.sums == nil {
		a.sums = map[sumKey]*big.Rat{}
	}
	a.sums[key] = increment
	return nil
}

func validBoardName(name string) bool {
	forbidden := func(r rune) bool { return r == '/' || unicode.IsControl(r) }
	return name != "" && len(name) <= maxBoardNameBytes && utf8.ValidString(name) &&
		!strings.ContainsFunc(name, forbidden)
}

func validMember(member string) bool {
	return member != "" && len(member) <= maxMemberBytes && utf8.ValidString(member)
}

// exactValue reads a score. Like the node, it drops the noise of binary floating point.
func exactValue(score Score) (*big.Rat, error) {
	if whole, err := score.Int64(); err == nil {
		return new(big.Rat).SetInt64(whole), nil
	}
	billionths, err := fixed.Parse(string(score), fixed.MaxDecimals)
	if err != nil {
		return nil, err
	}
	return big.NewRat(billionths, 1e9), nil
}

// Flush sends the sums. Those that may not have been taken are sent again, under the same ids, by the
// next flush. A sum that a board refuses for good is dropped, and is named in the error.
func (a *Accumulator) Flush(ctx context.Context) error {
	a.flushMu.Lock()
	defer a.flushMu.Unlock()
	var resendErr error
	if len(a.unconfirmed) > 0 {
		resendErr = a.sendUnconfirmed(ctx)
		if len(a.unconfirmed) > 0 {
			return resendErr
		}
	}
	for key, sum := range a.takeSums() {
		text := strings.TrimSuffix(strings.TrimRight(sum.FloatString(fixed.MaxDecimals), "0"), ".")
		a.unconfirmed = append(a.unconfirmed, Event{Board: key.board, Member: key.member, Add: Score(text)})
	}
	return errors.Join(resendErr, a.sendUnconfirmed(ctx))
}

func (a *Accumulator) takeSums() map[sumKey]*big.Rat {
	a.mu.Lock()
	defer a.mu.Unlock()
	sums := a.sums
	a.sums = nil
	return sums
}

// sendUnconfirmed writes the unconfirmed events, and keeps those that have to be sent again.
func (a *Accumulator) sendUnconfirmed(ctx context.Context) error {
	sent := a.unconfirmed
	a.unconfirmed = nil
	results, err := a.client.Write(ctx, sent)
	reported := 0
	for i, r := range results {
		switch {
		case r.Outcome == Unknown || problem.Code(r.Code).Resend():
			a.unconfirmed = append(a.unconfirmed, sent[i])
		case r.Outcome == Refused && reported < maxReportedRefusals:
			reported++
			err = errors.Join(err, fmt.Errorf("%s on %s: %w", sent[i].Member, sent[i].Board, r.Err()))
		}
	}
	if err == nil && len(a.unconfirmed) > 0 {
		err = fmt.Errorf("%d sums were turned away for now, and are kept", len(a.unconfirmed))
	}
	return err
}

// Run flushes at intervals, and once more when ctx ends. It passes each flush's error to failed.
func (a *Accumulator) Run(ctx context.Context, every time.Duration, failed func(error)) {
	for running := true; running; {
		select {
		case <-ctx.Done():
			running = false
		case <-time.After(every):
		}
		if err := a.Flush(context.WithoutCancel(ctx)); err != nil {
			failed(err)
		}
	}
}
