"""What every part of the exporter and of the runner may use."""
