# Is this GPU node fit for work? Run it on each, then: rigscope compare --fleet suite=node-acceptance
# The burn-in needs the `train` extra. Set the variables to what the node should have.
benchmarks:
  - kind: baseline
    gates:
      memory_bandwidth_bytes_per_second_min: ${LEAST_BYTES_PER_SECOND:-50e9}
  - kind: burn # what `rigscope check --burn` runs, on every GPU
    unless: ${BURN_IN:-}
    options:
      duration: ${BURN_TIME:-10min}
      device: cuda
    gates: &node
      health_problem_count_max: 0 # the checks of `rigscope check`, during the whole run
      gpu_util_mean_min: 50
      gpu_count_min: ${RIGSCOPE_EXPECT_GPUS:-1}
      gpu_nvlinks_up_min: ${NVLINKS_PER_GPU:-0}
      hca_ports_up_min: ${RIGSCOPE_EXPECT_HCA_PORTS:-0}
      hca_rate_gbps_min: ${RIGSCOPE_EXPECT_HCA_RATE_GBPS:-0}
  - kind: watch # your own burn-in, in place of the one above
    if: ${BURN_IN:-}
    options:
      name: burn-in
      warmup: ${WARMUP_SECONDS:-30}
      command: ${BURN_IN}
    gates: *node
    fail-on: [gpu_straggler]
