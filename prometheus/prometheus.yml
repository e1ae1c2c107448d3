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
