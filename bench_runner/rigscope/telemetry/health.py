"""Records a node's health verdicts, and reduces them to the problems that a run saw."""

import msgspec

from rigscope.telemetry.summary import HealthSummary, SeenProblem
from rigscope.telemetry.table import HealthLine, Line
from rigscope_exporter.health.verdict import Health

_MOST_PROBLEMS = 32  # of one node; the summaries of 64 nodes must fit in one record


class HealthChanges:
    """Adds one node's verdicts to its lines: at a mark, and whenever they have changed."""

    def __init__(self) -> None:
        self._last: Health | None = None

    def add(self, line: Line, health: Health | None) -> Line:
        if health and (line.mark or health != self._last):
            failed = (problem.check for problem in health.problems)
            line.health = HealthLine(health.problems, [*dict.fromkeys([*failed, *health.passed])])
        self._last = health
        return line


class HealthTally:
    def __init__(self) -> None:
        self._seen: dict[tuple[str, str], SeenProblem] = {}
        self._standing: list[SeenProblem] = []
        self._checked: dict[str, None] | None = None
        self._last_monotonic = 0.0

    def add(self, line: Line) -> None:
        for seen in self._standing:
            seen.seconds += line.monotonic - self._last_monotonic
        self._last_monotonic = line.monotonic
        if line.health:
            self._checked = (self._checked or {}) | dict.fromkeys(line.health.checked)
            self._standing = [
                self._seen.setdefault(
                    (problem.check, problem.component),
                    SeenProblem(**msgspec.structs.asdict(problem)),
                )
                for problem in line.health.problems
            ]

    def summary(self) -> HealthSummary | None:
        if self._checked is None:
            return None
        worst_first = sorted(self._seen.values(), key=lambda seen: seen.severity != "critical")
        return HealthSummary(problems=worst_first[:_MOST_PROBLEMS], checked=list(self._checked))
