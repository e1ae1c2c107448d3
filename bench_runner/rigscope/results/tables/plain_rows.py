"""Turns table rows that have no `record` column into unverified Ollama records."""

import hashlib
import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec

from rigscope.results.facts import UNVERIFIED
from rigscope.results.tables.cells import decimal_marks, moment_of, number_of, text_of
from rigscope.results.tables.rows import OLLAMA_FIGURES
from rigscope_exporter.records.record import SCHEMA_VERSION, Record, parse_record
from rigscope_exporter.records.units import GIBIBYTE
from rigscope_exporter.records.validation import MAX_LABEL_CHARACTERS

Row = dict[str, Any]

_BOOLEANS = dict.fromkeys(("true", "yes", "y", "t", "1", "1.0"), True)
_BOOLEANS |= dict.fromkeys(("false", "no", "n", "f", "0", "0.0"), False)
_HOST_COLUMNS = ("host_id", "hostname", "host", "machine")
_GPU_COLUMNS = ("hw_gpu_model", "gpu_model", "gpu")
_NUMBER_UNITS = {column: unit for column, _, unit in OLLAMA_FIGURES} | {
    "model_bytes": 1,
    "hw_cpu_cores": 1,
    "hw_cpu_freq_max": 10**9,
    "hw_total_ram_gb": GIBIBYTE,
    "hw_gpu_count": 1,
    "hw_gpu_vram_gb": GIBIBYTE,
}
_MOST_GPUS = 64
_SUMMARY = re.compile(
    r"(?:.* )?\W*(?:(?:sub-?)?totals?|sums?|averages?|avg|means?|median|min(?:imum)?|max(?:imum)?"
    r"|count|overall|summary|std ?dev|stdev|summe|gesamt\w*|mittelwert|moyenne|合计|总计|平均值?)"
    r"(?: (?:of|over|for) .*| ?\(.*\))?\W*|all(?: models)?",
    re.IGNORECASE,
)


class PlainRows:
    """Reads the rows of one table."""

    def __init__(self, first_rows: Iterable[Row]) -> None:
        self._marks = decimal_marks(row.get(name) for row in first_rows for name in _NUMBER_UNITS)
        self._alike: dict[str, dict[int, int]] = {}

    def record(self, row: Row) -> Record:
        model, host = _model(row), _first(row, _HOST_COLUMNS)
        success = text_of(row.get("success")) or "true"
        if (succeeded := _BOOLEANS.get(success.lower())) is None:
            raise ValueError(f"success must be true or false, not {success!r:.40}")
        # Other tools write zero for what they did not measure.
        numbers = {
            column: unit * value
            for column, unit in _NUMBER_UNITS.items()
            if column in row and (value := number_of(row[column], column, self._marks))
        }
        moment, hardware = moment_of(row.get("timestamp")), _hardware(row, numbers)
        hostname = host or _name_for(hardware)
        speed = f"{numbers.get('tokens_per_second', 0):.4g}"  # as a spreadsheet may have rounded it
        facts = {
            "size_bytes": numbers.get("model_bytes"),
            "quantization": _first(row, ("model_quantization", "quantization")),
        }
        fields = {
            "schema_version": SCHEMA_VERSION,
            "run_id": self._run_id(row, moment, (hostname, model, int(moment.timestamp()), speed)),
            "kind": "ollama",
            "subject": model,
            "case": UNVERIFIED,
            "hostname": hostname,
            "status": "ok" if succeeded else "failed",
            "error": text_of(row.get("error_message")),
            "started_at": moment,
            "ended_at": moment,
            "metrics": {
                metric: {"value": numbers[column]}
                for column, metric, _ in OLLAMA_FIGURES
                if column in numbers and succeeded
            },
            "params": {UNVERIFIED: True, "model_size": text_of(row.get("model_size"))}
            | {name: value for name, value in facts.items() if value},
            "inventory": {"host_id": host} | hardware,
        }
        return parse_record(msgspec.json.encode(fields)).record

    def _run_id(self, row: Row, moment: datetime, identity: tuple[object, ...]) -> str:
        """A row has the same id in every file. Identical rows share it only if they have a time."""
        alike = self._alike.setdefault(text := repr(identity), {})
        is_timed = moment.hour or moment.minute or moment.second
        if repeat := alike.setdefault(hash(repr(row)) if is_timed else len(alike), len(alike)):
            text += f"#{repeat}"
        return f"{moment:%Y%m%dT%H%M%S}-{hashlib.sha256(text.encode()).hexdigest()[:12]}"


