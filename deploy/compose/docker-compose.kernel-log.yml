services:
  exporter:
    extends: { file: ../../docker-compose.kernel-log.yml, service: exporter }
