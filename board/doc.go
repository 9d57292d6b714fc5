// Package board holds Rung's domain types and the rules that need no state: what a board is, how an
// event changes a score, and how entries are ordered.
//
// Times are Unix nanoseconds, durations are nanoseconds, and scores are in units of the board's last
// decimal. Neither this package nor those beneath it have any I/O, clock, lock or goroutine:
//
//   - shard holds one shard's part of every board.
//   - catalog holds a region's definitions.
//   - calendar, window and counter are the arithmetic of periods, sliding windows and counters.
//   - anomaly finds members whose gains stand out.
//
// Package internal/stored turns these types into their stored forms and back.
package board
