# Gives the containers the host's NVIDIA GPUs. `make up` selects this file if it finds a GPU.
x-gpus: &gpus
  deploy:
    resources:
      reservations:
        devices:
          - { driver: nvidia, count: all, capabilities: [gpu, compute, utility] }

services:
  exporter: *gpus
  first-baseline: *gpus
  runner: *gpus
