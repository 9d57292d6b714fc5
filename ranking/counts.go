package ranking

const countsPerBlock = 32

// runningCounts has the number of entries before each branch. The sums are in two levels, so that reading one takes
// no loop, and a change touches few.
type runningCounts struct {
	// beforeBlock has a sum for each countsPerBlock branches, and withinBlock one for each branch.
	beforeBlock, withinBlock []int32
	total                    int32
}

func (c *runningCounts) reset() {
	*c = runningCounts{beforeBlock: c.beforeBlock[:0], withinBlock: c.withinBlock[:0]}
}

func (c *runningCounts) append(count int) {
	if len(c.withinBlock)%countsPerBlock == 0 {
		c.beforeBlock = append(c.beforeBlock, c.total)
	}
	c.withinBlock = append(c.withinBlock, c.total-c.beforeBlock[len(c.beforeBlock)-1])
	c.total += int32(count)
}

func (c *runningCounts) add(ordinal int, by int32) {
	nextBlock := ordinal/countsPerBlock + 1
	inBlock := c.withinBlock[ordinal+1 : min(nextBlock*countsPerBlock, len(c.withinBlock))]
	for i := range inBlock {
		inBlock[i] += by
	}
	blocks := c.beforeBlock[nextBlock:]
	for i := range blocks {
		blocks[i] += by
	}
	c.total += by
}

func (c *runningCounts) before(ordinal int) int {
	return int(c.beforeBlock[uint(ordinal)/countsPerBlock] + c.withinBlock[ordinal])
}

// locate finds the branch that holds entry number pos, and the entry's number within it.
func (c *runningCounts) locate(pos int) (ordinal, within int) {
	last := len(c.withinBlock) - 1
	for step := firstStep(last + 1); step > 0; step >>= 1 {
		next := min(ordinal+step, last)
		ordinal += (next - ordinal) & -isBelow(uint32(c.before(next)), uint32(pos+1))
	}
	return ordinal, pos - c.before(ordinal)
}
