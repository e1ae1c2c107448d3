"""Reads a tuning's file, and checks all that can be checked before a server starts."""

import itertools
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePath

from rigscope.run.preflight import check_options
from rigscope.servers.urls import parse_url
from rigscope.tools.suite.nodes import Value
from rigscope.tools.suite.reading import fields_by_name, words_of
from rigscope.tools.suite.step import Texts
from rigscope.tools.tune.goals import DIRECTIONS, read_goal
from rigscope.tools.tune.placeholders import NAME, PORT, fill, names_in, restore_unquoted
from rigscope.tools.tune.space import Candidate, Space
from rigscope.tools.tune.spec import DEFAULT_URL, SHOWN_PORT, ServerSpec, Spec, arguments
from rigscope.workloads.registry import load_workload
from rigscope_exporter.common import values
from rigscope_exporter.common.errors import UsageError, did_you_mean
from rigscope_exporter.config.file import read_yaml_nodes

MOST_CANDIDATES = 100_000

_KINDS = ("serving", "ollama")
_SERVER_PARTS = ("command", "env", "url", "ready", "stop", "start-timeout")
_SET_BY_TUNE = {"url", "variant"}
_OPERATORS = {"&&", "||", "|", ";", "&", ">", ">>", "<", "2>", "2>&1"}
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh"}

Settings = dict[str, list[str]]


def read_spec(path: Path, threshold: float) -> Spec:
    if (node := read_yaml_nodes(path)) is None:
        raise UsageError(f"{path} is empty. A tuning needs `server:` and `settings:`.")
    root = Value(path, restore_unquoted(node))
    top = root.fields(("server", "settings", *_KINDS, *DIRECTIONS), "a part of a tuning")
    if missing := [part for part in ("server", "settings") if part not in top]:
        raise root.error(f"a tuning needs `{missing[0]}:`.")
    if all(kind in top for kind in _KINDS):
        raise top["ollama"].error("give the load under `serving:` or `ollama:`, not both.")
    kind = next((kind for kind in _KINDS if kind in top), _KINDS[0])
    settings = _settings(top["settings"])
    server = _server(top["server"], settings)
    load = tuple(_load(kind, top[kind], settings)) if kind in top else ()
    used = names_in([*server.command, *server.env.values(), server.url, *_texts(load)])
    if unused := [name for name in settings if name not in used]:
        raise top["settings"].error(
            f"the setting {unused[0]} would change nothing. Put {{{unused[0]}}} in the command, "
            "in `env:` or in the load."
        )
    spec = Spec(path, server, settings, kind, load, read_goal(top, dict(load), threshold))
    _check_loads(top.get(kind, root), spec)
    return spec


def _settings(part: Value) -> Settings:
    settings = {}
    for name, (key, given) in part.entries().items():
        if name == PORT or not re.fullmatch(NAME, name):
            raise key.error(f"{name[:60]} cannot name a setting. Use one word, other than `port`.")
        settings[name] = texts = list(dict.fromkeys(item.text() for item in given.items()))
        if not texts:
            raise key.error(f"{name} has no values. List them, such as [1, 2, 4].")
        if not given.is_list and re.fullmatch(r"[\d.]+(?:(?:[,;] *| +)[\d.]+)+", texts[0]):
            listed = ", ".join(re.findall(r"[\d.]+", texts[0]))
            raise key.error(f"write several values as [{listed}], or one as ['{texts[0]}'].")
    size = Space(tuple(map(len, settings.values()))).size
    if not settings or size > MOST_CANDIDATES:
        raise part.error(f"the settings must make from 1 to {MOST_CANDIDATES:,} combinations.")
    return settings


def _server(part: Value, settings: Settings) -> ServerSpec:
    own = part.fields(_SERVER_PARTS, "a part of a server")
    if "command" not in own:
        raise part.error("the server needs a `command:`.")
    server = ServerSpec(
        command=_command(own["command"], settings),
        env=dict(_variables(own["env"], settings)) if "env" in own else {},
        url=_text(own["url"], settings) if "url" in own else DEFAULT_URL,
        ready=_text(own["ready"], settings) if "ready" in own else None,
        stop=_command(own["stop"], settings) if "stop" in own else None,
        start_timeout_seconds=_seconds(own["start-timeout"]) if "start-timeout" in own else None,
    )
    if PORT in names_in([server.url]) - names_in([*server.command, *server.env.values()]):
        raise own["command"].error(
            "the server is not told its port. Put {port} in the command or in `env:`, or give "
            "its fixed address as `url:`."
        )
    if server.ready and not re.fullmatch(r"(?:/|https?://)\S*", server.ready):
        raise own["ready"].error("`ready` must be a path such as /health, or a URL.")
    return server


