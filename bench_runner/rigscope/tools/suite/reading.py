"""Turns a suite into command lines, and checks each with its own command's parser."""

import argparse
import itertools
import math
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rigscope.cli.main import command_parser, parse_arguments
from rigscope.run import telemetry_flags
from rigscope.tools.suite.nodes import Value
from rigscope_exporter.common import values as config_values
from rigscope_exporter.common.errors import UsageError, did_you_mean
from rigscope_exporter.config.file import read_yaml_nodes

KINDS = ("baseline", "ollama", "serving", "train", "watch")
MOST_STEPS = 2000

_SHARED = ("repeats", "tags", "gates", "fail-on")
_THE_SUITES = {"json", "data-dir", "push", "no-push", "group", "h", "help", "debug"}


class Step(NamedTuple):
    arguments: tuple[str, ...]  # of `rigscope`
    repeat: int  # from 1
    twins: int = 0  # how many before it are just the same


class Suite(NamedTuple):
    name: str
    steps: list[Step]


def read_suite(path: Path) -> Suite:
    if (root := read_yaml_nodes(path)) is None:
        raise UsageError(f"{path} is empty. A suite lists its runs under `benchmarks:`.")
    top = Value(path, root).fields(("name", "benchmarks", *_SHARED), "a part of a suite")
    if "benchmarks" not in top or not top["benchmarks"].items():
        raise Value(path, root).error("a suite lists its runs under `benchmarks:`.")
    name = top["name"].text() if "name" in top else path.stem
    steps: list[Step] = []
    for benchmark in top["benchmarks"].items():
        steps += _steps(benchmark, top, name, MOST_STEPS - len(steps))
    # Round by round, so that a machine's drift falls on every case alike.
    steps.sort(key=lambda step: step.repeat)
    return Suite(
        name, [step._replace(twins=steps[:at].count(step)) for at, step in enumerate(steps)]
    )


def _steps(benchmark: Value, top: dict[str, Value], name: str, room: int) -> Iterator[Step]:
    known = ("kind", "options", "matrix", *_SHARED)
    own = benchmark.fields(
        known, "a part of a benchmark", "A command's options go under `options:`."
    )
    kind = own["kind"].text().strip().lower() if "kind" in own else ""
    if kind not in KINDS:
        hint = did_you_mean(kind, KINDS) or f" Use one of {', '.join(KINDS)}."
        raise own.get("kind", benchmark).error(f"a benchmark needs a known `kind`.{hint}")
    actions = _actions(kind)
    options, matrix = (
        own[part].fields(actions, f"an option of {kind}", f"See `rigscope {kind} --help`.")
        if part in own
        else {}
        for part in ("options", "matrix")
    )
    repeats = _repeats((top | own)["repeats"]) if "repeats" in top | own else 1
    if not 0 < repeats * math.prod(len(values.items()) for values in matrix.values()) <= room:
        raise benchmark.error(
            f"a suite makes from 1 to {MOST_STEPS} steps. Check the matrix and repeats."
        )
    shared = [f"--tag=suite={name}", *_shared_flags(kind, top), *_shared_flags(kind, own)]
    for values in itertools.product(*(values.items() for values in matrix.values())):
        chosen = options | dict(zip(matrix, values, strict=True))
        parts = {option: _flags(option, actions[option], value) for option, value in chosen.items()}
        for option, words in parts.items():
            _check(chosen[option], [kind, *words])
        order = sorted(parts, key=lambda option: option == "command")  # which takes all after it
        arguments = (kind, *shared, *itertools.chain.from_iterable(map(parts.__getitem__, order)))
        _check(benchmark, arguments, whole=True)
        yield from (Step(arguments, repeat) for repeat in range(1, repeats + 1))


def _actions(kind: str) -> dict[str, argparse.Action]:
    parser = command_parser(kind)
    if field := parser.get_default("trailing_field"):
        parser.add_argument(field, nargs=argparse.REMAINDER)
    named = {
        flag.lstrip("-"): action
        for action in parser._actions  # noqa: SLF001 - argparse has no other way to list them
        for flag in action.option_strings or [action.dest]
    }
    return {name: action for name, action in named.items() if name not in _THE_SUITES}


def _flags(name: str, action: argparse.Action, value: Value) -> list[str]:
    if action.nargs == 0:
        try:
            return [f"--{name}"] * config_values.switch(value.text())
        except ValueError:
            raise value.error(f"{name} must be true or false.") from None
    if value.is_mapping:
        return [f"--{name}={word}" for word in _mapping_words(name, value)]
    words = [item.text() for item in value.items()]
    if action.nargs == argparse.REMAINDER:
        return ["--", *(words if value.is_list else _split(value))]
    if len(words) > 1 and not isinstance(action, argparse._AppendAction):  # noqa: SLF001 - as above
        raise value.error(f"{name} takes one value. For a run with each, put it under `matrix:`.")
    return [f"--{name}={word}" for word in words]


def _split(value: Value) -> list[str]:
    try:
        return shlex.split(value.text())
    except ValueError:
        raise value.error("a quote is not closed. Write the command as a list of words.") from None


def _mapping_words(name: str, value: Value) -> list[str]:
    if name == "extra-body":
        raise value.error("""write extra-body as JSON in quotes: '{"top_k": 5}'.""")
    return [f"{key}={item.text()}" for key, (_, item) in value.entries().items()]


def _shared_flags(kind: str, fields: dict[str, Value]) -> Iterator[str]:
    for part, flag in (("tags", "tag"), ("gates", "assert"), ("fail-on", "fail-on")):
        if value := fields.get(part):
            words = (
                _mapping_words(part, value)
                if value.is_mapping
                else [i.text() for i in value.items()]
            )
            places = (
                [key for key, _ in value.entries().values()] if value.is_mapping else value.items()
            )
            for word, place in zip(words, places, strict=True):
                _check(place, [kind, f"--{flag}={word}"])
                yield f"--{flag}={word}"


def _repeats(value: Value) -> int:
    try:
        return int(config_values.number(int, 1, MOST_STEPS)(value.text()))
    except ValueError as error:
        raise value.error(f"repeats must be {error}.") from None


def _check(place: Value, arguments: Sequence[str], *, whole: bool = False) -> None:
    try:
        options = parse_arguments(list(arguments))
        telemetry_flags.from_flags(options)
        if whole:
            options.check(options)
    except UsageError as error:
        raise place.error(str(error)) from None
