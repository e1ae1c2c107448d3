"""A record without what names a machine or its owner."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from bench_runner.analysis.facts import dig
from exporter.redact import MASK, anonymise, own_name_pattern
from exporter.results.record import Finding, Record

# Any other text among the settings may be a path, an address, a command or a prompt.
_HARMLESS_TEXTS = {
    *("quantization", "digest", "architecture", "engine", "engine_version", "dtype", "model_size"),
    *("ollama_version", "rigscope_version", "torch", "cuda", "numpy", "gpu", "device", "precision"),
    *(
        "size",
        "models",
        "endpoint",
        "arrival",
        "slo",
        "tokens_counted_by",
        "bottleneck",
        "samples_are",
    ),
}
_PATH = re.compile(r"^(?:[~.]*|[A-Za-z]:)[/\\].*[/\\](?=.)|^(?:[^/]+\.[^/]+|[^/]+:\d+)/(?:.*/)?")
_ADDRESS = re.compile(r"\b\d{1,3}(?:\.\d{1,3}){3}\b|\w+://\S+")


def anonymous(record: Record, own_names: Sequence[str]) -> Record:
    host_id = str(dig(record.inventory, "host_id") or _digest(record.hostname))
    if dig(record.params, "anonymous") is True:
        return record
    names = [
        *own_names,
        record.hostname,
        str(dig(record.inventory, "hostname") or ""),
        *(record.nodes or ()),
    ]
    own_name = own_name_pattern(names)

    def label(text: str | None) -> str | None:
        parts = (_PATH.sub("", part) for part in re.split(r"([\s,=]+)", text or ""))
        return text and own_name.sub(MASK, _ADDRESS.sub(MASK, "".join(parts)))

    try:
        inventory = anonymise(record.inventory, names)
    except (TypeError, AttributeError):  # another program's, in a shape of its own
        inventory = None
    return msgspec.structs.replace(
        record,
        run_id=_digest(record.run_id) if own_name.search(record.run_id) else record.run_id,
        hostname=host_id,
        subject=label(record.subject) or MASK,
        case=label(record.case) or "",
        variant=label(record.variant),
        group_id=record.group_id and _digest(record.group_id),
        error=anonymise({"error": record.error}, names)["error"],
        inventory=inventory,
        params=_settings(record.params or {}) | {"anonymous": True},
        findings=[Finding(finding.code, finding.severity) for finding in record.findings or ()],
        nodes=None,
        tags=None,
        telemetry=None,
    )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _settings(params: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _settings(value) if key == "server" and isinstance(value, dict) else value
        for key, value in params.items()
        if (key == "server" and isinstance(value, dict))
        or (isinstance(value, int | float) and key != "pid")
        or (key in _HARMLESS_TEXTS and isinstance(value, str) and not re.search(r"[/\\]", value))
    }
