# Measures throughput and latency at three loads, with enough repeats for `rigscope compare`:
#   rigscope run examples/serving-sweep.yaml --tag build=old
repeats: ${REPEATS:-3}
benchmarks:
  - kind: serving
    options:
      url: ${SERVER_URL:-http://127.0.0.1:8000}
      concurrency: [1, 8, 32]
      duration: ${DURATION:-30}
      output-tokens: ${OUTPUT_TOKENS:-128}
      slo: ${SLO:-ttft=1s,tpot=50ms}  # the suite fails if no concurrency meets it
