global:
  scrape_interval: 5s # Grafana's datasource has the same figure
  evaluation_interval: 15s

rule_files: [rules/*.yml]

alerting:
  alertmanagers:
    - file_sd_configs:
        - files: [alertmanagers/*.yml]

scrape_configs:
  - job_name: rigscope
    file_sd_configs:
      - files: [targets/*.yml]
        refresh_interval: 30s
    relabel_configs:
      - { source_labels: [__meta_filepath], regex: '(.*/)?servers\.yml', action: drop }

  - job_name: model-servers
    # llama-server answers only between two batches.
    scrape_interval: 15s
    scrape_timeout: 14s
    file_sd_configs:
      - files: [targets/servers.yml]
        refresh_interval: 30s
    # A target may be a URL, such as the one that clients use. These rules take it apart.
    relabel_configs:
      - { source_labels: [__address__], regex: '(https?)://.*', target_label: __scheme__ }
      - { source_labels: [__address__], regex: 'https?://(.*)', target_label: __address__ }
      # llama-server's router has metrics for each model. A scrape must not make it load one.
      - { source_labels: [__address__], regex: '.*\?model=(.+)', target_label: __param_model }
      - { source_labels: [__param_model], regex: '(.+)', target_label: model_name }
      - { source_labels: [__param_model], regex: '.+', target_label: __param_autoload, replacement: "false" }
      - { source_labels: [__param_model], regex: '.+', target_label: on_demand, replacement: "true" }
      - source_labels: [__address__]
        regex: '(.+?)(/v1(/.*)?|/metrics)?/?(\?.*)?'
        target_label: __address__
      - source_labels: [__address__]
        regex: '[^/]+(/.+)'
        target_label: __metrics_path__
        replacement: $1/metrics
      # Two servers may differ only in their path or their model.
      - source_labels: [__address__, __param_model]
        separator: /
        regex: '(.+?)/?'
        target_label: instance
      - { source_labels: [instance], regex: '(.+)/prometheus', target_label: instance }
      - { source_labels: [__address__], regex: '([^/]+).*', target_label: __address__ }
