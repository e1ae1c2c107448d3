#!/bin/sh
# `make up`: selects the GPU file on a host with NVIDIA GPUs, then starts the stack.
set -eu

if ! docker compose version >/dev/null 2>&1; then
    echo "Docker with Compose is needed for this. \`make run\` works without it." >&2
    exit 2
fi

if nvidia-smi -L 2>/dev/null | grep -q '^GPU '; then
    if ! grep -qs '^COMPOSE_FILE=' .env; then
        printf '\nCOMPOSE_FILE=docker-compose.yml:docker-compose.gpu.yml\n' >>.env
        echo "Found NVIDIA GPUs, and selected docker-compose.gpu.yml in .env."
        echo "They need the NVIDIA Container Toolkit."
    elif ! grep -q '^COMPOSE_FILE=.*docker-compose.gpu.yml' .env; then
        echo "Found NVIDIA GPUs. To use them, add docker-compose.gpu.yml to COMPOSE_FILE in .env."
    fi
fi

up() {
    if ! docker compose up --detach --wait "$@"; then
        docker compose logs --tail 5 >&2
        exit 1
    fi
}

# Compose builds every image before it starts anything, so Grafana goes first, by itself.
up grafana
dashboards="Dashboards: http://$(docker compose port grafana 3000)"
echo "$dashboards (the first result follows)"
up --build
# A `run` that has to build its image prints the build's progress among its own output.
docker compose build runner
echo "$dashboards"
echo "Benchmarks: docker compose run --rm runner --help"
