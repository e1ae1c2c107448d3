# The settings that .env may hold are in docs/stack.md.
name: rigscope

x-hardened: &hardened
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # rotates its logs, unlike the default driver

# The host's processes, name and hardware, in place of the container's own.
x-sees-host: &sees-host
  <<: *hardened
  pid: host
  uts: host
  volumes:
    - /sys:/host/sys:ro
    - /proc:/host/proc:ro
    - /:/host/root:ro # for its machine id, OS name and free disk space
    - data:/data

x-environment: &environment
  RIGSCOPE_PATH_SYSFS: /host/sys
  RIGSCOPE_PATH_PROCFS: /host/proc
  RIGSCOPE_PATH_ROOTFS: /host/root
  RIGSCOPE_TOKEN: ${RIGSCOPE_TOKEN:-}

x-health: &health
  interval: 10s
  timeout: 5s
  retries: 5
  start_period: 60s

services:
  exporter:
    <<: *sees-host
    build: { context: ., target: exporter }
    restart: unless-stopped
    environment:
      <<: *environment
      RIGSCOPE_WEB_PUBLISHED_ADDRESS: ${EXPORTER_BIND:-127.0.0.1}
    ports: ["${EXPORTER_BIND:-127.0.0.1}:24835:24835"]
    healthcheck:
      <<: *health
      test:
        - CMD
        - python
        - -c
        - import http.client as h; c = h.HTTPConnection('127.0.0.1:24835'); c.request('GET', '/-/healthy'); assert c.getresponse().status == 200

  prometheus:
    <<: *hardened
    image: prom/prometheus:v3.14.0
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=${PROMETHEUS_RETENTION:-90d}
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *hardened
    image: grafana/grafana:13.2.6
    restart: unless-stopped
    entrypoint: [sh, /etc/grafana/entrypoint.sh, /run.sh]
    environment:
      GRAFANA_BIND: ${GRAFANA_BIND:-127.0.0.1}
      GRAFANA_PASSWORD: ${GRAFANA_PASSWORD:-}
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PREINSTALL_AUTO_UPDATE: "false"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    ports: ["${GRAFANA_BIND:-127.0.0.1}:3000:3000"]
    volumes:
      - ./grafana/entrypoint.sh:/etc/grafana/entrypoint.sh:ro
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    depends_on:
      prometheus: { condition: service_healthy }
      # Wait for the baseline, so that it has a quiet machine and `up --wait` accepts its exit.
      first-baseline: { condition: service_completed_successfully, required: false }
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:3000/api/health"]

  alertmanager:
    <<: *hardened
    image: prom/alertmanager:v0.34.0
    profiles: [alerts]
    restart: unless-stopped
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address= # a single Alertmanager needs no cluster port
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./prometheus/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:9093/-/ready"]

  first-baseline:
    <<: *sees-host
    build: { context: ., target: runner }
    restart: "no"
    command: [baseline, --if-store-empty, --push, "http://exporter:24835"]
    environment:
      <<: *environment
      no_proxy: exporter
    depends_on:
      exporter: { condition: service_healthy }

  runner:
    <<: *sees-host
    build: { context: ., target: runner, args: { EXTRAS: "${RUNNER_EXTRAS:-}" } }
    profiles: [runner]
    pull_policy: build # `up --build` skips a profile, and its image would go stale
    shm_size: 1gb # for NCCL, between the ranks of one node
    network_mode: host # reaches an Ollama that listens on 127.0.0.1
    environment:
      <<: *environment
      RIGSCOPE_PUSH_URL: ${RIGSCOPE_PUSH_URL:-http://${EXPORTER_BIND:-127.0.0.1}:24835}
      OLLAMA_HOST: ${OLLAMA_HOST:-}
      RIGSCOPE_API_KEY: ${RIGSCOPE_API_KEY:-}

volumes:
  data:
  prometheus:
  grafana:
  alertmanager:
