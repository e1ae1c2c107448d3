services:
  exporter:
    extends: { file: ../../docker-compose.gpu.yml, service: exporter }
