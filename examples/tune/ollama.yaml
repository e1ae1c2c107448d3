# Ollama's server settings, for four users. It starts a second Ollama, which reads the same models.
# Unload the first one's models, and set OLLAMA_MODELS if they are not in ~/.ollama/models:
#   MODEL=llama3.2:3b rigscope tune examples/tune/ollama.yaml --budget 20min
server:
  command: ollama serve
  env:
    OLLAMA_HOST: 127.0.0.1:{port}
    OLLAMA_NOPRUNE: 1  # leave the files of the first Ollama alone
    OLLAMA_CONTEXT_LENGTH: 4096
    OLLAMA_NUM_PARALLEL: "{parallel}"
    OLLAMA_FLASH_ATTENTION: "{flash_attention}"
settings:
  parallel: [1, 2, 4]
  flash_attention: [0, 1]
serving:
  model: ${MODEL}
  concurrency: 4
  requests: ${REQUESTS:-12}
  prompt-tokens: ${PROMPT_TOKENS:-256}
  output-tokens: ${OUTPUT_TOKENS:-64}
maximize: output_tokens_per_second
