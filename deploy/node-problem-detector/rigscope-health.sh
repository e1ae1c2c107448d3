#!/bin/bash
# A plugin for node-problem-detector: rigscope-health.sh [critical|warning]
# It prints one line. It exits 0 if the node has no problem of that severity or worse, 1 if it has
# one, and 2 if that is unknown.
# Where `rigscope` is installed, it runs `rigscope check`. The detector's own image has only bash,
# so there it reads the verdict from the node's exporter, at NODE_IP.
set -u
export PATH=${PATH:-}:/opt/rigscope/bin:/usr/local/bin:/usr/bin:/bin

unknown() {
    echo "The node's health is unknown: $1"
    exit 2
}

case ${1:-critical} in
critical) failing=critical ;;
warning) failing='critical|warning' ;;
*) unknown "the argument must be critical or warning." ;;
esac

read_exporter() {
    local host=${NODE_IP:-127.0.0.1} port=${EXPORTER_PORT:-24835} metrics line status='' found=''
    local names=(ok warning critical)
    { exec 3<>"/dev/tcp/$host/$port"; } 2>/dev/null || unknown "no exporter answers at $host:$port."
    printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3
    metrics=$(grep -E '^rigscope_health_(status|problem)[ {]' <&3)
    while IFS= read -r line; do
        if [[ $line =~ ^rigscope_health_status.*\ ([012])(\.0)?$ ]]; then
            status=${names[BASH_REMATCH[1]]}
        elif [[ $line =~ [{,]severity=\"($failing)\" && $line =~ [{,]check=\"([^\"]*)\" ]]; then
            found+=" ${BASH_REMATCH[1]}"
            [[ $line =~ [{,]component=\"([^\"]*)\" ]] && found+=" (${BASH_REMATCH[1]})"
        fi
    done <<<"$metrics"
    [[ $status ]] || unknown "the exporter at $host:$port gave no verdict. Does it need TLS or a password?"
    verdict="$status:${found:- No such problem was found.}"
}

if [[ ! ${NODE_IP:-} ]] && command -v rigscope >/dev/null; then
    verdict=$(rigscope check --brief)
else
    read_exporter
fi
[[ $verdict =~ ^(ok|warning|critical): ]] || unknown "rigscope check gave no verdict."
echo "$verdict"
[[ ! $verdict =~ ^($failing): ]]
