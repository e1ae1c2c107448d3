"""The settings that have a little grammar of their own."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from rigscope_exporter.common.errors import UsageError, did_you_mean
from rigscope_exporter.common.values import in_seconds

MOST_TOKENS = 1 << 21

_OBJECTIVES = ("e2e", "tpot", "ttft")
_HEADER = re.compile(r"\s*([\w!#$%&'*+.^`|~-]+)\s*[:=]\s*([^\r\n\0]*?)\s*", re.ASCII)
_OUR_HEADERS = {"content-length", "transfer-encoding", "accept-encoding"}
_OUR_FIELDS = {
    "model": "Use --model.",
    "prompt": "Use --dataset.",
    "messages": "Use --dataset.",
    "max_tokens": "Use --output-tokens.",
    "max_completion_tokens": "Use --output-tokens.",
    "stream": "Only a stream shows when its tokens came.",
    "n": "Several replies in one stream cannot be timed apart.",
}


class Span(NamedTuple):
    least: int
    most: int

    def __str__(self) -> str:
        return str(self.least) if self.least == self.most else f"{self.least}-{self.most}"


def parse_span(text: str, flag: str) -> Span:
    if match := re.fullmatch(r"\s*(\d{1,9})\s*(?:(?:-|:|\.\.)\s*(\d{1,9})\s*)?", text, re.ASCII):
        span = Span(int(match[1]), int(match[2] or match[1]))
        if 1 <= span.least <= span.most <= MOST_TOKENS:
            return span
    raise UsageError(
        f"{flag} takes a length from 1 to {MOST_TOKENS:,} or a rising range such as 256-1024, "
        f"not {text[:80]!r}."
    )


def parse_slo(text: str) -> dict[str, float]:
    """Each objective's limit in seconds."""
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
    return limits


def slo_name(limits: dict[str, float]) -> str:
    return "+".join(f"{name}:{1000 * limit:g}ms" for name, limit in sorted(limits.items()))


def parse_headers(texts: Sequence[str]) -> dict[str, str]:
    headers = {}
    for place, text in enumerate(texts, 1):
        if not (match := _HEADER.fullmatch(text)):  # not shown: it may hold a secret
            raise UsageError(f"--header number {place} must be one line, as in 'X-Team: search'.")
        if match[1].lower() in _OUR_HEADERS:
            raise UsageError(f"The header {match[1]} is rigscope's to set. Leave it out.")
        headers[match[1].title()] = match[2]
    return headers


def parse_body(text: str | None) -> dict[str, Any]:
    try:
        fields = json.loads(text or "{}")
        json.dumps(fields, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise UsageError("""--extra-body must be a JSON object, such as '{"temperature": 0}'.""")
    for name in fields.keys() & _OUR_FIELDS.keys():
        raise UsageError(f"--extra-body cannot set {name}. {_OUR_FIELDS[name]}")
    return fields
