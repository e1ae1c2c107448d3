# An extra node: only the exporter, open to your Prometheus. It needs Compose 2.24.4.
#   RIGSCOPE_TOKEN=... docker compose -f deploy/compose/docker-compose.yml up -d
# With NVIDIA GPUs, add: -f deploy/compose/docker-compose.gpu.yml
# To read the kernel log, add: -f deploy/compose/docker-compose.kernel-log.yml
name: rigscope

services:
  exporter:
    extends: { file: ../../docker-compose.yml, service: exporter }
    environment:
      RIGSCOPE_TOKEN: ${RIGSCOPE_TOKEN:?set it to a long random text, since the port is open}
      RIGSCOPE_WEB_PUBLISHED_ADDRESS: 0.0.0.0
    ports: !override ["0.0.0.0:24835:24835"]

volumes:
  data:
