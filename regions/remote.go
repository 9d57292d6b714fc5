package regions

import (
	"fmt"
	"strings"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/cluster/transport"
)

// MaxRemoteRegions bounds the regions that one region follows.
const MaxRemoteRegions = 31

// RemoteRegion is another region, as --peer gives it.
type RemoteRegion struct {
	Name      string
	addresses []transport.Address
}

// UnmarshalText reads REGION=ADDR[,ADDR…].
func (r *RemoteRegion) UnmarshalText(text []byte) error {
	name, list, found := strings.Cut(string(text), "=")
	if !found {
		return fmt.Errorf("%q is not REGION=HOST:PORT[,HOST:PORT…]", text)
	}
	r.Name = strings.TrimSpace(name)
	for item := range strings.SplitSeq(list, ",") {
		address, err := transport.ParseAddress(strings.TrimSpace(item))
		if err != nil {
			return err
		}
		r.addresses = append(r.addresses, address)
	}
	return CheckName(r.Name)
}

// CheckName refuses a region's name that another region could not write in its --peer.
func CheckName(name string) error {
	if board.CheckName(name) != nil || strings.ContainsAny(name, "=; ") {
		return fmt.Errorf("a region with peers needs a name of 1 to %d bytes without /, =, ; or spaces, found %q",
			board.MaxNameBytes, name)
	}
	return nil
}
