"""The charts about results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec
import numpy as np

from rigscope.results.facts import figure_of
from rigscope.results.folders import SAMPLES_FILE, FoundRun
from rigscope.results.views import Positive, StageTimes, params_of, read_view
from rigscope.system.input_files import json_items
from rigscope.tools.analyze.stages import OTHER, STAGES
from rigscope.tools.report.charts import COLOURS, Axis, Chart, Marks, Series, lines, stacked_bars
from rigscope.tools.report.naming import names_of, repeats, setup_of, short_names
from rigscope.tools.report.objectives import limit_seconds
from rigscope.workloads.headlines import headlines
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.catalogue import describe
from rigscope_exporter.records.record import Record

_LATENCIES = ("ttft_seconds", "tpot_seconds", "e2e_latency_seconds")
_PERCENTILES = {"min": 0, "p50": 0.5, "p90": 0.9, "p95": 0.95, "p99": 0.99, "max": 1}
_MOST_POINTS, _MOST_BARS, _MOST_HISTORIES, _LEAST_HISTORY = 200, 12, 6, 3


class _Request(msgspec.Struct):
    """A line of a serving run's samples."""

    phase: str = ""
    ttft_seconds: Positive = None
    tpot_seconds: Positive = None
    e2e_latency_seconds: Positive = None


def _axis(metric: str) -> Axis:
    return Axis(describe(metric).title, describe(metric).unit)


def latencies(runs: Sequence[FoundRun]) -> Iterator[Chart]:
    folders = {run.record.run_id: run for run in runs}
    timed = [
        run.record
        for run in runs
        if run.record.kind == "serving" and _LATENCIES[0] in run.record.metrics
    ]
    groups = repeats(timed)[-3 * len(COLOURS) :]
    groups = groups[-len(COLOURS) :] + groups[: -len(COLOURS)]  # the latest are drawn, in order
    samples = [
        [row for record in group for row in _requests(folders[record.run_id])] for group in groups
    ]
    for metric in _LATENCIES:
        series = []
        for name, group, rows in zip(
            names_of([g[0] for g in groups]), groups, samples, strict=True
        ):
            if values := [value for row in rows if (value := getattr(row, metric))]:
                shares = np.linspace(0, 1, min(len(values) + 1, _MOST_POINTS))
                series.append(Series(name, np.quantile(values, shares).tolist(), shares.tolist()))
            elif known := {
                s: v
                for stat, s in _PERCENTILES.items()
                if (v := figure_of(group[-1], metric, stat))
            }:
                series.append(
                    Series(name, list(known.values()), list(known), note=" (percentiles only)")
                )
        if series:
            about = (
                describe(metric).title,
                "The share of requests that took at most this long. Further left is better.",
            )
            limits = {limit_seconds(group[0]).get(metric) for group in groups} - {None}
            yield lines(
                about,
                _axis(metric),
                Axis("Requests", "ratio"),
                series,
                Marks(
                    dots=all(len(s.x) < 7 for s in series),
                    objective_x=limits.pop() if len(limits) == 1 else None,
                ),
            )


def _requests(run: FoundRun) -> Iterator[_Request]:
    if not run.folder:
        return
    with suppress(UsageError):
        for _, row in json_items(run.folder / SAMPLES_FILE, lambda *_: None):
            if (request := read_view(row, _Request)).phase == "measured":
                yield request


def stages(records: Sequence[Record]) -> Iterator[Chart]:
    analysed = [record for record in records if params_of(record).attribution.mean][-_MOST_BARS:]
    if not analysed:
        return
    names = short_names(
        [(r.variant or r.subject, r.case, f"{r.started_at:%m-%d %H:%M}") for r in analysed]
    )
    attributions = [params_of(record).attribution for record in analysed]
    caption = (
        "How the time before decoding was spent. kv_transfer is an estimate, and older logs "
        "count it as compute time."
    )
    parts = (*STAGES, OTHER)
    for title, times in (
        ("The mean request", [own.mean for own in attributions]),
        ("The slowest 5%", [own.slowest_5_percent for own in attributions]),
    ):
        bars = {
            name: [(own or StageTimes()).stages_s.get(stage) or 0 for stage in parts]
            for name, own in zip(names, times, strict=True)
        }
        yield stacked_bars((title, caption), Axis("Until decoding starts", "seconds"), parts, bars)


def training(records: Sequence[Record]) -> Iterator[Chart]:
    groups = repeats([record for record in records if record.kind == "train"])
    latest = [group[-1] for group in groups[-_MOST_BARS:]]
    names, series, bars = short_names(list(map(setup_of, latest))), [], {}
    for name, record in zip(names, latest, strict=True):
        if times := params_of(record).epoch_times:
            series.append(Series(name, range(1, len(times) + 1), times))
        if seconds := figure_of(record, "projected_training_seconds"):
            bars[f"{name} {record.case}" if names.count(name) > 1 else name] = [seconds]
    if series:
        about = ("Epoch times", "If the epochs get slower, the projected time is too short.")
        yield lines(about, Axis("Epoch"), Axis("Time", "seconds"), series, marks=Marks(dots=True))
    if bars:
        about = (
            "Projected training time",
            "The start-up time, plus the mean step time multiplied by the number of steps.",
        )
        yield stacked_bars(about, Axis("Whole job", "seconds"), ["projected"], bars)


def histories(records: Sequence[Record], pool: Sequence[Record]) -> Iterator[Chart]:
    """`pool` is oldest first, and holds these runs too."""
    cases: dict[tuple[str, str, str], list[Record]] = {
        (r.kind, r.subject, r.case): [] for r in reversed(records)
    }
    for record in pool:
        if record.status == "ok" and (key := (record.kind, record.subject, record.case)) in cases:
            cases[key].append(record)
    long = [
        (key, own)
        for key, own in cases.items()
        if len(own) >= _LEAST_HISTORY and headlines(own[-1])
    ]
    for key, own in long[:_MOST_HISTORIES]:
        metric, places = headlines(own[-1])[0], defaultdict(list)
        for record in own[-_MOST_POINTS:]:
            if metric in record.metrics:
                places[record.hostname, record.variant or ""].append(record)
        series = [
            Series(name, [r.ended_at for r in runs], [r.metrics[metric].value for r in runs])
            for name, runs in zip(short_names(list(places)), places.values(), strict=True)
        ]
        yield lines(
            (
                " ".join(key).replace(",", ", "),
                f"The successful runs of this case, up to the latest {_MOST_POINTS}.",
            ),
            Axis("UTC", None),
            _axis(metric),
            series,
            marks=Marks(dots=True),
        )
