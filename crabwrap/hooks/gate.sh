# The gate: /bin/sh reads this before each hook. launch/gate.py puts the DAG's own values above it.
#
# It answers for a node that is known to wait, at a twentieth of the cost of starting Python. And it
# answers for a hook that cannot run, which DAGMan would take for a thousand failed attempts.
#
# Arguments: pre or post, the node's key, the hook as it was first found, and the hook's arguments.

crabwrap_hook=crabwrap_$1 crabwrap_key=$2 crabwrap_node=$crabwrap_state/nodes/$2

# PRE leaves both notes: see store/waiting.py. With any doubt, the hook runs.
crabwrap_waits() {
    [ -e "$crabwrap_node.json" ] && [ "$crabwrap_node.wait" -nt "$crabwrap_node.json" ] || return
    {
        read -r crabwrap_dagman crabwrap_policy crabwrap_until crabwrap_keys
        IFS= read -r crabwrap_awaited
    } <"$crabwrap_node.wait" || return
    [ "$crabwrap_dagman" = "$CONDOR_ID" ] && [ ! -e "$crabwrap_awaited" ] || return
    IFS=. read -r crabwrap_up crabwrap_now </proc/uptime || return # `date` would double our cost
    {
        read -r crabwrap_now crabwrap_then crabwrap_current &&
            [ "$crabwrap_current" = "$crabwrap_policy" ] &&
            [ "$crabwrap_then" -le "$crabwrap_up" ] &&
            crabwrap_is_fresh $((crabwrap_up - crabwrap_then)) || return
        crabwrap_now=$((crabwrap_now + crabwrap_up - crabwrap_then))
        [ "$crabwrap_now" -lt "$crabwrap_until" ] && return
        while read -r crabwrap_held crabwrap_until; do
            case " $crabwrap_keys " in
            *" $crabwrap_held "*) [ "$crabwrap_now" -lt "$crabwrap_until" ] && return ;;
            esac
        done
        return 1
    } <"$crabwrap_state/waiting"
}

# DAGMan polls twenty nodes at once. The first to find the shared note old runs its hook, and the
# others go by that note a little longer.
crabwrap_is_fresh() {
    [ "$1" -lt "$crabwrap_fresh_s" ] && return
    if [ "$crabwrap_state/waiting.asked" -nt "$crabwrap_state/waiting" ]; then
        [ "$1" -lt $((2 * crabwrap_fresh_s)) ]
    else
        echo >"$crabwrap_state/waiting.asked"
        return 1
    fi
}
[ "$1" = pre ] && crabwrap_waits 2>/dev/null && exit 4

# Python exits 1 or 2 when it cannot start. So a hook adds 64 to an answer that it means.
while [ $# -gt 0 ] && [ "$1" != --state ]; do shift; done
$crabwrap_hook --gated "$@"
crabwrap_code=$?
[ $crabwrap_code -ge 64 ] && [ $crabwrap_code -le 69 ] && exit $((crabwrap_code - 64))

# From here on as in hooks/trouble.py: defer, for up to limits.trouble.
crabwrap_log() {
    why=$($crabwrap_hook --version 2>&1 >/dev/null | tail -n 1)
    why=${why##*"$0: "}
    printf '%s %s %s: %s. %s\n' "$(date '+%Y-%m-%d %H:%M:%S')" "$crabwrap_key" "$1" \
        "${why:-it ended with status $crabwrap_code}" "$crabwrap_cure" >>"$crabwrap_state/hooks.log"
}
PATH=$PATH:/usr/bin:/bin
marker=$crabwrap_node.trouble
if [ ! -e "$marker" ]; then
    true >"$marker" && crabwrap_log "waits, because its hook failed"
fi
limit=$(sed -n 's/.*"trouble": \([0-9][0-9]*\).*/\1/p' "$crabwrap_state/policy.json")
began=$(date -r "$marker" +%s) &&
    [ $(($(date +%s) - began)) -lt "${limit:-$crabwrap_trouble_s}" ] && exit 4
rm -f "$marker"
crabwrap_log "fails, because its hook failed for longer than limits.trouble"
exit 2
