package keys

import (
	"strings"
	"testing"
)

func TestAKeysNameIsOneWordOrQuoted(t *testing.T) {
	const ambiguous = "line 1: want ROLE KEY NAME and nothing after it"
	for _, c := range []struct{ line, name, refusal string }{
		{line: "read s3cret partner", name: "partner"},
		{line: "read\ts3cret\t\"partner ts\" \r", name: "partner ts"},
		{line: `read s3cret "partner"`, name: "partner"},
		{line: `read s3cret "#1 a=b"`, name: "#1 a=b"},
		{line: `read s3cret== zoë's#2`, name: "zoë's#2"},
		{line: `read s3cret partner ts`, refusal: ambiguous},
		{line: `read s3cret partner # until May`, refusal: ambiguous},
		{line: `read s3cret #partner`, refusal: ambiguous},
		{line: `read s3cret partner boards=arena,xp:*`, name: "partner"},
		{line: `read s3cret "my boards=arena"`, name: "my boards=arena"},
		{line: `read s3cret partner board=arena`, refusal: ambiguous},
		{line: `read s3cret partner boards=arena, xp`, refusal: ambiguous},
		{line: `read s3cret partner boards="arena"`, refusal: ambiguous},
		{line: `read s3cret partner boards=`, refusal: "each of boards must be"},
		{line: `read s3cret partner boards=*:daily`, refusal: "each of boards must be"},
		{line: `backup s3cret nightly boards=arena`, refusal: "takes no boards="},
		{line: `player s3cret ana`, refusal: "the role must be"},
		{line: `read s3cret boards=arena`, refusal: "found 2 fields"},
		{line: `read s3cret "partner" ts`, refusal: ambiguous},
		{line: `read s3cret "partner" "ts"`, refusal: ambiguous},
		{line: `read s3cret "partner ts`, refusal: ambiguous},
		{line: `read s3cret 'partner ts'`, refusal: ambiguous},
		{line: "read k1 site\radmin s3cret ops\r", refusal: ambiguous},
		{line: `read "s3cret" partner`, refusal: "only the name may be in quotes"},
		{line: `read s3cret ""`, refusal: "the name must be 1 to 128 bytes"},
		{line: "read s3cret caf\xe9", refusal: "bytes of UTF-8"},
		{line: `read s3cret`, refusal: "found 2 fields"},
	} {
		file, err := Parse(c.line)
		switch {
		case c.refusal == "" && (err != nil || !file.HasName(c.name)):
			t.Errorf("%q gives %v and %v, want the name %q", c.line, file, err, c.name)
		case c.refusal != "" && (err == nil || !strings.Contains(err.Error(), c.refusal)):
			t.Errorf("%q gives %v, want %q", c.line, err, c.refusal)
		case err != nil && strings.Contains(err.Error(), "s3cret"):
			t.Errorf("the error shows the key: %v", err)
		}
	}
}

func TestReplacingKeysKeepsAllowancesAndRevokesWhatIsGone(t *testing.T) {
	ring := NewRing(Rates{Default: 5, ByName: map[string]int{"free": 0, "later": 9}})
	replace := func(text string) {
		file, err := Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		ring.Replace(file)
	}
	replace("read rotated site\nadmin lowered free\nread raised free\nread same other")
	before := map[string]*Key{}
	for _, secret := range []string{"rotated", "lowered", "raised", "same"} {
		before[secret] = ring.Find(secret)
	}
	replace("read successor site\nread lowered free\nadmin raised free\nread same other\nread added later")

	for secret, want := range map[string]bool{"rotated": true, "lowered": true, "raised": false, "same": false} {
		if revoked := before[secret].valid.Err() != nil; revoked != want {
			t.Errorf("the streams of key %s are cut off: %t, want %t", secret, revoked, want)
		}
	}
	if ring.Find("rotated") != nil || ring.Find("lowered").Role != Read || ring.Find("lowered").valid.Err() != nil {
		t.Error("a removed key is still known, or one with a lower role does not work in it")
	}
	if limiter := ring.Find("successor").limiter; limiter != before["rotated"].limiter || limiter.Burst() != 5 {
		t.Error("a name that stayed did not keep its allowance of 5")
	}
	if ring.Find("added").limiter.Burst() != 9 || ring.Find("raised").limiter != nil {
		t.Error("the rates by name do not apply")
	}
}
