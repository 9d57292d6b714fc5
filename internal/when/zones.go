package when

import (
	"archive/zip"
	_ "embed" // for the zone database
	"io/fs"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/rungdb/rung/internal/problem"
)

// zoneArchive is the IANA time zone database; zoneinfo.sh updates it. It is the only source of zones, so that nodes of
// one release agree on when a period ends. time.LoadLocation would prefer $ZONEINFO and the host's files, even to
// those of time/tzdata.
//
//go:embed zoneinfo.zip
var zoneArchive string

// zonesByLowerName loads a zone when it is first asked for. It never changes, so it needs no lock.
var zonesByLowerName = sync.OnceValue(func() map[string]func() *time.Location {
	archive, err := zip.NewReader(strings.NewReader(zoneArchive), int64(len(zoneArchive)))
	if err != nil {
		panic("when: the embedded zone database is damaged: " + err.Error())
	}
	zones := make(map[string]func() *time.Location, len(archive.File))
	for _, file := range archive.File {
		load := func() *time.Location { return loadZone(archive, file.Name) }
		zones[strings.ToLower(file.Name)] = sync.OnceValue(load)
	}
	return zones
})

func loadZone(archive fs.FS, name string) *time.Location {
	data, err := fs.ReadFile(archive, name)
	if err != nil {
		panic("when: the embedded zone database is damaged: " + err.Error())
	}
	zone, err := time.LoadLocationFromTZData(name, data)
	if err != nil {
		panic("when: the embedded zone " + name + " is damaged: " + err.Error())
	}
	return zone
}

// CheckZone refuses a name that is not exactly that of an IANA zone.
func CheckZone(name string) error {
	if StoredZone(name).String() != name {
		return problem.New(problem.InvalidRequest, "timezone %.60q is not one like UTC or Asia/Shanghai", name)
	}
	return nil
}

// storedZones caches StoredZone's answers, which every event on a board with periods needs.
var storedZones sync.Map // name → *time.Location

// StoredZone returns the zone that a stored name stands for. Its String is the IANA name.
//
// Stored definitions may have any name that was a file in some host's zone directory: posix/Europe/Paris, ./Japan, or
// on macOS europe/paris. A name that means nothing on other hosts, such as localtime, is UTC, as is the empty one.
func StoredZone(name string) *time.Location {
	if name == "" {
		return time.UTC
	}
	if zone, ok := storedZones.Load(name); ok {
		return zone.(*time.Location)
	}
	key := strings.ToLower(path.Clean(name))
	key = strings.TrimPrefix(key, "posix/")
	key = strings.TrimPrefix(key, "right/")
	if key == "posixrules" {
		key = "america/new_york"
	}
	load, ok := zonesByLowerName()[key]
	if !ok {
		return time.UTC
	}
	zone := load()
	// Only IANA names are cached, so that requests cannot make the cache grow.
	if zone.String() == name {
		storedZones.Store(name, zone)
	}
	return zone
}
