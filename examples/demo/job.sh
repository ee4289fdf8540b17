#!/bin/bash
# One job with a different real fault for each node of demo.dag.
export PATH=/usr/bin:/bin
node=$1 retry=$2
site=$(sed -n 's/^GLIDEIN_Site = //p' "$_CONDOR_MACHINE_AD")
memory=$(sed -n 's/^RequestMemory = //p' "$_CONDOR_JOB_AD")
case $node in
    hungry) # Holds 200 MB. With too little, it stays until the pool has noticed.
        head -c 200M /dev/zero | tail | { head -c 1 >/dev/null; sleep $((memory < 210 ? 120 : 2)); } ;;
    slow) sleep 12 ;;
    remote) # The first site that it meets cannot reach its data.
        [ -e bad-site ] || echo "$site" >bad-site
        [ "$site" != "$(cat bad-site)" ] || { echo "no route to the storage at $site" >&2; exit 75; } ;;
    broken) echo "ValueError: the sample has no header (try $retry)" >&2; exit 65 ;;
esac
