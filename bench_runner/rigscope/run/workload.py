"""The contract between a workload and the rest of the runner."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, Protocol

from rich.console import RenderableType

from rigscope.findings.base import Rule
from rigscope.run.context import PlanContext, RunContext
from rigscope.run.hardware import Hardware
from rigscope.run.limit import LimitInput
from rigscope.run.results import Results
from rigscope.run.settings import S
from rigscope_exporter.records.limit import Limit
from rigscope_exporter.records.record import Record

View = Callable[[Sequence[Record], int], Iterable[RenderableType]]  # given the terminal's width


class Job(NamedTuple, Generic[S]):
    """One run to make."""

    subject: str
    settings: S
    remote_host: str | None = None  # the machine measured, when it is not this one
    variant: str | None = None  # unless the user names one


class Outcome(NamedTuple):
    """How all the runs of one command went."""

    judged: Sequence[Record]  # the runs whose failures and missed gates set the exit status
    verdicts: Sequence[str] = ()  # shown after the results, and on standard error under --json
    has_missed_objective: bool = False
    conclusion: Sequence[RenderableType] = ()  # shown after the results, except under --json


class Runs(Protocol[S]):
    """Makes the runs of one command."""

    def run(self, job: Job[S], group_id: str | None = None) -> Record:
        """Measures, saves and pushes one run."""

    def run_all(self, jobs: Sequence[Job[S]]) -> list[Record]:
        """As one group, in order, until one is interrupted."""

    def replace(self, record: Record) -> None:
        """Saves and pushes a run again, with what later runs have shown."""

    @property
    def records(self) -> list[Record]:
        """All the runs so far."""


class Figures(NamedTuple):
    """The roles of a kind of run's metrics."""

    headlines: tuple[str, ...]  # they say how fast it was; the first is the main one
    columns: tuple[str, ...] = ()  # shown beside the headlines in tables
    untested: tuple[str, ...] = ()  # they explain or repeat others, so `compare` leaves them out


@dataclass(frozen=True)
class Workload(Generic[S]):
    kind: str
    settings: type[S]
    measure: Callable[[S, RunContext], Results]
    figures: Figures
    # Turns what was asked for into jobs. By default each struct is a job, named after the kind.
    plan: Callable[[Sequence[S], PlanContext], list[Job[S]]] | None = None
    # Raises UsageError for settings that cannot be right. It contacts no server.
    check: Callable[[S], object] = lambda _: None
    # Makes the runs, for a workload that does more than run each job once.
    conduct: Callable[[Sequence[Job[S]], Runs[S], PlanContext], Outcome] | None = None
    # Adds or withholds figures once it is known what the hardware did.
    review: Callable[[S, Results, Hardware], None] = lambda *_: None
    # Says why a run that ended well was not faster. It may add metrics, such as utilisations.
    limit: Callable[[S, LimitInput], Limit | None] | None = None
    view: View | None = None  # by default, a table of the headlines and columns
    rules: Sequence[Rule] = ()  # its own findings, beside those of every run
    advice: Mapping[str, str] = field(default_factory=dict)  # its own, by a common finding's code
    is_recorded: Callable[[], bool] = lambda: True  # false where another process records the run
    shares_terminal: bool = False  # it prints too: no progress bar, and results on standard error
    usage: str | None = None  # for --help
