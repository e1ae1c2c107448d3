"""--option: Ollama's own options, such as num_thread, each with one value or several."""

import difflib
import itertools
import math
import re
from collections.abc import Iterator, Sequence

import msgspec

from rigscope_exporter.common.errors import UsageError, did_you_mean

OptionValue = int | float | bool | str
Choice = tuple[str, tuple[OptionValue, ...]]  # an option, and the values to try

MOST_COMBINATIONS = 1000

# Ollama ignores a name that it does not know, so a typing mistake would sweep nothing.
_KNOWN: dict[str, type[OptionValue]] = {
    **dict.fromkeys(("num_ctx", "num_batch", "num_gpu", "main_gpu", "num_thread"), int),
    **dict.fromkeys(("num_keep", "seed", "top_k", "repeat_last_n", "draft_num_predict"), int),
    **dict.fromkeys(("temperature", "top_p", "min_p", "typical_p"), float),
    **dict.fromkeys(("repeat_penalty", "presence_penalty", "frequency_penalty"), float),
    "use_mmap": bool,
    "stop": str,
}
_WANTED = {int: "whole numbers", float: "numbers", bool: "true or false"}
_MOST_CHARACTERS = 32


def parse_choice(text: str) -> Choice:
    name, _, listed = text.partition("=")
    name = name.strip().lower().replace("-", "_")
    texts = [part.strip() for part in listed.split(",")]
    if not (re.fullmatch(r"[a-z][a-z\d_]{0,31}", name) and all(texts)):
        raise ValueError("NAME=VALUE, or several values such as num_thread=1,2,4")
    if name == "num_predict":
        raise UsageError("Set num_predict with --output-tokens.")
    if name not in _KNOWN and (hint := _hint(name)):
        raise UsageError(f"Ollama has no option {name}, and would ignore it.{hint}")
    return name, tuple(dict.fromkeys(_value(name, part) for part in texts))


def _hint(name: str) -> str:
    """Only for a near miss, since a later Ollama may have options that are not listed here."""
    return did_you_mean(name, difflib.get_close_matches(name, _KNOWN, cutoff=0.75))


def _value(name: str, text: str) -> OptionValue:
    if len(text) > _MOST_CHARACTERS or not text.isprintable():
        raise ValueError(f"values of at most {_MOST_CHARACTERS} printable characters")
    kind = _KNOWN.get(name)
    if kind is str:
        return text
    try:
        value: OptionValue = msgspec.json.decode(
            re.sub(r"^\.", "0.", text.lower()), type=kind or int | float | bool
        )
    except msgspec.DecodeError:
        if kind:
            raise ValueError(f"{_WANTED[kind]} for {name}") from None
        return text
    return value


def combinations(choices: Sequence[Choice]) -> Iterator[tuple[Choice, ...]]:
    """Each has one value for every option. An option that is given twice has all its values."""
    values: dict[str, dict[OptionValue, None]] = {}
    for name, own in choices:
        values.setdefault(name, {}).update(dict.fromkeys(own))
    if math.prod(map(len, values.values())) > MOST_COMBINATIONS:
        raise UsageError(
            f"--option makes over {MOST_COMBINATIONS} combinations. Use `rigscope tune` instead."
        )
    for chosen in itertools.product(*values.values()):
        yield tuple((name, (value,)) for name, value in zip(values, chosen, strict=True))


def notes_on_options(choices: Sequence[Choice]) -> Iterator[str]:
    for name in dict.fromkeys(name for name, _ in choices if name not in _KNOWN):
        yield f"{name} is not an option of Ollama 0.24. A server that lacks it silently ignores it."
