#!/bin/sh
# Runs three nodes on loopback until it is interrupted. Its arguments go to each rungd.
set -eu
dir=${CLUSTER_DIR:-data-cluster}
umask 077
mkdir -p "$dir"
[ -s "$dir/secret" ] || od -An -N32 -tx1 /dev/urandom | tr -d ' \n' >"$dir/secret"

pids=
trap 'kill $pids 2>/dev/null || true; wait; exit' INT TERM
for n in 1 2 3; do
  "$(dirname "$0")/../bin/rungd" --name "n$n" --data "$dir/n$n" --listen "127.0.0.1:770$((n - 1))" \
    --cluster-listen "127.0.0.1:77${n}0" --join 127.0.0.1:7710,127.0.0.1:7720,127.0.0.1:7730 \
    --secret-file "$dir/secret" "$@" &
  pids="$pids $!"
  echo "n$n is process $! at http://127.0.0.1:770$((n - 1))"
done
wait
exit 1 # all three have ended by themselves
