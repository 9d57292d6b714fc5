package upgrade

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/rungdb/rung/journal/entry"
)

// A NATS JetStream stream is a directory of numbered block files. A record in them is a length (4 bytes), a sequence
// (8), a time (8), the subject's length (2), the subject, if flagged a header's length (4) and the header, the message,
// and a checksum (8). All numbers are little-endian.
const (
	recordHeadBytes = 22
	hasHeaderFlag   = 1 << 31
	checksumBytes   = 8
	maxRecordBytes  = 64 << 20
	// A frame is the format (1 byte), a lineage, a sequence and a writer (8 each), the payload, and an xxh3 of all
	// that.
	frameHeadBytes = 25
)

var le = binary.LittleEndian

type record struct {
	sequence uint64
	time     int64
	subject  string
	message  []byte
}

// frame is what Rung stored as a message. Its own sequence and checksum are trusted, and not JetStream's.
type frame struct {
	entry.Position
	time    int64
	subject string
	payload []byte
}

func decodeFrame(r record) (_ frame, ok bool) {
	data := r.message
	end := len(data) - checksumBytes
	if end < frameHeadBytes || data[0] != Format || le.Uint64(data[end:]) != xxh3.Hash(data[:end]) {
		return frame{}, false
	}
	at := entry.Position{Lineage: le.Uint64(data[1:]), Sequence: le.Uint64(data[9:])}
	return frame{Position: at, time: r.time, subject: r.subject, payload: data[frameHeadBytes:end]}, true
}

// readRecord returns false at the end of a block, or where it breaks off.
func readRecord(block io.Reader) (_ record, ok bool) {
	var head [recordHeadBytes]byte
	if _, err := io.ReadFull(block, head[:]); err != nil {
		return record{}, false
	}
	length := int(le.Uint32(head[:]) &^ hasHeaderFlag)
	if length < recordHeadBytes+checksumBytes || length > maxRecordBytes {
		return record{}, false
	}
	body := make([]byte, length-recordHeadBytes)
	if _, err := io.ReadFull(block, body); err != nil {
		return record{}, false
	}
	fields := fieldReader{rest: body[:len(body)-checksumBytes]}
	r := record{sequence: le.Uint64(head[4:]), time: int64(le.Uint64(head[12:]))}
	r.subject = string(fields.take(int(le.Uint16(head[20:]))))
	if le.Uint32(head[:])&hasHeaderFlag != 0 {
		fields.takeCounted(4)
	}
	r.message = fields.rest
	return r, true
}

// fieldReader takes fields off some bytes. A field that does not fit, and all after it, are empty or 0.
type fieldReader struct{ rest []byte }

func (f *fieldReader) take(length int) (field []byte) {
	if length > len(f.rest) {
		f.rest = nil
		return nil
	}
	field = f.rest[:length]
	f.rest = f.rest[length:]
	return field
}

func (f *fieldReader) number(bytes int) uint64 {
	var padded [8]byte
	copy(padded[:], f.take(bytes))
	return le.Uint64(padded[:])
}

// takeCounted takes a field that follows its length.
func (f *fieldReader) takeCounted(lengthBytes int) []byte { return f.take(int(f.number(lengthBytes))) }

// node is one old data directory.
type node struct {
	files Files
	bytes int64
	// blocks has the numbers of the block files, in order, by the directory of their stream or Raft log.
	blocks map[string][]int
	paths  map[string]bool
}

func listNode(ctx context.Context, files Files) (*node, error) {
	list, err := files.List(ctx)
	n := &node{files: files, blocks: map[string][]int{}, paths: map[string]bool{}}
	for _, file := range list {
		n.paths[file.Path] = true
		if strings.HasPrefix(file.Path, streamsDir) {
			n.bytes += file.Bytes
		}
		dir, name, _ := strings.Cut(file.Path, "/msgs/")
		digits, isBlock := strings.CutSuffix(name, ".blk")
		if number, err := strconv.Atoi(digits); isBlock && err == nil {
			n.blocks[dir] = append(n.blocks[dir], number)
		}
	}
	for _, numbers := range n.blocks {
		slices.Sort(numbers)
	}
	return n, err
}

// readFile returns nothing for a file that is missing.
func (n *node) readFile(ctx context.Context, path string) ([]byte, error) {
	if !n.paths[path] {
		return nil, nil
	}
	return io.ReadAll(&fileReader{ctx: ctx, files: n.files, path: path})
}

// cursor walks through the records of one directory on one node.
type cursor struct {
	ctx    context.Context
	node   *node
	dir    string
	blocks []int
	block  *fileReader
	// err is a failure to read. What is damaged is passed over instead, and shows as a gap.
	err error
}

func (n *node) openCursor(ctx context.Context, dir string) *cursor {
	return &cursor{ctx: ctx, node: n, dir: dir, blocks: n.blocks[dir]}
}

func (c *cursor) nextRecord() (_ record, ok bool) {
	for c.err == nil {
		if c.block != nil {
			if r, ok := readRecord(c.block); ok {
				return r, true
			}
			c.err = c.block.err
		}
		if len(c.blocks) == 0 {
			break
		}
		c.block = &fileReader{ctx: c.ctx, files: c.node.files, path: fmt.Sprintf("%s/msgs/%d.blk", c.dir, c.blocks[0])}
		c.blocks = c.blocks[1:]
	}
	c.block = nil
	return record{}, false
}

// nextFrame returns the zero frame at the end.
func (c *cursor) nextFrame() frame {
	for r, ok := c.nextRecord(); ok; r, ok = c.nextRecord() {
		if f, ok := decodeFrame(r); ok && f.Sequence == r.sequence {
			return f
		}
	}
	return frame{}
}

// union walks through the frames of one stream that any node has, in order and each once. A replica may lag, or have
// lost some.
type union struct {
	cursors []*cursor
	ahead   []frame
}

func openUnion(ctx context.Context, nodes []*node, stream string) *union {
	u := new(union)
	for _, n := range nodes {
		c := n.openCursor(ctx, streamsDir+stream)
		u.cursors = append(u.cursors, c)
		u.ahead = append(u.ahead, c.nextFrame())
	}
	return u
}

func (u *union) next() (least frame, ok bool) {
	for _, f := range u.ahead {
		if f.Sequence != 0 && (least.Sequence == 0 || f.Sequence < least.Sequence) {
			least = f
		}
	}
	for i, c := range u.cursors {
		for u.ahead[i].Sequence != 0 && u.ahead[i].Sequence <= least.Sequence {
			u.ahead[i] = c.nextFrame()
		}
	}
	return least, least.Sequence != 0
}

func (u *union) err() (err error) {
	for _, c := range u.cursors {
		err = cmp.Or(err, c.err)
	}
	return err
}
