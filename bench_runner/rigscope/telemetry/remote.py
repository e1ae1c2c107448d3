"""Reads another node's exporter."""

from http import HTTPStatus

import msgspec
import requests

from rigscope.servers.http import call_exporter, cause_of, refusal_text
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.health.verdict import Health
from rigscope_exporter.probes.readings import Snapshot


class NodeSnapshot(msgspec.Struct):
    hostname: str
    probes: Snapshot
    health: Health | None = None  # an older exporter gives none


def read_node(url: str, token: str) -> NodeSnapshot:
    try:
        # The token is sent only if the exporter asks for it.
        response = call_exporter("GET", url, "snapshot", "")
        if response.status_code == HTTPStatus.UNAUTHORIZED and token:
            response = call_exporter("GET", url, "snapshot", token)
        if response.ok:
            return msgspec.json.decode(response.content, type=NodeSnapshot)
        why = refusal_text(response, token)
    except requests.RequestException as error:
        why = cause_of(error)
    except (msgspec.DecodeError, UnicodeError):
        why = "the server there is not a rigscope exporter"
    raise UsageError(f"No telemetry from {url} ({why}). Start its exporter, or check the URL.")
