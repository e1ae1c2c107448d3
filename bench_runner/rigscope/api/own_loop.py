"""`measure`: the user's own training loop as a run."""

import math
import os
import time
from array import array
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from types import TracebackType
from typing import Any, Self, SupportsFloat, TypeVar

import msgspec

from rigscope.api.data_waits import DataWaits, TimedBatches
from rigscope.api.loop_device import describe_device, record_gpu_use
from rigscope.run.lifecycle import ActiveRun, Runner
from rigscope.run.options import RunOptions
from rigscope.run.results import Results
from rigscope.run.settings import Settings
from rigscope.run.workload import Job
from rigscope.servers import environment
from rigscope.stats.distributions import distribution
from rigscope.telemetry.torch_gpus import wait_for_gpus
from rigscope.terminal.console import Terminal
from rigscope.workloads.train.evidence import EVIDENCE
from rigscope.workloads.train.figures import Timings, add_figures
from rigscope.workloads.train.launcher import rank_info, ranks_in_case
from rigscope.workloads.train.projection import Prices
from rigscope.workloads.train.step_log import StepLog
from rigscope.workloads.train.view import report
from rigscope.workloads.train.workload import WORKLOAD
from rigscope_exporter.common import values
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.redact import redact
from rigscope_exporter.config.options import default_data_dir

T = TypeVar("T")

_clock = time.perf_counter
_PRECISIONS = ("fp32", "tf32", "bf16", "fp16", "fp8")


class _LoopSettings(Settings, frozen=True, kw_only=True):
    case_parts: dict[str, Any]
    total_steps: int | None
    warmup_steps: int
    flops_per_sample: float | None
    precision: str | None
    price_per_kwh: float | None
    price_per_hour: float | None

    def params(self) -> dict[str, Any]:
        return {}

    def load(self) -> dict[str, Any]:
        return self.case_parts


