package api

import (
	"bytes"
	"crypto/rand"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/rungdb/rung/memory"
)

func TestParquetRowGroupsAreBoundedInBytes(t *testing.T) {
	const rows, groupBytes = 10_000, 512 * memory.KiB
	var out bytes.Buffer
	err := writeParquet(&out, groupBytes, func(take func(entryRow) error) (err error) {
		for i := 0; i < rows && err == nil; i++ {
			var meta strings.Builder
			for meta.Len() < 500 {
				meta.WriteString(rand.Text())
			}
			err = take(entryRow{Rank: int64(i), Meta: meta.String()})
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	file, err := parquet.OpenFile(bytes.NewReader(out.Bytes()), int64(out.Len()))
	if err != nil {
		t.Fatal(err)
	}
	groups := file.Metadata().RowGroups
	if file.NumRows() != rows || len(groups) > 2*out.Len()/groupBytes {
		t.Errorf("the file has %d rows in %d groups", file.NumRows(), len(groups))
	}
	for i, group := range groups {
		if group.TotalCompressedSize > groupBytes*3/2 {
			t.Errorf("row group %d has %d bytes", i, group.TotalCompressedSize)
		}
	}
}
