// Package env is how time and randomness enter the server. Nothing beneath cmd/ reads the wall clock
// or a random source by itself, so a test can run any part of it on a clock that the test moves.
package env

import (
	"context"
	cryptorand "crypto/rand"
	"encoding/binary"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/jonboulle/clockwork"
)

// Env is safe for concurrent use, and is passed by value.
type Env struct {
	// Clock is this machine's. Events and periods go by the region's time, which package clock derives from it.
	Clock clockwork.Clock
	// Rand is fit for keys, unless it comes from Fake.
	Rand *rand.Rand
}

// System returns the machine's clock and its secure random source.
func System() Env { return Env{Clock: clockwork.NewRealClock(), Rand: rand.New(secureSource{})} }

// Fake returns a clock that moves only when it is told to, and random numbers that follow from a seed.
func Fake(seed uint64) (Env, *clockwork.FakeClock) {
	clock := clockwork.NewFakeClockAt(time.Date(2027, time.January, 1, 12, 0, 0, 0, time.UTC))
	return Env{Clock: clock, Rand: rand.New(&seededSource{source: rand.NewPCG(seed, 0)})}, clock
}

// RandomBytes returns n random bytes.
func (e Env) RandomBytes(n int) []byte {
	data := make([]byte, 0, n+8)
	for len(data) < n {
		data = binary.LittleEndian.AppendUint64(data, e.Rand.Uint64())
	}
	return data[:n:n]
}

// Sleep waits for some time. It returns false if ctx ends first.
func (e Env) Sleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return ctx.Err() == nil
	}
	timer := e.Clock.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return false
	case <-timer.Chan():
		return true
	}
}

// Every calls do after each interval, until ctx ends.
func (e Env) Every(ctx context.Context, interval time.Duration, do func(now time.Time)) {
	ticker := e.Clock.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.Chan():
			do(now)
		}
	}
}

type secureSource struct{}

func (secureSource) Uint64() uint64 {
	var data [8]byte
	_, _ = cryptorand.Read(data[:]) // It is documented never to fail.
	return binary.LittleEndian.Uint64(data[:])
}

type seededSource struct {
	mu     sync.Mutex
	source rand.Source
}

func (s *seededSource) Uint64() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.source.Uint64()
}
