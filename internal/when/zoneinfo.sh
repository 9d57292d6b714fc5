#!/bin/sh
# Rebuilds zoneinfo.zip from a compiled IANA time zone database, by default the host's. Update the tzdata package
# first. The database is in the public domain. The archive's comment names its version.
set -eu
archive=$(cd "$(dirname "$0")" && pwd)/zoneinfo.zip
cd "${1:-/usr/share/zoneinfo}"
rm -f "$archive"
awk '$1 == "Z" { print $2 } $1 == "L" { print $3 }' tzdata.zi | LC_ALL=C sort | zip -q -9 -X -@ "$archive"
sed -n '1s/^# //p' tzdata.zi | zip -q -z "$archive"
