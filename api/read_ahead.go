package api

import (
	"iter"

	"github.com/rungdb/rung/board"
)

const (
	// aheadChunkBytes of entries are passed from one goroutine to the other at a time, and aheadChunks are in use.
	aheadChunkBytes = 96 << 10
	aheadChunks     = 3
	readAheadBytes  = aheadChunks * aheadChunkBytes
	// entryBytes is the memory of an entry besides its texts.
	entryBytes = 160
)

// readAhead passes entries to take while another goroutine reads the next, so that an export can use two cores. That
// goroutine has ended when readAhead returns.
func readAhead(entries iter.Seq[board.Entry], take func(*board.Entry) error) error {
	filled := make(chan []board.Entry, aheadChunks)
	emptied := make(chan []board.Entry, aheadChunks)
	for range aheadChunks {
		emptied <- nil
	}
	var readErr error
	go func() {
		defer close(filled)
		readErr = recovered(func() error {
			fillChunks(entries, emptied, filled)
			return nil
		})
	}()
	defer func() {
		close(emptied)
		for open := true; open; {
			_, open = <-filled
		}
	}()
	for chunk := range filled {
		for i := range chunk {
			if err := take(&chunk[i]); err != nil {
				return err
			}
		}
		emptied <- chunk[:0]
	}
	return readErr
}

// fillChunks stops early once emptied is closed and has no chunk left.
func fillChunks(entries iter.Seq[board.Entry], emptied <-chan []board.Entry, filled chan<- []board.Entry) {
	chunk := <-emptied
	bytes := 0
	for entry := range entries {
		chunk = append(chunk, entry)
		bytes += entryBytes + len(entry.Member) + len(entry.Meta) + len(entry.Profile) + len(entry.Segments)
		if bytes < aheadChunkBytes {
			continue
		}
		filled <- chunk
		var isWanted bool
		if chunk, isWanted = <-emptied; !isWanted {
			return
		}
		bytes = 0
	}
	filled <- chunk
}
