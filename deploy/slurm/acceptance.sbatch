#!/bin/bash
# Tests each node of the allocation, and lists the nodes that differ from the rest:
#   sbatch --nodes=16 deploy/slurm/acceptance.sbatch
# RIGSCOPE_DATA_DIR must be a folder that all the nodes share.
#SBATCH --job-name=rigscope-acceptance
#SBATCH --exclusive
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --time=00:30:00
set -u

accept_node() {
    # A node must have every GPU that Slurm allocated on it.
    export RIGSCOPE_EXPECT_GPUS=${RIGSCOPE_EXPECT_GPUS:-${SLURM_GPUS_ON_NODE:-}}
    # A node that already has a problem is not put under load.
    rigscope check || return
    rigscope run examples/node-acceptance.yaml
}

status=0
srun --label --kill-on-bad-exit=0 --cpu-bind=none bash -c "$(declare -f accept_node); accept_node" ||
    status=1
if ((SLURM_JOB_NUM_NODES > 1)); then
    rigscope compare --fleet "slurm_job=$SLURM_JOB_ID" || status=1
fi
exit $status
