"""One step of a suite. Run as a module, this is the process that measures it."""

import json
import sys
from typing import Any, NamedTuple

import msgspec

from rigscope.run import settings
from rigscope.run.options import RunOptions
from rigscope.terminal.program import run_program
from rigscope.workloads.benchmark import run_benchmark
from rigscope.workloads.registry import load_workload

Texts = tuple[tuple[str, str], ...]  # options' names and values; a later value replaces an earlier


class Step(NamedTuple):
    kind: str
    texts: Texts
    repeat: int = 1
    twins: int = 0  # how many steps before it are exactly the same

    def settings(self) -> list[Any]:
        return settings.from_texts(load_workload(self.kind).settings, self.texts)

    def options(self) -> RunOptions:
        return settings.from_texts(RunOptions, self.texts)[0]

    def command_line(self) -> list[str]:
        """The arguments of the `rigscope` command that does the same. They are only shown."""
        known = {field.flag: field for field in option_fields(self.kind)}
        words, trailing = [self.kind], []
        for flag, text in self.texts:
            if known[flag].option.trailing:
                trailing.append(text)
            elif not known[flag].is_switch:
                words.append(f"--{flag}={text}")
            elif known[flag].convert(text):
                words.append(f"--{flag}")
        return [*words, "--", *trailing] if trailing else words


def option_fields(kind: str) -> tuple[settings.Field, ...]:
    own: type[settings.Settings] = load_workload(kind).settings
    return (*settings.fields(own), *settings.fields(RunOptions))


def _measure(step: Step) -> int:
    return run_benchmark(load_workload(step.kind), step.settings(), step.options())


if __name__ == "__main__":
    given = msgspec.convert(json.load(sys.stdin), Step)  # json takes file names that are not UTF-8
    sys.exit(run_program(lambda: _measure(given), debug=("debug", "true") in given.texts))
