#!/bin/sh
# Runs three nodes on loopback until it is interrupted: one cluster, or three regions of one node.
# Further arguments go to each rungd.
set -eu
kind=${1:?usage: local.sh cluster|regions [FLAG...]}
shift
dir=${CLUSTER_DIR:-data-$kind}
umask 077
mkdir -p "$dir"
[ -s "$dir/secret" ] || od -An -N32 -tx1 /dev/urandom | tr -d ' \n' >"$dir/secret"

eu=127.0.0.1:7710 us=127.0.0.1:7720 cn=127.0.0.1:7730
pids=
trap 'kill $pids 2>/dev/null || true; wait; exit' HUP INT TERM
for n in 1 2 3; do
  case $kind$n in
  cluster*) name=n$n flags="--join $eu,$us,$cn" ;;
  regions1) name=eu flags="--region eu --peer us=$us --peer cn=$cn" ;;
  regions2) name=us flags="--region us --peer eu=$eu --peer cn=$cn" ;;
  regions3) name=cn flags="--region cn --peer eu=$eu --peer us=$us" ;;
  *) echo "$kind is neither cluster nor regions" >&2 && exit 2 ;;
  esac
  # shellcheck disable=SC2086 # the flags are words
  "$(dirname "$0")/../bin/rungd" --name "$name" --data "$dir/$name" --listen "127.0.0.1:770$((n - 1))" \
    --cluster-listen "127.0.0.1:77${n}0" --secret-file "$dir/secret" $flags "$@" &
  pids="$pids $!"
  echo "$name is process $! at http://127.0.0.1:770$((n - 1))"
done
wait
exit 1 # all three have ended by themselves
