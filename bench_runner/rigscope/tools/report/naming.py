"""Short names for runs, made of what tells them apart."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import PurePath

from msgspec.structs import replace

from rigscope.results.views import params_of
from rigscope.terminal.console import plain
from rigscope_exporter.records.catalogue import describe
from rigscope_exporter.records.record import Record

_LOADS = ("concurrency=", "rate=", "speed=")
_MODEL_KINDS = {"ollama", "serving"}
# For the metrics whose title makes sense only above a column.
_PHRASES = {
    "output_tokens_per_second": "output speed",
    "prompt_tokens_per_second": "prompt speed",
    "ttft_seconds": "time to first token",
    "tpot_seconds": "time per token",
    "e2e_latency_seconds": "response time",
    "requests_per_second": "request rate",
    "inputs_per_second": "input rate",
    "requests_failed": "number of failed requests",
    "max_concurrency_meeting_slo": "highest concurrency",
    "step_seconds": "step time",
    "epoch_seconds": "epoch time",
    "load_seconds": "load time",
    "tokens_per_second": "training speed",
    "projected_training_seconds": "projected time",
    "time_to_decode_seconds": "time until decoding",
}


def phrase_of(metric: str, stat: str = "value") -> str:
    """A figure's name inside a sentence."""
    title = describe(metric).title
    phrase = _PHRASES.get(metric, title[0].lower() + title[1:] if title[1:2].islower() else title)
    return phrase if stat == "value" else f"{stat} {phrase}"


def field_of(record: Record) -> tuple[str, str]:
    """Equal for runs that compete. Two models do, but two devices or two commands do not."""
    return record.kind, "" if record.kind in _MODEL_KINDS else record.subject


def setup_of(record: Record) -> tuple[str, ...]:
    """What repeats of a run have in common, apart from their kind and case."""
    tags = (f"{key}={value}" for key, value in sorted((record.tags or {}).items()))
    return (record.subject, record.variant or "", record.hostname, *tags, *_threads(record))


def _threads(record: Record) -> list[str]:
    """Baselines of earlier releases have their numbers of threads only in `params`."""
    params = (record.params or {}) if record.kind == "baseline" else {}
    if "threads=" in record.case:
        return []
    names = sorted(name for name in params if name == "threads" or name.endswith("_NUM_THREADS"))
    return [f"{name}={params[name]}" for name in names]


def without_load(record: Record) -> tuple[str, ...]:
    """The parts of a case that the runs of a sweep share."""
    return tuple(part for part in record.case.split(",") if not part.startswith(_LOADS))


def dataset_namer(records: Iterable[Record]) -> Callable[[Record], Record]:
    """Puts a data set's file name in place of its digest. Different data keep different names."""
    files = {}
    for record in records:
        for part in record.case.split(","):
            if part.startswith("dataset=") and (path := params_of(record).dataset):
                files[part] = PurePath(path).name.replace(",", " ")
    uses = Counter(files.values())
    names = {
        part: f"dataset={name}" + (f" ({part.partition('=')[2]})" if uses[name] > 1 else "")
        for part, name in files.items()
    }
    return lambda r: replace(r, case=",".join(names.get(p, p) for p in r.case.split(",")))


def repeats(records: Sequence[Record]) -> list[list[Record]]:
    groups: dict[tuple[str, ...], list[Record]] = {}
    for record in records:
        groups.setdefault((record.kind, record.case, *setup_of(record)), []).append(record)
    return list(groups.values())


def short_names(parts: Sequence[Sequence[str]]) -> list[str]:
    """Leaves out the parts that all names share. If a name would be empty, first parts stay."""
    shared = set.intersection(*map(set, parts)) if parts else set()
    if any(shared.issuperset(filter(None, own)) for own in parts):
        shared -= {own[0] for own in parts}
    return [plain(" ".join(p for p in own if p and p not in shared)).plain for own in parts]


def names_of(records: Sequence[Record]) -> list[str]:
    return short_names([(*setup_of(record), *record.case.split(",")) for record in records])
