"""Many benchmarks from one file."""
