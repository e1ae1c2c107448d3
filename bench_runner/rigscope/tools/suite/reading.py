"""Turns a suite into steps, and checks each step against its workload's settings."""

import itertools
import math
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rigscope.run.preflight import check_options
from rigscope.run.settings import Field
from rigscope.tools.suite.nodes import Value
from rigscope.tools.suite.step import Step, Texts, option_fields
from rigscope.workloads.registry import WORKLOADS, load_workload
from rigscope_exporter.common.errors import UsageError, did_you_mean
from rigscope_exporter.common.values import number
from rigscope_exporter.config.file import read_yaml_nodes

MOST_STEPS = 2000

_SHARED = {"tags": "tag", "gates": "assert", "fail-on": "fail-on"}  # each with its option
_SET_BY_THE_SUITE = {"json", "data-dir", "push", "no-push", "group", "debug"}


class Suite(NamedTuple):
    name: str
    steps: list[Step]


def read_suite(path: Path) -> Suite:
    if (root := read_yaml_nodes(path)) is None:
        raise UsageError(f"{path} is empty. A suite lists its runs under `benchmarks:`.")
    top = Value(path, root).fields(("name", "benchmarks", "repeats", *_SHARED), "a part of a suite")
    if "benchmarks" not in top or not top["benchmarks"].items():
        raise Value(path, root).error("a suite lists its runs under `benchmarks:`.")
    name = top["name"].text() if "name" in top else path.stem
    steps: list[Step] = []
    for benchmark in top["benchmarks"].items():
        steps += _steps(benchmark, top, name, MOST_STEPS - len(steps))
    if not steps:
        raise top["benchmarks"].error("`if` and `unless` leave out every benchmark.")
    # Round by round, so that a drift in the machine's speed affects every case equally.
    steps.sort(key=lambda step: step.repeat)
    return Suite(
        name, [step._replace(twins=steps[:at].count(step)) for at, step in enumerate(steps)]
    )


def _steps(benchmark: Value, top: dict[str, Value], name: str, room: int) -> Iterator[Step]:
    known = ("kind", "options", "matrix", "repeats", "if", "unless", *_SHARED)
    own = benchmark.fields(
        known, "a part of a benchmark", "A command's options go under `options:`."
    )
    kind = _kind(benchmark, own)
    if _is_left_out(own):
        return
    fields = fields_by_name(kind)
    options, matrix = (
        own[part].fields(fields, f"an option of {kind}", f"See `rigscope {kind} --help`.")
        if part in own
        else {}
        for part in ("options", "matrix")
    )
    repeats = _repeats((top | own)["repeats"]) if "repeats" in top | own else 1
    if not 0 < repeats * math.prod(len(values.items()) for values in matrix.values()) <= room:
        raise benchmark.error(
            f"a suite makes from 1 to {MOST_STEPS} steps. Check the matrix and repeats."
        )
    shared = (("tag", f"suite={name}"), *_shared_texts(kind, top), *_shared_texts(kind, own))
    for values in itertools.product(*(values.items() for values in matrix.values())):
        texts: Texts = shared
        for option, value in (options | dict(zip(matrix, values, strict=True))).items():
            field = fields[option]
            given = tuple((field.flag, word) for word in words_of(field, value))
            _check(value, Step(kind, given))
            texts += given
        _check(benchmark, Step(kind, texts), is_complete=True)
        yield from (Step(kind, texts, repeat) for repeat in range(1, repeats + 1))


def _is_left_out(own: dict[str, Value]) -> bool:
    if "if" in own and not _is_true(own["if"]):
        return True
    return "unless" in own and _is_true(own["unless"])


def _is_true(condition: Value) -> bool:
    return condition.text().strip().lower() not in {"", "0", "false", "no", "off"}


def _kind(benchmark: Value, own: dict[str, Value]) -> str:
    kind = own["kind"].text().strip().lower() if "kind" in own else ""
    if kind not in WORKLOADS:
        hint = did_you_mean(kind, WORKLOADS) or f" Use one of {', '.join(WORKLOADS)}."
        raise own.get("kind", benchmark).error(f"a benchmark needs a known `kind`.{hint}")
    return kind


def fields_by_name(kind: str) -> dict[str, Field]:
    return {
        name: field
        for field in option_fields(kind)
        for name in (field.flag, field.option.also.lstrip("-"))
        if name and name not in _SET_BY_THE_SUITE
    }


def words_of(field: Field, value: Value) -> list[str]:
    if field.option.trailing and not value.is_list:
        try:
            return shlex.split(value.text())
        except ValueError:
            raise value.error("a quote is not closed. Write the command as a list.") from None
    if value.is_mapping and field.option.metavar == "JSON":
        raise value.error(f"""write {field.flag} as JSON in quotes: '{{"top_k": 5}}'.""")
    words = [word for _, word in _placed_words(value)]
    if len(words) > 1 and not field.takes_several:
        raise value.error(
            f"{field.flag} takes one value. For a run with each, put it under `matrix:`."
        )
    return words


def _placed_words(value: Value) -> list[tuple[Value, str]]:
    """A mapping's entries become KEY=VALUE."""
    if value.is_mapping:
        return [(place, f"{key}={item.text()}") for key, (place, item) in value.entries().items()]
    return [(item, item.text()) for item in value.items()]


def _shared_texts(kind: str, parts: dict[str, Value]) -> Iterator[tuple[str, str]]:
    for part, flag in _SHARED.items():
        if part in parts:
            for place, word in _placed_words(parts[part]):
                _check(place, Step(kind, ((flag, word),)))
                yield flag, word


def _repeats(value: Value) -> int:
    try:
        return int(number(int, 1, MOST_STEPS)(value.text()))
    except ValueError as error:
        raise value.error(f"repeats must be {error}.") from None


def _check(place: Value, step: Step, *, is_complete: bool = False) -> None:
    workload = load_workload(step.kind)
    try:
        asked = step.settings()
        check_options(workload, step.options())
        if is_complete:
            for settings in asked:
                workload.check(settings)
    except UsageError as error:
        raise place.error(str(error)) from None
