"""What a tuning's file asks for, and what that means for each combination of settings."""

import hashlib
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from rigscope.system.harmless_text import harmless_command
from rigscope.tools.suite.step import Step, Texts
from rigscope.tools.tune.messages import Launch
from rigscope.tools.tune.placeholders import PORT, fill, names_in
from rigscope.tools.tune.space import Candidate, Goal, Space
from rigscope_exporter.common.redact import MASK, is_secret, redact, redact_text
from rigscope_exporter.common.text import MAX_LABEL_CHARACTERS

DEFAULT_URL = "http://127.0.0.1:{port}"
SHOWN_PORT = 8000  # in the winner's command; `rigscope serving` looks there by default

_NOT_FOR_SERVERS = {"RIGSCOPE_TOKEN"}
_LOOPBACK = re.compile(r"(?:[\w-]+=)?(?:127\.0\.0\.1|localhost)(?::\d+)*")


class ServerSpec(NamedTuple):
    """Every text may have placeholders."""

    command: list[str]
    env: dict[str, str]
    url: str = DEFAULT_URL
    ready: str | None = None
    stop: list[str] | None = None
    start_timeout_seconds: float | None = None

    def launch(self, values: Mapping[str, str], log: Path) -> Launch:
        inherited = {k: v for k, v in os.environ.items() if k not in _NOT_FOR_SERVERS}
        return Launch(
            arguments(self.command, values),
            inherited | self._variables(values),
            arguments(self.stop or [], values),
            str(log),
        )

    def shown(self, values: Mapping[str, str]) -> str:
        """For the user's own terminal."""
        return _line(*map(redact, (self._variables(values), arguments(self.command, values))))

    def recorded(self, values: Mapping[str, str]) -> str:
        """Only its harmless parts. The tuned values count as such, since the runs name them."""
        kept = [word for word in self.command if arguments([word], values)]
        words = harmless_command(given := arguments(kept, values))
        for place, (word, following) in enumerate(zip(kept, [*kept[1:], ""], strict=True)):
            is_tuned_flag = re.fullmatch(r"-[a-z-]+", word) and re.fullmatch(r"\{.*\}", following)
            is_tuned = re.fullmatch(r"(?:--?[\w-]+=)?\{[\w-]+\}", word)
            if is_tuned or is_tuned_flag or _LOOPBACK.fullmatch(given[place]):
                words[place] = given[place]
        variables = self._variables(values)
        for name, text in variables.items():
            if not (re.fullmatch(r"\{[\w-]+\}", self.env[name]) or _LOOPBACK.fullmatch(text)):
                variables[name] = harmless_command([f"{name}={text}"])[0].partition("=")[2]
        return _line(redact(variables), redact(words))

    def _variables(self, values: Mapping[str, str]) -> dict[str, str]:
        return {name: _in_home(fill(text, values)) for name, text in self.env.items()}


class Spec(NamedTuple):
    path: Path
    server: ServerSpec
    settings: dict[str, list[str]]  # the values as they were typed
    kind: str  # of the runs
    load: Texts  # the options of each run
    goal: Goal
    variant_prefix: str | None = None  # from --variant

    @property
    def space(self) -> Space:
        return Space(tuple(map(len, self.settings.values())))

    @property
    def has_one_load(self) -> bool:
        return not names_in(text for _, text in self.load)

    def values(self, candidate: Candidate, port: int = SHOWN_PORT) -> dict[str, str]:
        chosen = zip(self.settings.items(), candidate, strict=True)
        return {name: texts[place] for (name, texts), place in chosen} | {PORT: str(port)}

    def chosen(self, candidate: Candidate) -> dict[str, str]:
        """The values as they may be recorded."""
        values = self.values(candidate)
        return {
            name: f"{MASK}{place + 1}" if is_secret(name, values[name]) else values[name]
            for name, place in zip(self.settings, candidate, strict=True)
        }

    def variant(self, candidate: Candidate) -> str:
        """Such as `slots=4,threads=2`. A setting that has only one value is left out."""
        chosen = self.chosen(candidate)
        names = [name for name, texts in self.settings.items() if len(texts) > 1] or list(chosen)
        pairs = [f"{name}={chosen[name]}" for name in names]
        whole = ",".join(filter(None, (self.variant_prefix, *pairs)))
        if (text := redact_text(whole)) == whole and len(text) <= MAX_LABEL_CHARACTERS:
            return text
        digest = hashlib.sha256(repr(candidate).encode()).hexdigest()[:8]  # keeps it unique
        return f"{text[: MAX_LABEL_CHARACTERS - 9]} {digest}"

    def step(self, values: Mapping[str, str]) -> Step:
        texts = (*self.load, ("url", self.server.url))
        return Step(self.kind, tuple((flag, fill(text, values)) for flag, text in texts))


def arguments(words: list[str], values: Mapping[str, str]) -> list[str]:
    """A word that is only an empty value is left out, so that a switch can be a setting."""
    return [_in_home(text) for word in words if (text := fill(word, values)) or not word]


def _in_home(text: str) -> str:
    return f"{Path.home()}{text[1:]}" if text.startswith("~/") else text


def _line(variables: Mapping[str, str], words: list[str]) -> str:
    assignments = (f"{name}={shlex.quote(text)}" for name, text in variables.items())
    return " ".join([*assignments, shlex.join(words)])
