package stored

import (
	"errors"

	"google.golang.org/protobuf/proto"
)

// A part of a checkpoint is cut at PartBytes and a section at sectionBytes. Together they stay under the
// journal's limit of 1 MiB. Requests wait while a section is made and synced, so sections are small.
// Where parts are cut goes into a copy's digest, which nodes of different releases compare.
const (
	PartBytes    = 256 << 10
	sectionBytes = 64 << 10
)

// Marshal encodes a message whose texts are known to be UTF-8.
func Marshal(m proto.Message) []byte {
	data, err := proto.Marshal(m)
	if err != nil {
		panic("stored: text was not checked to be UTF-8: " + err.Error())
	}
	return data
}

// SectionWriter gathers the parts of a checkpoint into sections. After an error it takes nothing more.
type SectionWriter struct {
	write   func(section []byte) error
	section []byte
	err     error
}

// NewSectionWriter passes each section to write, which must not keep the slice.
func NewSectionWriter(write func(section []byte) error) *SectionWriter {
	return &SectionWriter{write: write}
}

// Add encodes a part, and reports whether it is worth going on. Flush returns the error, if any.
func (w *SectionWriter) Add(part *Part) bool {
	if w.err == nil {
		// Encoded protobuf messages merge when they are joined.
		w.section, w.err = proto.MarshalOptions{}.MarshalAppend(w.section, &Section{Parts: []*Part{part}})
	}
	if len(w.section) >= sectionBytes {
		return w.Flush() == nil
	}
	return w.err == nil
}

// Flush writes the last section, and returns the first error that the writer met.
func (w *SectionWriter) Flush() error {
	if w.err == nil && len(w.section) > 0 {
		w.err = w.write(w.section)
		w.section = w.section[:0]
	}
	return w.err
}

// EachPart decodes a section, and passes its parts on in order.
func EachPart(data []byte, take func(*Part) error) error {
	var section Section
	if err := proto.Unmarshal(data, &section); err != nil {
		return err
	}
	for _, part := range section.Parts {
		if err := take(part); err != nil {
			return err
		}
	}
	return nil
}

// Loader is a shard or a catalog, as a restore rebuilds it.
type Loader interface {
	Load(section []byte) error
	Replay(message []byte) error
}

// ApplyTo rebuilds a state from the pieces of a backup. reset must make the state empty.
func (r *Restore) ApplyTo(state Loader, reset func()) error {
	for _, piece := range r.GetPieces() {
		var err error
		switch kind := piece.Kind.(type) {
		case *Piece_Clear:
			reset()
		case *Piece_Section:
			err = state.Load(kind.Section)
		case *Piece_Message:
			err = state.Replay(kind.Message)
		default:
			err = errors.New("a backup has a piece of unknown kind")
		}
		if err != nil {
			return err
		}
	}
	return nil
}
