package board

// Place is where a record lies in its shard's journal. It is part of the stored format.
type Place = uint64

// PlaceOf returns the place of a batch's record. A batch has fewer than 65,536 records.
func PlaceOf(sequence uint64, index int) Place { return sequence<<16 | uint64(index) }

// SequenceOf returns the sequence of the batch that a place is in.
func SequenceOf(place Place) uint64 { return place >> 16 }
