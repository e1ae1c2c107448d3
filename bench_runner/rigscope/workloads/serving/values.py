"""The settings that have their own syntax. Each is parsed once, into a type."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rigscope_exporter.common.errors import UsageError, did_you_mean
from rigscope_exporter.common.values import TIME_UNITS, in_seconds

MOST_TOKENS = 1 << 21
MOST_TURNS = 10_000
MOST_THINK_SECONDS = 86_400

_OBJECTIVES = ("e2e", "tpot", "ttft")
_HEADER = re.compile(r"\s*([\w!#$%&'*+.^`|~-]+)\s*[:=]\s*([^\r\n\0]*?)\s*", re.ASCII)
_RESERVED_HEADERS = {"content-length", "transfer-encoding", "accept-encoding"}
_RESERVED_FIELDS = {
    "model": "Use --model.",
    "prompt": "Use --dataset.",
    "messages": "Use --dataset.",
    "max_tokens": "Use --output-tokens.",
    "max_completion_tokens": "Use --output-tokens.",
    "stream": "Tokens can be timed only in a streamed reply.",
    "n": "Several replies in one stream cannot be timed separately.",
}


@dataclass(frozen=True)
class TokenRange:
    least: int
    most: int

    def __str__(self) -> str:
        return str(self.least) if self.least == self.most else f"{self.least}-{self.most}"


@dataclass(frozen=True)
class SecondsRange:
    least: float
    most: float

    def __str__(self) -> str:
        return f"{self.least:g}" if self.least == self.most else f"{self.least:g}-{self.most:g}"


@dataclass(frozen=True)
class Slo:
    text: str  # as the user typed it
    limit_seconds: Mapping[str, float] = field(compare=False)  # by objective

    def __str__(self) -> str:
        return self.text

    @property
    def name_in_case(self) -> str:
        limits = sorted(self.limit_seconds.items())
        return "+".join(f"{name}:{1000 * limit:g}ms" for name, limit in limits)


@dataclass(frozen=True)
class Header:
    name: str
    value: str = field(repr=False)  # it may be a secret


@dataclass(frozen=True)
class ExtraBody:
    text: str = field(repr=False)  # as the user typed it
    fields: Mapping[str, Any] = field(compare=False, repr=False)


def parse_token_range(text: str) -> TokenRange:
    if lengths := _whole_range(text, MOST_TOKENS):
        return lengths
    raise ValueError(f"a length from 1 to {MOST_TOKENS:,} or a rising range such as 256-1024")


def parse_turns(text: str) -> TokenRange:
    if turns := _whole_range(text, MOST_TURNS):
        return turns
    raise ValueError(f"a number from 1 to {MOST_TURNS:,} or a rising range such as 2-8")


def _whole_range(text: str, limit: int) -> TokenRange | None:
    if match := re.fullmatch(r"\s*(\d{1,9})\s*(?:(?:-|:|\.\.)\s*(\d{1,9})\s*)?", text, re.ASCII):
        least, most = int(match[1]), int(match[2] or match[1])
        if 1 <= least <= most <= limit:
            return TokenRange(least, most)
    return None


def parse_think_time(text: str) -> SecondsRange:
    """In `200-800ms`, the unit is that of both numbers."""
    time = r"\s*(\d{1,9}(?:\.\d+)?|\.\d+)\s*([a-zµ]*)\s*"
    if match := re.fullmatch(rf"{time}(?:(?:-|:|\.\.){time})?", text.lower()):
        first_unit, last_unit = match[2] or match[4] or "s", match[4] or match[2] or "s"
        if {first_unit, last_unit} <= TIME_UNITS.keys():
            least = float(match[1]) * TIME_UNITS[first_unit]
            most = float(match[3] or match[1]) * TIME_UNITS[last_unit]
            if least <= most <= MOST_THINK_SECONDS:
                return SecondsRange(least, most)
    raise ValueError("a time of at most a day, such as 2 or 500ms, or a rising range such as 1-5")


def parse_slo(text: str) -> Slo:
    limits = {}
    for part in text.lower().split(","):
        name, _, value = (word.strip() for word in part.replace(":", "=").partition("="))
        name = {"e2el": "e2e", "e2e_latency": "e2e"}.get(name, name)
        if name not in _OBJECTIVES:
            hint = did_you_mean(name, _OBJECTIVES) or " Use ttft, tpot or e2e."
            raise UsageError(f"--slo has no objective {name[:80]!r}.{hint}")
        if (seconds := in_seconds(value)) == value or not float(seconds):
            raise UsageError(
                f"--slo needs a time with its unit, such as {name}=500ms or {name}=2s."
            )
        if name in limits:
            raise UsageError(f"--slo names {name} twice. Keep one.")
        limits[name] = float(seconds)
    return Slo(text, limits)


def parse_header(text: str) -> Header:
    """Raises UsageError and not ValueError, whose message would quote a possible secret."""
    if not (match := _HEADER.fullmatch(text)):
        raise UsageError("Each --header must be one line, such as 'X-Team: search'.")
    if match[1].lower() in _RESERVED_HEADERS:
        raise UsageError(f"rigscope sets the header {match[1]} itself. Leave it out.")
    return Header(match[1].title(), match[2])


def parse_extra_body(text: str) -> ExtraBody:
    try:
        fields = json.loads(text)
        json.dumps(fields, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise UsageError("""--extra-body must be a JSON object, such as '{"temperature": 0}'.""")
    for name, advice in _RESERVED_FIELDS.items():
        if name in fields:
            raise UsageError(f"--extra-body cannot set {name}. {advice}")
    return ExtraBody(text, fields)
