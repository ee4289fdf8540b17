#!/bin/bash
export PATH=$PATH:/usr/bin:/bin
await() { until [ -e "@DAG@/$1" ]; do sleep 0.3; done; }
case $1.$2 in
    big?.0 | running.0) head -c 200M /dev/zero | tail | { head -c 1 >/dev/null; sleep 200; } ;;
    big?.1) await go ;;
    running.1 | resubmitted.1) sleep 1000 ;;
    parked.0 | resubmitted.0) echo "no licence" >&2; exit 77 ;;
    waiting.0) echo "storage is down" >&2; exit 75 ;;
    failed.*) await go; echo "ValueError: bad sample" >&2; exit 1 ;;
    hopeless.*) await go-later; echo "ValueError: bad sample" >&2; exit 1 ;;
    first.0) await go-last ;;
esac
