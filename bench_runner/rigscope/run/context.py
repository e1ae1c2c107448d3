"""What a workload is given."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from rigscope.run.options import RunOptions
from rigscope.run.results import Results
from rigscope.system import interrupts
from rigscope.system.errors import RunFailedError
from rigscope.telemetry.session import Session
from rigscope_exporter.probes.base import ProbeSettings


class PlanContext(NamedTuple):
    options: RunOptions
    note: Callable[[str], None]  # tells the user something before the runs start


@dataclass(frozen=True)
class RunContext:
    options: RunOptions
    keep_samples: Callable[[Sequence[Any]], None]  # appends raw samples to the run folder
    progress: Callable[[int, int, str], None]  # steps done, steps in all, and the current step
    telemetry: Session  # tell it the workload's processes, and when the warm-up is over

    @classmethod
    def unrecorded(cls, options: RunOptions) -> Self:
        """For a process that takes part in a run which another one records."""
        no_telemetry = Session(Path(), ProbeSettings(), local=False)
        return cls(options, lambda _: None, lambda *_: None, no_telemetry)

    @contextmanager
    def measuring(self) -> Iterator[Results]:
        """Measure inside this block. An error or Ctrl-C ends it, and keeps the results so far."""
        results, has_begun = Results(), False
        try:
            with interrupts.allowed():
                has_begun = True
                yield results
        except KeyboardInterrupt:
            if not has_begun:  # it came while the run was starting, and the block must not run
                raise
            results.status = "interrupted"
        except RunFailedError as error:
            results.fail(str(error))
        except Exception as error:
            if self.options.debug:
                raise
            results.fail(f"Unexpected {error!r}. Add --debug for the traceback.")
