#!/bin/bash
# One training benchmark across two nodes or more, with one record for the job.
#SBATCH --job-name=rigscope-train
#SBATCH --nodes=2
#SBATCH --exclusive
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --time=00:30:00
set -eu

first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
srun --cpu-bind=none torchrun --nnodes "$SLURM_NNODES" --nproc-per-node gpu \
    --rdzv-backend c10d --rdzv-endpoint "$first:29500" --rdzv-id "$SLURM_JOB_ID" \
    -m rigscope train --size large
