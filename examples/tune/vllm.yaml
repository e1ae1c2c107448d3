# How many users one vLLM can serve within the objectives. This file has never run against vLLM.
#   MODEL=Qwen/Qwen3-8B rigscope tune examples/tune/vllm.yaml --budget 3h
server:
  command: >
    vllm serve "${MODEL}" --host 127.0.0.1 --port {port} --max-model-len 8192
    --max-num-batched-tokens {batched_tokens} --kv-cache-dtype {kv_cache}
  start-timeout: 15min  # the first start compiles the model
settings:
  batched_tokens: [8192, 2048, 16384]
  kv_cache: [auto, fp8]  # fp8 may change the answers, and the result will say so
serving:
  find-max: true
  concurrency: 32  # where each search starts
  prompt-tokens: 1024
  output-tokens: 128
  slo: ttft=2s,tpot=50ms
