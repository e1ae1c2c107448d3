name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - run: make test

  stack:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - run: make up
      - name: The first baseline reaches Grafana, under this machine's name
        run: |
          # Panels use this route, which fails if Grafana has not loaded the data source.
          query='{"from": "now-5m", "to": "now", "queries": [{"refId": "A", "instant": true,
            "datasource": {"uid": "prometheus"}, "expr": "rigscope_bench_matmul_flops_per_second"}]}'
          for _ in $(seq 30); do
            curl -fsS --json "$query" http://127.0.0.1:3000/api/ds/query |
              grep -F "\"hostname\":\"$(hostname)\"" && exit 0
            sleep 2
          done
          exit 1
      - name: Every dashboard is provisioned
        run: |
          for file in grafana/dashboards/*.json; do
            curl -fsS -o /dev/null "http://127.0.0.1:3000/api/dashboards/uid/rigscope-$(basename "$file" .json)"
          done
      - name: The runner prints only its JSON, pushes, and leaves a file that is ours
        run: |
          docker compose run --rm -T runner baseline --seconds 1 --json >run.json
          python3 -m json.tool run.json
          docker compose run --rm -T runner report --output report.html
          test -O report.html
          curl -fsS 'http://127.0.0.1:24835/api/v1/runs?limit=0' | grep -F '"total":2'
      - name: Opened up, Grafana takes the new password and no other
        env:
          GRAFANA_BIND: 0.0.0.0
          GRAFANA_PASSWORD: only-for-this-job
        run: |
          make up
          status() { curl -s -o /dev/null -w '%{http_code}' "$@" http://127.0.0.1:3000/api/search; }
          test "$(status)" = 401
          test "$(status -u admin:admin)" = 401
          test "$(status -u "admin:$GRAFANA_PASSWORD")" = 200
      - if: failure()
        run: docker compose logs
