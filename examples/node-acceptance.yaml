# Is this GPU node fit for work? Run it on each, then: rigscope compare --fleet suite=node-acceptance
# The burn-in needs the `train` extra. Set the variables to what the node should have.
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
      gpu_count_min: ${RIGSCOPE_EXPECT_GPUS:-1}
      gpu_faulty_count_max: 0
      gpu_nvlinks_up_min: ${NVLINKS_PER_GPU:-0}
      hca_ports_up_min: ${RIGSCOPE_EXPECT_HCA_PORTS:-0}
      hca_rate_gbps_min: ${RIGSCOPE_EXPECT_HCA_RATE_GBPS:-0}
    fail-on: [gpu_error, gpu_thermal_throttle, pcie_downgraded, gpu_straggler]
