package anomaly

import (
	"fmt"
	"testing"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
)

func TestTheListOfAnomaliesHasTheGreatestOfManySurges(t *testing.T) {
	const steady, surging = 30_000, 20_000
	d := NewDetector(board.Default("b"), 0, 100, 200)
	for i := range steady + surging {
		gain := int64(1)
		if i%5 < 2 {
			gain = int64(100 + i)
		}
		d.Take(
			&stored.Record{
				Event: &stored.Event{Member: fmt.Sprint(i), Op: stored.Op_OP_ADD, Operand: gain, Arrival: 150},
			},
		)
		if i%7000 == 0 {
			d.EndShard()
		}
	}
	list := d.Anomalies()
	if len(list) != MaxAnomalies || list[0].Member != "49996" || list[MaxAnomalies-1].Member != "47500" {
		t.Errorf("%d are listed, from %+v to %+v", len(list), list[0], list[len(list)-1])
	}
}
