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

srun --kill-on-bad-exit=0 --cpu-bind=none \
    rigscope run examples/node-acceptance.yaml --tag "slurm_job=$SLURM_JOB_ID"
gates=$?
rigscope compare --fleet "slurm_job=$SLURM_JOB_ID"
exit $((gates || $?))
