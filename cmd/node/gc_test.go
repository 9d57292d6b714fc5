package main

import "testing"

func TestHeadroomFollowsTheCostOfACycle(t *testing.T) {
	t.Parallel()
	const mib = 1 << 20
	for _, c := range []struct {
		name                        string
		live, objects, recent, want int64
	}{
		{"a small node under load", 20 * mib, 30_000, 5 * mib, 16 * mib},
		{"a small node in a burst", 20 * mib, 30_000, 100 * mib, 48 * mib},
		{"10M members under a light load", 400 * mib, 200_000, mib, 16 * mib},
		{"10M members in a burst", 400 * mib, 200_000, 100 * mib, 100 * mib},
		{"100M members, quiet", 4000 * mib, 1_800_000, 0, 125 * mib},
		{"100M members under load", 4000 * mib, 1_800_000, 2 * mib, 364 * mib},
		{"100M members in a burst", 4000 * mib, 1_800_000, 100 * mib, 768 * mib},
	} {
		if got := headroomFor(c.live, c.objects, c.recent); got != c.want {
			t.Errorf("%s: the headroom is %d MiB, want %d", c.name, got/mib, c.want/mib)
		}
	}
}
