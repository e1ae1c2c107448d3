# A GitHub workflow that fails a pull request which makes the server slower. Copy it into
# .github/workflows/, put serving-sweep.yaml at the repository's root, and change what is marked.
name: Benchmark

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency: benchmark # two at once would slow each other

jobs:
  benchmark:
    runs-on: self-hosted # the same hardware each time, with rigscope installed
    env:
      SERVER_URL: http://127.0.0.1:8000 # yours
    steps:
      - uses: actions/checkout@v4
      - name: Start the server # yours
        run: ./start-server.sh
      - uses: actions/cache/restore@v4
        with:
          path: base.json
          key: benchmark-${{ github.sha }}
          restore-keys: benchmark-
      - id: measure
        run: rigscope run serving-sweep.yaml --no-push --json > new.json
      - if: ${{ !cancelled() }} # a run that failed is explained there too
        run: >-
          rigscope compare base.json new.json --allow-missing-base --markdown
          >> "$GITHUB_STEP_SUMMARY"
      # What is merged becomes the base, even if it is slower or drops a case. A failed run never does.
      - if: github.event_name == 'push' && steps.measure.outcome == 'success' && !cancelled()
        id: promote
        run: cp new.json base.json
      - if: steps.promote.outcome == 'success' && !cancelled()
        uses: actions/cache/save@v4
        with:
          path: base.json
          key: benchmark-${{ github.sha }}
      - name: Stop the server # yours
        if: always()
        run: ./stop-server.sh
