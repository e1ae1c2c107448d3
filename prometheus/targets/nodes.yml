# One line for each node's exporter. Prometheus notices a change without a restart.
- targets:
    - exporter:24835
