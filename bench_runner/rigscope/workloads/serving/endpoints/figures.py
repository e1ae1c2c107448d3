"""The figures that only some kinds of request have."""

from collections import Counter

from rigscope.run.results import Results
from rigscope.workloads.serving.endpoints.output_check import FAULTS, NO_CALL, VALID
from rigscope.workloads.serving.rows import Row


def has_usable_output(row: Row) -> bool:
    return row.output_check not in FAULTS


class EndpointTally:
    """Counts over the requests that succeeded."""

    def __init__(self) -> None:
        self._inputs = self._cut_requests = 0
        self._checks: Counter[str] = Counter()

    def add(self, row: Row) -> None:
        self._inputs += row.inputs or 0
        self._cut_requests += row.is_input_cut
        if row.output_check:
            self._checks[row.output_check] += 1

    def add_figures(self, results: Results, seconds: float) -> None:
        """Call it last, because it removes the figures that do not apply."""
        if self._inputs:
            results.add({"inputs_per_second": self._inputs / seconds})
            results.remove("output_tokens_per_second")
            results.remove("output_tokens")
            results.params.pop("asked_output_tokens", None)
        if self._cut_requests:
            results.params["cut_requests"] = self._cut_requests
        if checks := self._checks:
            results.params["output_checks"] = dict(checks.most_common())
            results.params.pop("asked_output_tokens", None)  # the model chooses where to stop
            if checked := checks.total() - checks[NO_CALL]:
                results.add({"valid_output_ratio": checks[VALID] / checked})
