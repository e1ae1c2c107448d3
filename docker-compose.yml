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
    - &sys /sys:/host/sys:ro
    - &proc /proc:/host/proc:ro
    - &root /:/host/root:ro # for its machine id, OS name and free disk space
    - &data data:/data

x-environment: &environment
  RIGSCOPE_PATH_SYSFS: /host/sys
  RIGSCOPE_PATH_PROCFS: /host/proc
  RIGSCOPE_PATH_ROOTFS: /host/root
  RIGSCOPE_TOKEN: ${RIGSCOPE_TOKEN:-}

# Works in the folder from which Compose was called, as that folder's owner.
x-runner: &runner
  <<: *sees-host
  user: "0:0" # only until the entrypoint has changed to that owner
  cap_add: [CHOWN, SETUID, SETGID]
  read_only: true # a file that is written outside /work would be lost with the container
  tmpfs: ["/scratch:exec,mode=1777"]
  working_dir: /work
  volumes: [*sys, *proc, *root, *data, "${PWD:-.}:/work"]

x-runner-environment: &runner-environment
  <<: *environment
  HOME: /scratch
  TMPDIR: /scratch
  USER: rigscope # the owner has no entry in the image's list of users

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
    extra_hosts: ["host.docker.internal:host-gateway"] # to scrape a model server on this machine
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *hardened
    # From 13.2 on, the Prometheus data source is a plugin, which several releases failed to load.
    image: grafana/grafana:13.1.3
    restart: unless-stopped
    entrypoint: [sh, /etc/grafana/entrypoint.sh, /run.sh]
    environment:
      GRAFANA_BIND: ${GRAFANA_BIND:-127.0.0.1}
      GRAFANA_PASSWORD: ${GRAFANA_PASSWORD:-}
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/home.json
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
    <<: *runner
    build: { context: ., target: baseline }
    restart: "no"
    # It stays idle afterwards, because `up --wait` takes any exit for a failure.
    entrypoint:
      [as-folder-owner, /work, sh, -c, 'rigscope "$$@" && touch ~/done && exec sleep infinity', sh]
    command: [baseline, --if-store-empty, --push, "http://exporter:24835"]
    environment:
      <<: *runner-environment
      no_proxy: exporter
    depends_on:
      exporter: { condition: service_healthy }
      # Grafana is busy while it starts, which would lower the result.
      grafana: { condition: service_healthy, required: false }
    healthcheck:
      <<: *health
      start_period: 10m
      test: [CMD, test, -e, /scratch/done]

  runner:
    <<: *runner
    build: { context: ., target: runner, args: { EXTRAS: "${RUNNER_EXTRAS:-}" } }
    profiles: [runner]
    entrypoint: [as-folder-owner, /work, rigscope]
    command: [--help]
    shm_size: 1gb # for NCCL, between the ranks of one node
    network_mode: host # reaches an Ollama that listens on 127.0.0.1
    environment:
      <<: *runner-environment
      RIGSCOPE_PUSH_URL: ${RIGSCOPE_PUSH_URL:-http://${EXPORTER_BIND:-127.0.0.1}:24835}
      OLLAMA_HOST: ${OLLAMA_HOST:-}
      RIGSCOPE_API_KEY: ${RIGSCOPE_API_KEY:-}

volumes:
  data:
  prometheus:
  grafana:
  alertmanager:
