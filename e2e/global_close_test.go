package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rungdb/rung/client"
)

// awaitSeal returns once a region has had time to take in that another has closed period 1: scores that were
// written afterwards have reached all of its shards, several times over.
func awaitSeal(at, from *site) {
	from.comesTo("~/s/periods", `"state":"final"`)
	for round := 1; round <= 3; round++ {
		var events []string
		for i := range 8 {
			events = append(events, fmt.Sprintf(`{"member":"%s-%d","set":%d}`, from.region.Region, i, round))
		}
		from.send("s", "["+strings.Join(events, ",")+"]")
		for i := range 8 {
			path := fmt.Sprintf("~/s/members/%s-%d?scope=global", from.region.Region, i)
			at.comesTo(path, fmt.Sprintf(`"score":%d,`, round))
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
			eu, us, cn := newSites(t)
			boot(eu, us, cn)
			hub, early, late := eu, cn, us
			if c.hubIsFirstByName {
				hub, early = cn, eu
			}
			eu.call("PUT", "/v1/boards/s", `{"global":"sum","reset":{"every":"manual","grace":"0s"}}`)
			for _, s := range []*site{eu, us, cn} {
				// Only their ids order the three who tie.
				s.send("s", `[{"member":"ana","add":3},{"member":"ed","add":1},`+
					`{"member":"bo","add":2,"at":"2020-01-01T00:00:00Z"},`+
					`{"member":"cy","add":2,"at":"2020-01-01T00:00:00Z"},`+
					`{"member":"di","add":2,"at":"2020-01-01T00:00:00Z"}]`)
			}
			allComeTo("~/s/top?scope=global", "1:ana=9 2:bo=6 3:cy=6 4:di=6 5:ed=3 of 5", eu, us, cn)

			late.region.Cut.Store(true)
			hub.call("POST", "/v1/boards/s/periods/1/close", "").is(t, 200, "")
			awaitSeal(hub, early)
			early.region.Cut.Store(true)
			late.region.Cut.Store(false)
			awaitSeal(hub, late)
			if c.hubIsFirstByName {
				hub.comesTo("~/s/periods?scope=global", `"state":"final"`)
			}
			early.erase("bo")
			late.erase("cy")
			early.region.Cut.Store(false)

			checksums := map[string]bool{}
			for _, s := range []*site{eu, us, cn} {
				s.comesTo("~/s/periods?scope=global", `"state":"final"`)
				s.comesTo("~/s/top?scope=global&period=1", c.want)
				periods, _, err := s.client.Periods(patiently(t), "s", client.Query{Global: true})
				must(t, err)
				checksums[periods[0].Checksum] = true
			}
			if len(checksums) != 1 {
				t.Errorf("the regions' checksums are %v", checksums)
			}
			boot(early)
			early.comesTo("~/s/top?scope=global&period=1", c.want)
			early.rung("verify")
		})
	}
}
