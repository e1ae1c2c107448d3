# Which of its Ollama models is this laptop good at? Afterwards: rigscope recommend
benchmarks:
  - kind: baseline
  - kind: ollama # every installed model
    options:
      output-tokens: 64
      repeats: 3
    matrix:
      prompt-tokens: [64, 512]
