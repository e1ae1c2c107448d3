"""The `rigscope` command: runs benchmarks, keeps their results and pushes them."""
