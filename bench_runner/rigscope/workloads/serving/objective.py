"""Whether runs met --slo. A sweep is meant to overload, so one load that meets it is enough."""

from collections import defaultdict
from collections.abc import Sequence

from rigscope_exporter.records.record import Record

SERVER_LOST_PARAM = "server_lost"
_LOAD_KEYS = {"concurrency", "rate", "speed"}  # in a case


def has_lost_server(record: Record) -> bool:
    return (record.params or {}).get(SERVER_LOST_PARAM) is True


def meets_objective(record: Record) -> bool:
    return record.status == "ok" and _attained(record) >= _required(record)


def missed_objectives(records: Sequence[Record]) -> list[str]:
    """A message for each set of runs that differ only in their load and all missed --slo."""
    sweeps: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        if (record.params or {}).get("slo"):
            parts = (p for p in record.case.split(",") if p.partition("=")[0] not in _LOAD_KEYS)
            sweeps[f"{record.subject} {','.join(parts)}"].append(record)
    messages = []
    for name, runs in sweeps.items():
        if not any(map(meets_objective, runs)) and (good := [r for r in runs if r.status == "ok"]):
            best = max(good, key=_attained)
            where = " at every load. At best," if len(runs) > 1 else ":"
            messages.append(
                f"{name} missed --slo{where} {100 * _attained(best):.4g}% of the requests met it, "
                f"and {100 * _required(best):g}% must."
            )
    return messages


def _attained(record: Record) -> float:
    stat = record.metrics.get("slo_attainment_ratio")
    return stat.value if stat else 0.0


def _required(record: Record) -> float:
    return float((record.params or {})["slo_attainment"])
