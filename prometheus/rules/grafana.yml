# Put the address at which people open your Grafana in `url`, with no slash at its end.
# The `dashboard_url` of every alert begins with it.
groups:
  - name: rigscope-grafana
    rules:
      - record: fleet:rigscope_grafana:info
        expr: vector(1)
        labels:
          url: http://127.0.0.1:3000
