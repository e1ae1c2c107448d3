# The cheapest tokens from one SGLang, within the objectives. This file has never run against SGLang.
#   MODEL=Qwen/Qwen3-8B PRICE=2.50 rigscope tune examples/tune/sglang.yaml --budget 2h
server:
  command: >
    python3 -m sglang.launch_server --model-path "${MODEL}" --host 127.0.0.1 --port {port}
    --enable-metrics --chunked-prefill-size {chunk} --mem-fraction-static {memory} {mixed}
  start-timeout: 15min
settings:
  chunk: [8192, 2048, 4096]
  memory: [0.85, 0.92]  # a setting that runs out of memory is a result, and the search goes on
  mixed: ["", --enable-mixed-chunk]  # an empty value leaves the argument out
serving:
  concurrency: 64
  duration: 60s
  prompt-tokens: 1024
  output-tokens: 128
  slo: ttft=2s,tpot=50ms
  price-per-hour: ${PRICE}
minimize: cost_per_million_output_tokens
