package ranking

// lanes is how many indexes are searched in step.
const lanes = 16

// aheadInStep writes each index's count of entries before k to counts, and returns their sum.
// A search is a chain of cache misses; taking the same step in every index before the next,
// with no branch on what was read, lets the processor wait for all of them at once.
func (g Group) aheadInStep(k Key, counts []int) (sum int) {
	var (
		branches [lanes]*branch
		leaves   [lanes]*leaf
		room     [lanes]run
	)
	runs := room[:len(g)]
	for i, x := range g {
		counts[i] = 0
		leaves[i] = x.only
		if x.tree != nil {
			runs[i] = run{scores: x.tree.scores[1:], ties: x.tree.ties[1:]}
		}
	}
	search(runs, k)
	for i, x := range g {
		if t := x.tree; t != nil {
			at := runs[i].at
			if runs[i].tied(k) {
				at = t.branchFor(k).ordinal
			}
			branches[i] = t.ordered[at]
			counts[i] = t.counts.before(at)
		}
	}
	for i, b := range branches[:len(g)] {
		if b != nil {
			runs[i] = run{scores: b.scores[1:b.n], ties: b.ties[1:b.n]}
		}
	}
	search(runs, k)
	for i, b := range branches[:len(g)] {
		if b != nil {
			at := runs[i].at
			if runs[i].tied(k) {
				at = b.leafFor(k, g[i].chunks())
			}
			counts[i] += int(b.before[at])
			leaves[i] = b.leaves[at]
		}
	}
	for i, l := range leaves[:len(g)] {
		if l != nil {
			runs[i] = run{scores: l.scores, ties: l.ties}
		}
	}
	search(runs, k)
	for i, l := range leaves[:len(g)] {
		at := runs[i].at
		if runs[i].tied(k) {
			at = l.search(at, k, g[i].chunks())
		}
		counts[i] += at
		sum += counts[i]
	}
	return sum
}

// run is sorted keys without their members. Those before at are less than the key that is sought.
type run struct {
	scores, ties []int64
	at, open     int
}

// tied reports that only the members can tell where k belongs.
func (r *run) tied(k Key) bool {
	return r.at < len(r.scores) && r.scores[r.at] == k.Score && r.ties[r.at] == k.Tie
}

func bit(b bool) (n int) {
	if b {
		n = 1
	}
	return n
}

// search sets each run's at to the number of its keys that have a lesser score than k, or its score and a
// lesser tie time.
func search(runs []run, k Key) {
	widest := 0
	for i := range runs {
		runs[i].open = len(runs[i].scores)
		widest = max(widest, runs[i].open)
	}
	for ; widest > 0; widest >>= 1 {
		for i := range runs {
			if r := &runs[i]; r.open > 0 {
				r.at += (r.open + 1) >> 1 & -bit(r.scores[r.at+r.open>>1] < k.Score)
				r.open >>= 1
			}
		}
	}
	for i := range runs {
		if r := &runs[i]; r.at < len(r.scores) && r.scores[r.at] == k.Score {
			r.open = len(r.scores) - r.at
			widest = max(widest, r.open)
		}
	}
	for ; widest > 0; widest >>= 1 {
		for i := range runs {
			if r := &runs[i]; r.open > 0 {
				mid := r.at + r.open>>1
				r.at += (r.open + 1) >> 1 & -(bit(r.scores[mid] == k.Score) & bit(r.ties[mid] < k.Tie))
				r.open >>= 1
			}
		}
	}
}
