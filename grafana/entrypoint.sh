#!/bin/sh
# Starts Grafana: open to view on loopback, and behind a password on any other address.
# Its arguments are the command to hand over to.
set -eu

case "$GRAFANA_BIND" in
127.* | "[::1]" | ::1) export GF_AUTH_ANONYMOUS_ENABLED=true ;;
*) export GF_AUTH_ANONYMOUS_ENABLED=false ;;
esac

if [ "$GF_AUTH_ANONYMOUS_ENABLED" = false ] || [ -n "$GRAFANA_PASSWORD" ]; then
    if [ "${#GRAFANA_PASSWORD}" -lt 8 ]; then
        echo "Set GRAFANA_PASSWORD in .env, to 8 characters or more." \
            "It is required once GRAFANA_BIND opens Grafana to other machines." >&2
        exit 2
    fi
    export GF_SECURITY_ADMIN_PASSWORD="$GRAFANA_PASSWORD"
    # Grafana reads that variable on its first start only, and would stay at admin/admin.
    if [ -f "$GF_PATHS_DATA/grafana.db" ]; then
        printf '%s\n' "$GRAFANA_PASSWORD" |
            grafana cli --homepath "$GF_PATHS_HOME" --config "$GF_PATHS_CONFIG" \
                admin reset-admin-password --password-from-stdin
    fi
fi

exec "$@"
