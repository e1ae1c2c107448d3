"""Removes from records whatever names a machine or its owner, or could confirm a guess at them."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from rigscope.results.anonymous import harmless
from rigscope.results.anonymous.pseudonyms import Pseudonyms, is_pseudonym
from rigscope.results.facts import host_id_of, model_name_of
from rigscope.results.views import inventory_of, params_of
from rigscope.speed.sources import stored_shape
from rigscope_exporter.common.redact import MASK, own_name_pattern
from rigscope_exporter.records.limit import limit_of
from rigscope_exporter.records.record import Finding, Record
from rigscope_exporter.records.validation import MAX_LABEL_CHARACTERS

# Other run ids were typed by a user, or are digests of a folder's or a host's name.
_RANDOM_RUN_ID = re.compile(r"\d{8}T\d{6}-[0-9a-f]{6}")
_KEYED_HOST_ID = re.compile(r"[0-9a-f]{16}")
_FIELD = re.compile(r"[a-z][a-z0-9_]{0,63}")
_DIGESTS_IN_CASES = {"text", "dataset", "command"}  # of a prompt, a file and a command line
_KINDS_WITH_MODELS = {"ollama", "serving"}
_IDENTIFYING_NUMBERS = re.compile(r"(?:^|_)(?:[pug]?id|port|serial)$")
_TUNING_VARIABLE = re.compile(r"(?:CUDA|NCCL|OLLAMA|OMP|MKL|HIP|ROCR|TORCH|VLLM|SGLANG)_[A-Z0-9_]+")

_own_name = functools.lru_cache(maxsize=4096)(own_name_pattern)


class Anonymiser:
    """Copies only the parts of a record that are known to be harmless. It is idempotent."""

    def __init__(self, records: Iterable[Record], data_dir: Path, own_names: Sequence[str]) -> None:
        self._pseudonyms, self._own_names = Pseudonyms(data_dir), own_names
        self._full_names: dict[str, set[str]] = defaultdict(set)
        for record in records:
            if model := _model_of(record):
                self._full_names[self._short_name(model, record)].add(model)

    @property
    def model_names(self) -> list[str]:
        """The only free text that stays, since results mean nothing without it."""
        return sorted(name for name in self._full_names if not is_pseudonym(name))

    def record(self, record: Record) -> Record:
        own_name, model = self._own_name(record), _model_of(record)
        host_id, params = self._host_id(record), _settings(record.params or {})
        if shape := stored_shape(record.params or {}):  # it holds only numbers
            params["model_shape"] = msgspec.json.decode(msgspec.json.encode(shape))
        subject = self._label(record.subject, own_name)
        if model:
            params["model"] = self._model_name(model, record)
            subject = params["model"] if model == record.subject else subject
        is_random = _RANDOM_RUN_ID.fullmatch(record.run_id)
        return Record(
            schema_version=record.schema_version,
            run_id=record.run_id if is_random else self._pseudonyms.of(record.run_id),
            kind=self._kind(record.kind, own_name),
            subject=subject,
            case=self._case(record.case, own_name),
            variant=record.variant and self._label(record.variant, own_name),
            hostname=host_id,
            status=record.status,
            error=harmless.cause_of(record.error),
            started_at=record.started_at,
            ended_at=record.ended_at,
            metrics=record.metrics,
            sources={
                metric: source
                for metric, source in (record.sources or {}).items()
                if metric in record.metrics and _FIELD.fullmatch(source)
            },
            group_id=record.group_id and self._pseudonyms.of(record.group_id),
            params=params | {"anonymous": True},
            inventory=record.inventory and anonymous_inventory(record.inventory, host_id),
            findings=[
                Finding(finding.code, finding.severity)
                for finding in record.findings or ()
                if _FIELD.fullmatch(finding.code) and _FIELD.fullmatch(finding.severity)
            ],
            limit=_limit_without_texts(record),
            accepted_as_base=record.accepted_as_base,
        )

    def _own_name(self, record: Record) -> re.Pattern[str]:
        names = (record.hostname, inventory_of(record).hostname or "")
        return _own_name((*self._own_names, *names, *(record.nodes or ())))

    def _host_id(self, record: Record) -> str:
        """An id that rigscope made is a keyed hash already. An id from a table may be a name."""
        host_id = str(inventory_of(record).host_id)
        if _KEYED_HOST_ID.fullmatch(host_id) and not params_of(record).unverified:
            return host_id
        return self._pseudonyms.of(host_id_of(record))

    def _label(self, text: str, own_name: re.Pattern[str]) -> str:
        is_harmless = harmless.is_plain_label(text) and not own_name.search(text)
        return text if is_harmless else self._pseudonyms.of(text)

    def _kind(self, text: str, own_name: re.Pattern[str]) -> str:
        is_ours = text in {*_KINDS_WITH_MODELS, "baseline", "train", "watch", "pd"}
        return text if is_ours else self._label(text, own_name)

    def _case(self, case: str, own_name: re.Pattern[str]) -> str:
        parts = []
        for part in case.split(","):
            key, equals, value = part.partition("=")
            if not (equals and _FIELD.fullmatch(key)):
                parts.append(self._label(part, own_name))
            elif key in _DIGESTS_IN_CASES and re.search(r"\d", value):
                parts.append(f"{key}={self._pseudonyms.of(value)}")
            else:
                is_number = re.fullmatch(r"\d{1,9}(\.\d+)?", value)
                parts.append(part if is_number else f"{key}={self._label(value, own_name)}")
        text = ",".join(parts)
        return text if len(text) <= MAX_LABEL_CHARACTERS else self._pseudonyms.of(case)

    def _short_name(self, model: str, record: Record) -> str:
        """The model's name without its folder, registry or owner."""
        name = re.split(r"[/\\]", model.rstrip("/\\"))[-1]
        is_name = re.fullmatch(r"[\w .:+*-]{1,200}", name) and "://" not in model
        if not is_name or re.search(r"\d+\.\d+\.\d+\.\d+", name):
            return self._pseudonyms.of(model)
        return name if is_pseudonym(name) else self._own_name(record).sub(MASK, name)

    def _model_name(self, model: str, record: Record) -> str:
        """Two models, such as a/final and b/final, must not get the same name."""
        name = self._short_name(model, record)
        if name != model and len(self._full_names[name]) > 1:
            return f"{name} {self._pseudonyms.of(model)}"
        return name