class TrainingRun:
    """Call `step` at the end of each step. After the block, `record` is the run's record."""

    def __init__(self, job: Job[_LoopSettings], options: RunOptions) -> None:
        self.record: dict[str, Any] | None = None
        self._job, self._warmup_left = job, job.settings.warmup_steps
        self._terminal = Terminal(results_to_stderr=True)
        self._runner: Runner[Any] = Runner(WORKLOAD, options, self._terminal)
        self._stack = ExitStack()
        self._run: ActiveRun | None = None
        self._step_seconds, self._epoch_seconds = array("d"), array("d")
        self._log = StepLog(lambda _: None)  # only rank 0 has a run folder
        self._samples: float = 0
        self._tokens: float = 0
        self._waits = DataWaits(_clock, lambda: _wait_for(self._last_loss))
        self._cpu_started = 0.0
        self._last_loss: SupportsFloat | None = None
        self._first_loss: float | None = None
        self._started = self._last_step_ended = 0.0
        self._before_seconds = 0.0
        self._epoch_started: float | None = None

    def __enter__(self) -> Self:
        if self._started:
            raise RuntimeError("this run has already been measured; call measure() for a new one")
        if (process := rank_info()).rank == 0:
            try:
                run = self._run = self._stack.enter_context(self._runner.recording(self._job))
            except UsageError as error:
                raise OSError(str(error)) from None
            self._log = StepLog(run.context.keep_samples)
            run.context.telemetry.follow(
                [os.getppid() if "TORCHELASTIC_RUN_ID" in os.environ else os.getpid()]
            )
            run.results.node_count = math.ceil(process.ranks / process.local_ranks)
        self._started = self._last_step_ended = _clock()
        if not self._warmup_left:
            self._begin()
            self._epoch_started = self._last_step_ended
        return self

    def batches(self, loader: Iterable[T]) -> TimedBatches[T]:
        """The loader's batches. The time that the device waits for them is measured."""
        return TimedBatches(loader, self._waits)

    def step(
        self, samples: float = 0, loss: SupportsFloat | None = None, *, tokens: float = 0
    ) -> None:
        """`samples` and `tokens` are this rank's. `loss` may be a tensor: it is seldom read."""
        if self._warmup_left:
            self._warm_up(loss)
            return
        now = _clock()
        self._step_seconds.append(now - self._last_step_ended)
        self._log.add(now - self._last_step_ended)
        # A tensor is not converted, which would wait for the GPU. NumPy's small integers are,
        # because their sum would overflow.
        self._samples += samples if hasattr(samples, "detach") else float(samples)
        self._tokens += tokens if hasattr(tokens, "detach") else float(tokens)
        self._last_step_ended = now
        if self._run:
            self._waits.step += 1
        if loss is not None:
            if self._first_loss is None and self._last_loss is None:
                self._first_loss = _number(loss)
            self._last_loss = loss

    def epoch(self) -> None:
        """Optional: call this after each epoch. An epoch with warm-up steps is not counted."""
        if not self._warmup_left:
            _wait_for(self._last_loss)
            now = _clock()
            if self._epoch_started is not None:
                self._epoch_seconds.append(now - self._epoch_started)
            self._epoch_started = now

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if (run := self._run) is None:
            return
        try:
            with self._stack:
                self._add_results(run, error)
        except Exception as problem:  # noqa: BLE001 - the training matters more than its record
            self._terminal.warn(f"rigscope: {problem}")
        for document in self._runner.writer.kept.values():
            self.record = msgspec.json.decode(document.json)
        self._terminal.show(report(self._runner.records, self._terminal.width))

    def _warm_up(self, loss: SupportsFloat | None) -> None:
        if self._first_loss is None and loss is not None:
            self._first_loss = _number(loss)
        self._warmup_left -= 1
        if not self._warmup_left:
            self._begin(loss)

    def _begin(self, loss: SupportsFloat | None = None) -> None:
        _wait_for(loss)
        self._before_seconds = _clock() - self._started
        if self._run:
            self._run.context.telemetry.begin()
            self._waits.begin()
        self._cpu_started = time.process_time()
        self._last_step_ended = _clock()

    def _add_results(self, run: ActiveRun, error: BaseException | None) -> None:
        left = _clock()
        _wait_for(self._last_loss)
        if self._step_seconds:  # the GPU may still have been running queued steps
            self._step_seconds[-1] += _clock() - left
        cpu_seconds = time.process_time() - self._cpu_started
        run.context.telemetry.end()
        self._log.flush()
        results = run.results
        record_gpu_use(results)
        losses = {"first_loss": self._first_loss, "last_loss": _number(self._last_loss)}
        if isinstance(error, KeyboardInterrupt):
            results.status = "interrupted"
        elif reason := self._why_failed(error, losses.values()):
            results.fail(reason)
        samples, tokens = (float(own) * rank_info().ranks for own in (self._samples, self._tokens))
        timings = Timings(
            self._before_seconds, self._step_seconds, samples, self._epoch_seconds, tokens
        )
        total_steps = None if results.status == "failed" else self._job.settings.total_steps
        add_figures(results, timings, total_steps)
        results.add({k: v for k, v in losses.items() if v is not None and math.isfinite(v)})
        if self._step_seconds:
            results.add({"warmup_seconds": self._before_seconds})
        if results.status != "failed" and self._step_seconds:
            self._add_evidence(results, cpu_seconds)

    def _add_evidence(self, results: Results, cpu_seconds: float) -> None:
        settings, steps = self._job.settings, len(self._step_seconds)
        evidence, loader = describe_device(settings.precision), None
        if self._waits.is_used:
            is_on_cpu = evidence.device_name == "cpu"
            waits = self._waits.for_each_step(steps, is_on_cpu=is_on_cpu)
            results.add({"step_data_seconds": distribution(waits)})
            loader = self._waits.describe(is_on_cpu=is_on_cpu)
        flops = (settings.flops_per_sample or 0) * float(self._samples) / steps
        results.params[EVIDENCE] = msgspec.to_builtins(
            msgspec.structs.replace(
                evidence, loader=loader, flops=flops or None, cpu_seconds=cpu_seconds / steps
            )
        )

    def _why_failed(
        self, error: BaseException | None, losses: Iterable[float | None]
    ) -> str | None:
        is_clean_exit = isinstance(error, SystemExit) and not error.code
        if error and not is_clean_exit:
            return f"The loop raised {error!r}."
        if not self._step_seconds:
            return "No step came after the warm-up. Call step() more often, or lower warmup_steps."
        if not all(loss is None or math.isfinite(loss) for loss in losses):
            return "The loss is not finite. Lower the learning rate, or raise the precision."
        return None


