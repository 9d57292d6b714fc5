package ranking

// Merger is a k-way merge of lists that are each in order. It holds only the score and tie time of each list's
// head, in a binary heap. The caller keeps the entries, so a member's id is read only to break a full tie.
type Merger struct {
	heap       []head
	restBefore func(a, b int) bool
}

type head struct {
	score, tie int64
	list       int
}

// NewMerger has room for a number of lists. restBefore compares the tails and ids at the heads of two of them.
func NewMerger(lists int, restBefore func(a, b int) bool) Merger {
	return Merger{heap: make([]head, 0, lists), restBefore: restBefore}
}

// Add takes the head of a list that is not empty.
func (m *Merger) Add(list int, score, tie int64) {
	child := len(m.heap)
	m.heap = m.heap[:child+1]
	m.heap[child] = head{score: score, tie: tie, list: list}
	for child > 0 {
		parent := (child - 1) / 2
		if !m.before(&m.heap[child], &m.heap[parent]) {
			return
		}
		m.heap[child], m.heap[parent] = m.heap[parent], m.heap[child]
		child = parent
	}
}

// Len is the number of lists that have entries left.
func (m *Merger) Len() int { return len(m.heap) }

// First is the list whose head comes next.
func (m *Merger) First() (list int) { return m.heap[0].list }

// Advance gives the first list its next head.
func (m *Merger) Advance(score, tie int64) {
	m.heap[0].score = score
	m.heap[0].tie = tie
	m.siftDown()
}

// Drop removes the first list, which has ended.
func (m *Merger) Drop() {
	last := len(m.heap) - 1
	m.heap[0] = m.heap[last]
	m.heap = m.heap[:last]
	m.siftDown()
}

func (m *Merger) siftDown() {
	heap := m.heap
	parent := 0
	for child := 1; child < len(heap); child = 2*parent + 1 {
		if child+1 < len(heap) && m.before(&heap[child+1], &heap[child]) {
			child++
		}
		if !m.before(&heap[child], &heap[parent]) {
			return
		}
		heap[parent], heap[child] = heap[child], heap[parent]
		parent = child
	}
}

func (m *Merger) before(a, b *head) bool {
	if a.score != b.score {
		return a.score < b.score
	}
	if a.tie != b.tie {
		return a.tie < b.tie
	}
	return m.restBefore(a.list, b.list)
}
