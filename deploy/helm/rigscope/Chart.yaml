apiVersion: v2
name: rigscope
description: An exporter for GPU health and usage on each node, with its rules and dashboards.
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.26.0-0"