def _number(loss: Any) -> float | None:
    with suppress(TypeError, ValueError, RuntimeError):
        return float(loss.detach() if hasattr(loss, "detach") else loss)
    return None


def _wait_for(loss: SupportsFloat | None) -> None:
    """Waits for queued GPU work. Reading the loss does that for frameworks other than torch."""
    wait_for_gpus()
    _number(loss)


def measure(  # noqa: PLR0913 - the rest are keywords
    name: str,
    total_steps: int | None = None,
    *,
    warmup_steps: int = 3,
    flops_per_sample: float | None = None,
    precision: str | None = None,
    case: dict[str, Any] | None = None,
    variant: str | None = None,
    tags: dict[str, str] | None = None,
    price_per_kwh: float | None = None,
    price_per_hour: float | None = None,
    data_dir: str | os.PathLike[str] | None = None,
    push: str | bool = True,
) -> TrainingRun:
    """Times a training loop, and projects it to `total_steps`.

    `flops_per_sample` counts the forward and the backward pass. It is compared with the device's
    peak in `precision`, which is bf16 on a GPU and fp32 on the CPU unless it is given.

    `case` holds what must be equal for two runs to be compared, such as the batch size. `push` is
    an exporter's URL, True for the default exporter, or False to keep the run on disk only.
    """
    if not (total_steps is None or 1 <= total_steps < 1e18) or int(warmup_steps) < 0:
        raise ValueError("total_steps must be 1 or more, and warmup_steps 0 or more")
    if flops_per_sample is not None and not 0 < flops_per_sample < math.inf:
        raise ValueError("flops_per_sample must be a number above 0")
    if precision not in {None, *_PRECISIONS}:
        raise ValueError(f"precision must be one of {', '.join(_PRECISIONS)}")
    steps = None if total_steps is None else math.ceil(total_steps)
    prices = Prices(*(None if p is None else float(p) for p in (price_per_kwh, price_per_hour)))
    if not all(0 <= (price or 0) < math.inf for price in prices):
        raise ValueError("a price must be 0 or more")
    planned = {"total_steps": steps} if steps else {}
    settings = _LoopSettings(
        case_parts=ranks_in_case() | planned | redact(case or {}),
        total_steps=steps,
        warmup_steps=int(warmup_steps),
        flops_per_sample=None if flops_per_sample is None else float(flops_per_sample),
        precision=precision,
        price_per_kwh=prices.per_kwh,
        price_per_hour=prices.per_hour,
    )
    folder = Path(data_dir or default_data_dir(os.environ)).expanduser().absolute()
    try:
        for label in (name, settings.case(), variant or ""):
            values.label(label)
        options = RunOptions(
            data_dir=folder,
            push=environment.push_url(None if push is True else push) if push else None,
            no_push=not push,
            variant=variant,
            tag=tuple((str(key), str(value)) for key, value in (tags or {}).items()),
        )
    except UsageError as error:
        raise ValueError(str(error)) from None
    except ValueError as error:
        raise ValueError(f"name, case and variant must each be {error}") from None
    return TrainingRun(Job(name or "model", settings), options)
