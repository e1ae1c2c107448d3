#!/bin/bash
# Slurm's Prolog and Epilog. It tells this node's exporter which job holds which GPUs. In slurm.conf:
#   Prolog=/usr/local/sbin/rigscope-allocation
#   Epilog=/usr/local/sbin/rigscope-allocation
#   PrologFlags=Alloc
# It always exits 0, because Slurm drains a node whose prolog or epilog fails.
export PATH=${PATH:-}:/usr/local/bin:/usr/bin:/bin
umask 022
folder=${RIGSCOPE_PATH_ALLOCATIONS:-/run/rigscope/allocations}
file=$folder/slurm-$SLURM_JOB_ID.json

quoted() {
    local text=${1//\\/\\\\}
    text=${text//\"/\\\"}
    printf '"%s"' "${text//[[:cntrl:]]/ }"
}

publish() {
    printf '%s\n' "$1" >"$file.new" && mv -f "$file.new" "$file"
}

prolog() {
    local now gpus=${SLURM_JOB_GPUS:-${CUDA_VISIBLE_DEVICES:-}}
    now=$(date +%s.%3N)
    # Only this variable names MIG instances.
    [[ ${CUDA_VISIBLE_DEVICES:-} == *MIG-* ]] && gpus=$CUDA_VISIBLE_DEVICES
    [[ $gpus && $gpus != NoDevFiles ]] || return
    gpus=$(quoted "$gpus")
    mkdir -p "$folder" || return
    publish "{\"gpus\": [${gpus//,/\", \"}], \"user\": $(quoted "${SLURM_JOB_USER:-}"), \
\"account\": $(quoted "${SLURM_JOB_ACCOUNT:-}"), \"slurm_job\": \"$SLURM_JOB_ID\", \"start\": $now}"
}

epilog() {
    local held
    [[ -f $file ]] && held=$(<"$file") && [[ $held != *'"end": '* ]] || return
    publish "${held%\}}, \"end\": $(date +%s.%3N)}"
    # An ended job's file stays for a while, so that the exporter cannot miss a short job.
    find "$folder" -name 'slurm-*.json' -mmin +15 -exec grep -lZ '"end": ' {} + | xargs -0r rm -f
}

case ${SLURM_SCRIPT_CONTEXT:-} in
prolog_slurmd) prolog ;;
epilog_slurmd) epilog ;;
*) echo "This script is for Prolog and Epilog in slurm.conf." >&2 ;;
esac
exit 0
