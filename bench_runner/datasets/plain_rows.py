"""A row with only the plain Ollama columns, as an unverified record."""

import hashlib
import itertools
import math
import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from bench_runner.analysis.facts import UNVERIFIED
from bench_runner.datasets.rows import OLLAMA_FIGURES
from exporter.results.record import SCHEMA_VERSION, Record, parse_record
from exporter.results.units import GIBIBYTE

_UNKNOWN = {"", "-", "na", "n/a", "#n/a", "nan", "nat", "none", "null", "unknown"}
_TRUTHS = dict.fromkeys(("true", "yes", "y", "t", "1", "1.0"), True)
_TRUTHS |= dict.fromkeys(("false", "no", "n", "f", "0", "0.0"), False)
_DAY_FORMS = ("%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_SPREADSHEET_DAY_ZERO = datetime(1899, 12, 30, tzinfo=UTC)


def record_from_columns(row: dict[str, Any]) -> Record:
    def text(column: str) -> str | None:
        value = unicodedata.normalize("NFKC", str(row.get(column))).strip()
        return None if value.lower() in _UNKNOWN else value

    def number(column: str, unit: float = 1) -> float | None:
        found = text(column)
        return (
            None
            if found is None
            else unit * _number(found, column, decimal_comma=bool(row.get("decimal_comma")))
        )

    if not (model := text("model_id")):
        raise ValueError("it has no model_id, or more values than there are columns")
    if (succeeded := _TRUTHS.get((text("success") or "true").lower())) is None:
        raise ValueError(f"success must be true or false, not {text('success')!r:.40}")
    # Other tools write zero for what they did not measure.
    figures = {metric: number(column, unit) for column, metric, unit in OLLAMA_FIGURES}
    cores, gpu_model = number("hw_cpu_cores"), text("hw_gpu_model")
    moment = _moment(text("timestamp"))
    fields = {
        "schema_version": SCHEMA_VERSION,
        "kind": "ollama",
        "subject": model,
        "case": UNVERIFIED,
        "hostname": text("host_id") or "unknown",
        "status": "ok" if succeeded else "failed",
        "error": text("error_message"),
        "started_at": moment,
        "ended_at": moment,
        "metrics": {
            name: {"value": value} for name, value in figures.items() if value and succeeded
        },
        "params": {UNVERIFIED: True, "model_size": text("model_size")},
        "inventory": {
            "host_id": text("host_id"),
            "cpu": {
                "physical_cores": cores and int(cores),
                "max_clock_hertz": number("hw_cpu_freq_max", 1e9),
            },
            "memory_bytes": number("hw_total_ram_gb", GIBIBYTE),
            "gpus": [{"model": gpu_model, "memory_bytes": number("hw_gpu_vram_gb", GIBIBYTE)}]
            if gpu_model
            else [],
            "platform": text("hw_platform"),
            "architecture": text("hw_architecture"),
        },
    }
    # Rounded, as a spreadsheet may have done, so that a row keeps its id from file to file.
    identity = (
        fields["hostname"],
        model,
        int(moment.timestamp()),
        f"{figures['output_tokens_per_second'] or 0:.4g}",
    )
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:12]
    return parse_record(
        msgspec.json.encode(fields | {"run_id": f"{moment:%Y%m%dT%H%M%S}-{digest}"})
    ).record


def _number(text: str, column: str, *, decimal_comma: bool) -> float:
    digits = re.sub(r"[\s'_]", "", text)
    if not decimal_comma and re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?", digits):
        digits = digits.replace(",", "")
    elif decimal_comma and re.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+", digits):
        digits = digits.replace(".", "")
    elif "," in digits:
        digits = (
            digits.replace(".", "").replace(",", ".")
            if digits.rfind(",") > digits.rfind(".")
            else digits.replace(",", "")
        )
    with suppress(ValueError):
        if 0 <= (value := float(digits)) < math.inf:
            return value
    raise ValueError(f"{column} must be a number of zero or more, not {text!r:.40}")


def _moment(text: str | None) -> datetime:
    """With no zone it is UTC. A date such as 01/02/2026 could be either of two, and is refused."""
    if text is None:
        return datetime.fromtimestamp(0, UTC)
    if re.fullmatch(r"\d{5}(\.\d+)?", text):
        return _SPREADSHEET_DAY_ZERO + timedelta(seconds=round(86_400 * float(text)))
    if match := re.fullmatch(r"(\d{10})\d*(\.\d*)?", text):
        return datetime.fromtimestamp(int(match[1]), UTC)
    clocks = () if text[:4].isdecimal() else ("", " %H:%M", " %H:%M:%S")  # ISO needs no trying
    for day, clock in itertools.product(_DAY_FORMS, clocks):
        with suppress(ValueError):
            return datetime.strptime(f"{text.replace(',', '')}Z", f"{day}{clock}%z")
    try:
        moment = datetime.fromisoformat(text.replace("/", "-").upper().removesuffix(" UTC"))
    except ValueError:
        raise ValueError(f"timestamp must be like 2026-09-01 09:00:00, not {text!r:.40}") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
