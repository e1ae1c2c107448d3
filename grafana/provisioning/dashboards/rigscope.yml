apiVersion: 1
providers:
  - name: rigscope
    folder: rigscope
    type: file
    options:
      path: /etc/grafana/dashboards
