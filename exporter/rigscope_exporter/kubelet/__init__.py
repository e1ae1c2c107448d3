"""Asks kubelet which pod holds which GPU. It runs apart from the exporter, as it needs root."""
