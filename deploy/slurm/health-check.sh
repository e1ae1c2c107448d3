#!/bin/bash
# Slurm's HealthCheckProgram. It drains this node while `rigscope check` finds a critical problem,
# and returns the node to service when the problem has ended. In slurm.conf:
#   HealthCheckProgram=/usr/local/sbin/rigscope-health-check
#   HealthCheckInterval=60
# It never changes a node that someone else has drained or set down.
set -u

# slurmd gives this program almost no environment.
export PATH=${PATH:-}:/opt/rigscope/bin:/usr/local/bin:/usr/bin:/bin
node=${SLURMD_NODENAME:-$(hostname -s)}
settings=${RIGSCOPE_ENVIRONMENT_FILE:-/etc/rigscope/environment}
prefix="rigscope: "

# The exporter's settings. The file is in systemd's format, so a shell must not run it.
if [[ -r $settings ]]; then
    while IFS= read -r line || [[ $line ]]; do
        [[ $line =~ ^[[:space:]]*([A-Za-z_][A-Za-z0-9_]*)[[:space:]]*=[[:space:]]*(.*[^[:space:]]) ]] || continue
        name=${BASH_REMATCH[1]} value=${BASH_REMATCH[2]}
        [[ $value == \"*\" || $value == \'*\' ]] && value=${value:1:-1}
        export "$name=$value"
    done <"$settings"
fi

verdict=$(rigscope check --brief --fail-on critical)
if [[ ! $verdict =~ ^(ok|warning|critical): ]]; then
    # A broken installation must not drain a whole cluster, or return a faulty node to service.
    message="rigscope check gave no verdict, so $node was left as it is."
    echo "$message" >&2
    logger -t rigscope "$message" 2>/dev/null
    exit 2
fi

described=$(scontrol show node "$node") || exit 2
state=$(sed -n 's/^ *State=\([^ ]*\).*/\1/p' <<<"$described")
reason=$(sed -n 's/^ *Reason=//p' <<<"$described")
[[ $reason == "$prefix"* ]] || [[ ! $reason && ! $state =~ DRAIN|DOWN|FAIL ]] || exit 0

if [[ $verdict == critical:* ]]; then
    wanted=$prefix${verdict#critical: }
    ((${#wanted} > 200)) && wanted="${wanted:0:197}..."
    [[ $reason == "$wanted"* ]] || scontrol update NodeName="$node" State=DRAIN Reason="$wanted"
elif [[ $reason && $state == *DRAIN* ]]; then
    scontrol update NodeName="$node" State=UNDRAIN
fi
