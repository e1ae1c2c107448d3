"""The bounded part of the store that /metrics shows. Kept as text, which takes least memory."""

from collections import defaultdict

from rigscope_exporter.metrics.render import header_of, lines_of
from rigscope_exporter.metrics.results import (
    case_series,
    count_series,
    describe_result_series,
    run_series,
)
from rigscope_exporter.records.record import Case, Record
from rigscope_exporter.store.runs import Store

_PAGE_RUNS = 20

_Lines = dict[str, bytes]  # by metric


class ResultsWindow:
    """Only the store's thread may call its methods. Any may read `exposition` and `latest`."""

    def __init__(self, store: Store, max_cases: int, max_runs: int) -> None:
        self._store, self._max_cases, self._max_runs = store, max_cases, max_runs
        self._cases: dict[Case, _Lines] = {}
        self._runs: dict[str, _Lines] = {}
        self.is_stale = True
        self.exposition = b""
        self.latest: list[Record] = []

    def forget(self, run_id: str, *cases: Case | None) -> None:
        self.is_stale = True
        self._runs.pop(run_id, None)
        for case in filter(None, cases):
            self._cases.pop(case, None)

    def forget_all(self) -> None:
        self.is_stale, self._cases, self._runs = True, {}, {}

    def refresh(self) -> None:
        store = self._store
        cases, stored_cases = store.latest_cases(self._max_cases)
        run_ids, stored_runs = store.latest_run_ids(max(self._max_runs, _PAGE_RUNS))
        self._cases = {
            case: self._cases.get(case) or lines_of(case_series(case, store.history(case)))
            for case in cases
        }
        self._runs = {
            run_id: self._runs.get(run_id) or lines_of(run_series(store.summary(run_id)))
            for run_id in run_ids[: self._max_runs]
        }
        counts = count_series(stored_runs, stored_runs - len(self._runs), stored_cases - len(cases))
        families: dict[str, list[bytes]] = defaultdict(list)
        for lines in (*self._cases.values(), *self._runs.values(), lines_of(counts)):
            for name, text in lines.items():
                families[name].append(text)
        self.exposition = b"".join(
            text
            for name in sorted(families)
            for text in (header_of(describe_result_series(name)), *families[name])
        )
        self.latest = [store.summary(run_id) for run_id in run_ids[:_PAGE_RUNS]]
        self.is_stale = False
