package ranking

// Probe takes the entry at a position of one list, and writes to ahead how many entries each list has before that
// entry. It returns false to end the search.
type Probe func(list, position int, ahead []int) (goOn bool)

// Select finds how many of the first offset entries lie in each of some ordered lists. It is a quickselect whose
// pivot is guessed by proportion. Hashing makes the lists alike, so a few rounds suffice.
//
// If the lists change between probes, the search still narrows, but its answer is only near. It returns nil if a
// probe ends it.
func Select(lists int, sizeOf func(list int) int, offset int, probe Probe) []int {
	// Each list is known to hold from low to high of those entries.
	room := make([]int, 3*lists)
	low := room[:lists]
	high := room[lists : 2*lists]
	ahead := room[2*lists:]
	for list := range high {
		high[list] = sizeOf(list)
	}
	for {
		var settled, open, widest int
		for list := range low {
			settled += low[list]
			open += high[list] - low[list]
			if high[list]-low[list] > high[widest]-low[widest] {
				widest = list
			}
		}
		if offset <= settled {
			return low
		}
		if offset >= settled+open {
			return high
		}
		pivot := low[widest] + (high[widest]-low[widest])*(offset-settled)/open
		if !probe(widest, pivot, ahead) {
			return nil
		}
		pivotOffset := 0
		for list, count := range ahead {
			pivotOffset += count
			ahead[list] = min(max(count, low[list]), high[list])
		}
		if pivotOffset < offset {
			copy(low, ahead)
			low[widest] = min(low[widest]+1, high[widest]) // The pivot itself is among the first offset entries.
		} else {
			copy(high, ahead)
		}
	}
}