def _first(row: Row, columns: Iterable[str]) -> str | None:
    return next(filter(None, (text_of(row[column]) for column in columns if column in row)), None)


def _model(row: Row) -> str:
    model, label = text_of(row.get("model_id")), text_of(next(iter(row.values()), None))
    # A word such as Total is in the first column or the model's. But a host may be called max.
    if _is_summary(model) or (_is_summary(label) and not re.search(r"[^\W\d]", model or "")):
        raise ValueError("it sums up other rows")
    if not model:
        raise ValueError("it has no model_id, or more values than there are columns")
    if not any(text_of(cell) for column, cell in row.items() if column != "model_id"):
        raise ValueError("it is a note, with no result")
    return model


def _is_summary(text: str | None) -> bool:
    # "Qwen Max" is a model, whereas "llama3:8b Total" is a spreadsheet's subtotal.
    text = (text or "")[:MAX_LABEL_CHARACTERS]
    return bool(_SUMMARY.fullmatch(text)) and not re.search(r"\w m(?:ax|in)$", text.lower())


def _hardware(row: Row, numbers: dict[str, float]) -> dict[str, Any]:
    gpu_model, vram_bytes = _first(row, _GPU_COLUMNS), numbers.get("hw_gpu_vram_gb")
    if re.fullmatch(r"(?i)no( gpu.*)?|cpu([ -]only)?", gpu_model or ""):
        gpu_model = None
    count = max(1, int(numbers.get("hw_gpu_count", 1)))
    if count > _MOST_GPUS:
        raise ValueError(f"hw_gpu_count must be {_MOST_GPUS} at most")
    gpu = {"model": gpu_model, "memory_bytes": vram_bytes and vram_bytes / count}
    if not vram_bytes:  # an empty cell does not mean that the GPU shares the machine's memory
        gpu["unified_memory"] = bool(re.match(r"(?i)apple|m\d\b", gpu_model or ""))
    cores = numbers.get("hw_cpu_cores")
    return {
        "cpu": {
            "brand": text_of(row.get("hw_cpu_model")),
            "physical_cores": cores and int(cores),
            "max_clock_hertz": numbers.get("hw_cpu_freq_max"),
        },
        "memory_bytes": numbers.get("hw_total_ram_gb"),
        "gpus": [gpu] * count if gpu_model else [],
        "platform": text_of(row.get("hw_platform")),
        "architecture": text_of(row.get("hw_architecture")),
    }


def _name_for(hardware: dict[str, Any]) -> str:
    """Rows that name no host are one machine only if all their hardware columns agree."""
    cpu, gpus = hardware["cpu"], hardware["gpus"]
    vram_bytes = sum(gpu["memory_bytes"] or 0 for gpu in gpus)
    parts = (
        len(gpus) > 1 and f"{len(gpus)} GPUs",
        gpus and gpus[0]["model"],
        vram_bytes and f"{vram_bytes / GIBIBYTE:.4g} GiB VRAM",
        cpu["brand"],
        cpu["physical_cores"] and f"{cpu['physical_cores']} cores",
        cpu["max_clock_hertz"] and f"{cpu['max_clock_hertz'] / 1e9:.3g} GHz",
        hardware["memory_bytes"] and f"{hardware['memory_bytes'] / GIBIBYTE:.4g} GiB RAM",
        hardware["platform"],
        hardware["architecture"],
    )
    return ", ".join(str(part) for part in parts if part)[:MAX_LABEL_CHARACTERS] or "unknown"
