package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rungdb/rung/client"
)

// awaitRemoteClose returns once a region has had time to take in that another has closed period 1: scores that were
// written afterwards have reached all of its shards, several times over.
func awaitRemoteClose(at, from *peerRegion) {
	from.awaitAnswer("~/s/periods", `"state":"final"`)
	for round := 1; round <= 3; round++ {
		var events []string
		for i := range 8 {
			events = append(events, fmt.Sprintf(`{"member":"%s-%d","set":%d}`, from.region.Name, i, round))
		}
		from.writeScores("s", "["+strings.Join(events, ",")+"]")
		for i := range 8 {
			path := fmt.Sprintf("~/s/members/%s-%d?scope=global", from.region.Name, i)
			at.awaitAnswer(path, fmt.Sprintf(`"score":%d,`, round))
		}
	}
}

// One region, the hub, hears that all have closed the period. The other two do not, and each erases a member.
func TestRegionsAgreeWhenAnErasureRacesAGlobalClose(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		hubIsFirstByName bool
		want             string
	}{
		"the standings are final in one region": {true, "1:ana=9 2:=6 3:=6 4:di=6 5:ed=3 of 5"},
		"the standings are final nowhere":       {false, "1:ana=9 2:di=6 3:ed=3 of 3"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eu, us, cn := newThreeRegions(t)
			restartRegions(eu, us, cn)
			hub := eu
			early := cn
			late := us
			if c.hubIsFirstByName {
				hub = cn
				early = eu
			}
			eu.call("PUT", "/v1/boards/s", `{"global":"sum","reset":{"every":"manual","grace":"0s"}}`)
			for _, s := range []*peerRegion{eu, us, cn} {
				// Only their ids order the three who tie.
				s.writeScores("s", `[{"member":"ana","add":3},{"member":"ed","add":1},`+
					`{"member":"bo","add":2,"at":"2020-01-01T00:00:00Z"},`+
					`{"member":"cy","add":2,"at":"2020-01-01T00:00:00Z"},`+
					`{"member":"di","add":2,"at":"2020-01-01T00:00:00Z"}]`)
			}
			awaitAnswerInAll("~/s/top?scope=global", "1:ana=9 2:bo=6 3:cy=6 4:di=6 5:ed=3 of 5", eu, us, cn)

			late.region.Partitioned.Store(true)
			hub.call("POST", "/v1/boards/s/periods/1/close", "").expect(t, 200, "")
			awaitRemoteClose(hub, early)
			early.region.Partitioned.Store(true)
			late.region.Partitioned.Store(false)
			awaitRemoteClose(hub, late)
			if c.hubIsFirstByName {
				hub.awaitAnswer("~/s/periods?scope=global", `"state":"final"`)
			}
			early.erase("bo")
			late.erase("cy")
			early.region.Partitioned.Store(false)

			checksums := map[string]bool{}
			for _, s := range []*peerRegion{eu, us, cn} {
				s.awaitAnswer("~/s/periods?scope=global", `"state":"final"`)
				s.awaitAnswer("~/s/top?scope=global&period=1", c.want)
				periods, _, err := s.client.Periods(boundedContext(t), "s", client.Query{Global: true})
				must(t, err)
				checksums[periods[0].Checksum] = true
			}
			if len(checksums) != 1 || checksums[""] {
				t.Errorf("the regions' checksums are %v", checksums)
			}
			restartRegions(early)
			early.awaitAnswer("~/s/top?scope=global&period=1", c.want)
			early.rung("verify")
		})
	}
}
