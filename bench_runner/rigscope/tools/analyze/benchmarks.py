"""Reads the result files of SGLang's and vLLM's benchmark clients."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rigscope.system.input_files import json_items
from rigscope.tools.analyze.common import Json, Warnings
from rigscope.tools.analyze.server_args import allowed_args
from rigscope.tools.importing.bench_serving import ended_at, fields_of
from rigscope_exporter.common.errors import UsageError


class Benchmark(NamedTuple):
    name: str
    fields: Json
    ended_at: float  # from the file's contents, or else its modification time


def read_benchmarks(path: Path, name: str, warnings: Warnings) -> Iterator[Benchmark]:
    count = 0
    try:
        for line, item in json_items(path, lambda line, _: warnings.at(name, line, "not JSON")):
            run = (
                {key.strip().lower(): v for key, v in item.items()}
                if isinstance(item, dict)
                else {}
            )
            if (fields := fields_of(run)) is None:
                warnings.at(name, line, "no benchmark result")
                continue
            count += 1
            yield Benchmark(
                name if count == 1 else f"{name}#{count}",
                fields | {"server": allowed_args(run.get("server_info"))},
                ended_at(run) or math.floor(path.stat().st_mtime),
            )
    except UsageError as error:
        warnings.add(str(error))