def _limit_without_texts(record: Record) -> Any:
    if (limit := limit_of(record)) is None:
        return None
    advice = [msgspec.structs.replace(own, change="") for own in limit.advice]
    return msgspec.to_builtins(msgspec.structs.replace(limit, message="", advice=advice))


def _model_of(record: Record) -> str | None:
    if record.kind not in _KINDS_WITH_MODELS:
        return None
    return model_name_of(record)


def _product(text: str) -> str | None:
    """Host names are not masked here: for a host named after its GPU, that would reveal it."""
    return text if harmless.is_product_name(text) else None


def _settings(params: dict[str, Any]) -> dict[str, Any]:
    kept: dict[str, Any] = {}
    for key, value in params.items():
        if key == "server" and isinstance(value, dict):
            kept[key] = _settings(value)
        elif isinstance(value, int | float):
            if _FIELD.fullmatch(key) and not _IDENTIFYING_NUMBERS.search(key):
                kept[key] = value
        elif key in harmless.NAMING_SETTINGS and isinstance(value, str):
            kept[key] = _product(value)
    return kept


def anonymous_inventory(inventory: dict[str, Any], host_id: str | None) -> dict[str, Any]:
    """A copy with only the fields and values that are known to be harmless."""

    def known(value: Any) -> Any:
        if isinstance(value, dict):
            kept = {k: known(v) for k, v in value.items() if k in harmless.INVENTORY_FIELDS}
            return kept | ({"error": harmless.cause_of(value["error"])} if "error" in value else {})
        if isinstance(value, list):
            return list(map(known, value))
        return _product(value) if isinstance(value, str) else value

    def entries(field: str) -> Iterable[tuple[str, str]]:
        found = inventory.get(field)
        return [(k, str(v)) for k, v in found.items()] if isinstance(found, dict) else []

    # The text after the version number may name whoever built the kernel.
    kernel = re.match(r"\d+(?:\.\d+)*", str(inventory.get("kernel")))
    return {
        **known(inventory),
        "host_id": host_id,
        "kernel": kernel and kernel[0],
        "packages": {
            name: version[0]
            for name, text in entries("packages")
            if re.fullmatch(r"[\w-]+", name) and (version := re.match(r"\d+(?:\.\d+)*", text))
        },
        "environment": {
            name: text
            for name, text in entries("environment")
            if _TUNING_VARIABLE.fullmatch(name)
            and not _IDENTIFYING_NUMBERS.search(name.lower())
            and harmless.is_tuning_value(text)
        },
        "probe_problems": {
            probe: harmless.cause_of(text)
            for probe, text in entries("probe_problems")
            if _FIELD.fullmatch(probe)
        },
    }