def _command(part: Value, settings: Settings) -> list[str]:
    try:
        line = "" if part.is_list else re.sub(r"\\\r?\n|(?<=\s)\\\s", " ", part.text())
        words = [item.text() for item in part.items()] if part.is_list else shlex.split(line)
    except ValueError:
        raise part.error("a quote is not closed. Write the command as a list.") from None
    _check_names(part, words, settings)
    if not words or re.match(r"\w+=", words[0]):
        raise part.error("a command starts with its program. Variables go under `env:`.")
    if not part.is_list and (operators := _OPERATORS.intersection(words)):
        raise part.error(f"no shell runs this command, so {min(operators)} needs a script.")
    for chosen in _choices([words[0]], settings):
        program = "".join(arguments(words[:1], chosen))
        if not shutil.which(program):
            raise part.error(f"there is no program {program!r}. Give its path, or add it to PATH.")
    for name in names_in(_shell_scripts(words)) - {PORT}:
        if unsafe := [text for text in settings[name] if text and shlex.quote(text) != text]:
            raise part.error(
                f"a shell would interpret the value {unsafe[0][:60]!r}. Pass {{{name}}} to it in "
                "`env:`, or as an argument after the script."
            )
    return words


def _shell_scripts(words: list[str]) -> Iterator[str]:
    """What follows `-c` in commands such as `bash -c SCRIPT`."""
    after = list(itertools.dropwhile(lambda word: PurePath(word).name not in _SHELLS, words))
    return (word for flag, word in itertools.pairwise(after) if re.fullmatch(r"-[a-z]*c", flag))


def _variables(part: Value, settings: Settings) -> Iterator[tuple[str, str]]:
    for name, (key, value) in part.entries().items():
        if not re.fullmatch(r"\w+", name):
            raise key.error(f"{name[:60]} cannot name an environment variable.")
        yield name, _text(value, settings)


def _seconds(part: Value) -> float:
    try:
        return values.seconds(0.1, 86_400)(part.text())
    except ValueError as error:
        raise part.error(f"start-timeout must be {error} seconds, such as 10min.") from None


def _load(kind: str, part: Value, settings: Settings) -> Iterator[tuple[str, str]]:
    fields = fields_by_name(kind)
    given = part.fields(fields, f"an option of {kind}", f"See `rigscope {kind} --help`.")
    for name, value in given.items():
        if name in _SET_BY_TUNE:
            raise value.error(f"tune sets the {name} itself. A fixed `url:` goes under `server:`.")
        words = words_of(fields[name], value)
        _check_names(value, words, settings)
        yield from ((fields[name].flag, word) for word in words)


def _check_loads(place: Value, spec: Spec) -> None:
    workload = load_workload(spec.kind)
    first: Candidate = (0,) * len(spec.settings)
    for chosen in _choices([spec.server.url, *_texts(spec.load)], spec.settings):
        step = spec.step(spec.values(first) | chosen)
        try:
            parse_url(fill(spec.server.url, chosen), DEFAULT_URL)
            check_options(workload, step.options())
            asked, *others = step.settings()
            checked = workload.check(asked)
        except UsageError as error:
            raise place.error(str(error)) from None
        if others or (isinstance(checked, list) and len(checked) > 1):  # as with --option
            raise place.error(
                "a trial has one load. To try several values of an option, list them under "
                "`settings:`, and write the setting's {name} here."
            )


def _choices(texts: list[str], settings: Settings) -> Iterator[dict[str, str]]:
    """Every value of the settings that the texts use, each beside the first of the others."""
    first = {name: settings[name][0] for name in sorted(names_in(texts) - {PORT})}
    first[PORT] = str(SHOWN_PORT)
    yield first
    yield from (first | {name: text} for name in first for text in settings.get(name, [])[1:])


def _text(part: Value, settings: Settings) -> str:
    _check_names(part, [text := part.text()], settings)
    return text


def _check_names(place: Value, texts: list[str], settings: Settings) -> None:
    for name in sorted(names_in(texts) - {PORT, *settings}):
        hint = did_you_mean(name, settings) or f" To keep the braces, write {{{{{name}}}}}."
        raise place.error(f"{{{name}}} is not among the settings.{hint}")


def _texts(load: Texts) -> list[str]:
    return [text for _, text in load]
