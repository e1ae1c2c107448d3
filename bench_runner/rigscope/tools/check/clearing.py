"""`rigscope check --clear`: ends a check's events, here or on other nodes."""

import time
from collections.abc import Mapping, Sequence

import msgspec

from rigscope.system.exits import EXIT_FAILED, EXIT_OK
from rigscope.terminal.console import Terminal, plain
from rigscope.tools.check.exporters import Exporters, NoAnswer, ask_all, node_urls, own_url
from rigscope_exporter.config.options import Config
from rigscope_exporter.health import once
from rigscope_exporter.health.monitor import event_check
from rigscope_exporter.health.verdict import Problem

_RELOAD_SECONDS = 1.2  # an exporter reads the file of stored events again once a second


def clear_here(config: Config, text: str, exporters: Exporters | None, *, as_json: bool) -> int:
    """Also on this node's exporter, which may store its events in another folder."""
    code, url = event_check(text).code, own_url(config)
    answer = exporters.clear(url, code).answer() if exporters else None
    cleared, failures = once.clear(config, code), {}
    if isinstance(answer, NoAnswer):
        if exporters and not answer.is_absent and _still_reports(url, code, exporters):
            failures[url] = answer.reason
    elif answer:
        cleared += [problem for problem in answer.cleared if problem not in cleared]
    return _show(code, {config.hostname: cleared}, failures, as_json=as_json)


def clear_nodes(texts: Sequence[str], text: str, exporters: Exporters, *, as_json: bool) -> int:
    code = event_check(text).code
    answers = ask_all(node_urls(texts), lambda url: exporters.clear(url, code))
    cleared = {url: a.cleared for url, a in answers.items() if not isinstance(a, NoAnswer)}
    failures = {url: a.reason for url, a in answers.items() if isinstance(a, NoAnswer)}
    return _show(code, cleared, failures, as_json=as_json)


def _still_reports(url: str, code: str, exporters: Exporters) -> bool:
    time.sleep(_RELOAD_SECONDS)
    health = exporters.health(url).answer()
    return isinstance(health, NoAnswer) or any(p.check == code for p in health.problems)


def _show(
    code: str, cleared: Mapping[str, list[Problem]], failures: Mapping[str, str], *, as_json: bool
) -> int:
    terminal = Terminal()
    if as_json:
        ended = [
            msgspec.to_builtins(problem) | {"node": node}
            for node, problems in cleared.items()
            for problem in problems
        ]
        terminal.show_json({"cleared": ended, "failures": failures})
    for node, problems in cleared.items():
        lines = [f"Cleared {code} on {node}: {problem.message}" for problem in problems]
        if not (lines or failures):
            lines = [f"{node} has no event of {code} to clear."]
        if not as_json:
            terminal.show(map(plain, lines))
    for url, reason in failures.items():
        terminal.note(f"The exporter at {url} did not clear {code}: {reason}.", "red")
    return EXIT_FAILED if failures else EXIT_OK
