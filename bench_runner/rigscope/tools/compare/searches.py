"""Makes a `--find-max` search comparable: it counts as one run, whose result is its answer."""

import msgspec

from rigscope.results.views import params_of
from rigscope_exporter.records.record import Record

_ANSWER_SUFFIX = "_meeting_slo"


def as_compared(record: Record) -> Record:
    """Each search tries different loads, so the load is removed from the case of its steps."""
    params = params_of(record)
    if not params.find_max:
        return record
    answer = {name: stat for name, stat in record.metrics.items() if name.endswith(_ANSWER_SUFFIX)}
    load = "rate=" if params.rate else "concurrency="
    parts = (f"{load}max" if part.startswith(load) else part for part in record.case.split(","))
    return msgspec.structs.replace(record, case=",".join(parts), metrics=answer)


def has_outcome(compared: Record) -> bool:
    """False for an interrupted run, and for a step of a search that is not its answer."""
    if compared.status == "interrupted":
        return False
    return bool(compared.metrics) or not params_of(compared).find_max
