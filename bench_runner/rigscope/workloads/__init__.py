"""The benchmarks. Each is a settings struct and a function that measures."""
