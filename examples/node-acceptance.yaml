# Is this GPU node fit for work? Run it on each, then: rigscope compare --fleet suite=node-acceptance
benchmarks:
  - kind: baseline
    gates:
      memory_bandwidth_bytes_per_second_min: ${LEAST_BYTES_PER_SECOND:-50e9}
  - kind: watch # a burn-in on every GPU
    options:
      name: burn-in
      warmup: ${WARMUP_SECONDS:-30}
      command: ${BURN_IN:-torchrun --nproc-per-node gpu -m rigscope train --models mamba2 --size large --epochs 20}
    gates:
      gpu_util_mean_min: 50
    fail-on: [gpu_error, gpu_thermal_throttle, pcie_downgraded, gpu_straggler]
