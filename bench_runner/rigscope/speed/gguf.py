"""Reads the header of a GGUF file: its metadata and its list of tensors, but no weights."""

import math
import re
import struct
from pathlib import Path
from typing import IO, Any

from rigscope.speed.tensors import MOST_LAYERS, Tensor
from rigscope_exporter.common.errors import UsageError

MAGIC = b"GGUF"

_MOST_HEADER_BYTES = 64 << 20  # the largest vocabularies take about 16 MiB
_MOST_ENTRIES = 100_000
_STRING, _ARRAY = 8, 9
_FORMATS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_PART = re.compile(r"-(\d{5})-of-(\d{5})\.gguf$")


class _Header:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.position = 0

    def take(self, count: int) -> bytes:
        self.position += count
        if self.position > _MOST_HEADER_BYTES:
            raise ValueError("its header is larger than 64 MiB")
        if len(data := self._file.read(count)) < count:
            raise ValueError("it ends inside its header")
        return data

    def number(self, code: str) -> Any:
        return struct.unpack(f"<{code}", self.take(struct.calcsize(f"<{code}")))[0]

    def count(self, code: str, most: int) -> int:
        if (count := self.number(code)) > most:
            raise ValueError("its header is damaged")
        return int(count)

    def text(self) -> str:
        return self.take(int.from_bytes(self.take(8), "little")).decode(errors="replace")

    def value(self, kind: int) -> Any:
        if kind == _STRING:
            return self.text()
        if kind not in _FORMATS:
            raise ValueError(f"it has a value of the unknown type {kind}")
        return self.number(_FORMATS[kind])

    def array(self) -> list[Any] | None:
        """None for a long array, such as the vocabulary."""
        kind, count = self.number("I"), self.count("Q", _MOST_HEADER_BYTES // 16)
        if count <= MOST_LAYERS:
            return [self.value(kind) for _ in range(count)]
        if kind in _FORMATS:
            self.take(count * struct.calcsize(f"<{_FORMATS[kind]}"))
        else:
            for _ in range(count):
                self.value(kind)
        return None


def read_gguf(path: Path) -> tuple[dict[str, Any], list[Tensor]]:
    """A model that is split into several files is read from all of them."""
    paths = [path]
    if part := _PART.search(path.name):
        stem, total = path.name[: part.start()], part[2]
        numbers = range(1, int(total) + 1)
        paths = [path.with_name(f"{stem}-{number:05}-of-{total}.gguf") for number in numbers]
    metadata: dict[str, Any] = {}
    tensors: list[Tensor] = []
    for each in paths:
        try:
            with each.open("rb") as file:
                own_metadata, own_tensors = _read_header(_Header(file), each.stat().st_size)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            fix = "Give a complete GGUF file, or the model's config.json."
            raise UsageError(f"Cannot read {each}: {cause}. {fix}") from None
        metadata = own_metadata | metadata
        tensors += own_tensors
    return metadata, tensors


def _read_header(header: _Header, file_bytes: int) -> tuple[dict[str, Any], list[Tensor]]:
    if header.take(4) != MAGIC or header.number("I") not in {2, 3}:
        raise ValueError("it is not a little-endian GGUF file of version 2 or 3")
    tensor_count, value_count = (header.count("Q", _MOST_ENTRIES) for _ in range(2))
    metadata = {}
    for _ in range(value_count):
        key, kind = header.text(), header.number("I")
        metadata[key] = header.array() if kind == _ARRAY else header.value(kind)
    entries = []
    for _ in range(tensor_count):
        name = header.text()
        parameters = math.prod(header.number("Q") for _ in range(header.count("I", 8)))
        header.take(4)  # the type
        entries.append((header.number("Q"), name, parameters))
    entries.sort()
    alignment = metadata.get("general.alignment")
    padding = -header.position % (alignment if isinstance(alignment, int) and alignment > 0 else 32)
    # A tensor reaches to the start of the next one, so a new type of quantisation is no problem.
    ends = [*(entry[0] for entry in entries[1:]), file_bytes - header.position - padding]
    if entries and ends[-1] <= entries[-1][0]:
        raise ValueError("it ends before its last tensor")
    return metadata, [
        Tensor(name, parameters, end - start)
        for (start, name, parameters), end in zip(entries, ends, strict=False)
    ]
