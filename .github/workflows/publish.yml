# Publishes the images and the Helm chart. docs/kubernetes.md says what to set.
name: Publish

on:
  push:
    tags: ["v*"]

permissions:
  contents: read
  packages: write

jobs:
  publish:
    if: vars.REGISTRY != ''
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      REGISTRY: ${{ vars.REGISTRY }}
      CHART: deploy/helm/rigscope
    steps:
      - uses: actions/checkout@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: azure/setup-helm@v4
      - name: The tag is the chart's version
        run: |
          test "$GITHUB_REF_NAME" = "v$(yq .version "$CHART/Chart.yaml")"
          echo "VERSION=${GITHUB_REF_NAME#v}" >>"$GITHUB_ENV"
      - name: Log in
        env:
          NAME: ${{ secrets.REGISTRY_USER || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$NAME" --password-stdin <<<"$PASSWORD"
          helm registry login "${REGISTRY%%/*}" --username "$NAME" --password-stdin <<<"$PASSWORD"
      - name: The exporter's image
        run: >-
          docker buildx build . --push --target exporter --platform linux/amd64,linux/arm64
          --tag "$REGISTRY/rigscope-exporter:$VERSION"
      - name: The runner's image, with PyTorch to measure GPUs
        run: >-
          docker buildx build . --push --target runner --platform linux/amd64
          --build-arg EXTRAS=train --tag "$REGISTRY/rigscope-runner:$VERSION"
      - name: The chart
        run: |
          yq -i '.image.registry = strenv(REGISTRY)' "$CHART/values.yaml"
          helm lint --strict "$CHART"
          helm package "$CHART"
          helm push "rigscope-$VERSION.tgz" "oci://$REGISTRY/charts"
