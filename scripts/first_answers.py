"""What `make run` measures: each answer as it comes, and then a summary and a report."""

import json
import os
import secrets
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from rich.text import Text

from rigscope.results.folders import RunFolders
from rigscope.servers.ollama.address import server_url
from rigscope.servers.ollama.client import Client, OllamaError
from rigscope.terminal.console import Terminal
from rigscope.terminal.tables import figure
from rigscope.workloads.headlines import headlines
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.catalogue import describe
from rigscope_exporter.records.limit import RESOURCES, format_gain, limit_of
from rigscope_exporter.records.record import Record

RIGSCOPE = Path(sys.executable).with_name("rigscope")
_MOST_MODELS = 3  # a large model takes minutes, and the first answers should not


def answer(exporter_url: str, data_dir: Path, terminal: Terminal) -> dict[str, list[str]]:
    """Returns the summary's lines, by their titles."""
    group = f"first-{secrets.token_hex(4)}"
    flags = (f"--push={exporter_url}", f"--group={group}")

    terminal.show([Text("\nIs this machine healthy?", "bold")])
    _rigscope("check")
    terminal.show([Text("\nHow fast is it?", "bold")])
    _rigscope("baseline", flags=flags)
    models, why_none = _models()
    if models:
        terminal.show([Text("\nHow fast are its models, and why not faster?", "bold")])
        _rigscope("ollama", *models[:_MOST_MODELS], flags=flags)

    newest_first = RunFolders(data_dir).read_newest_first(terminal.warn)
    records = [run.record for run in newest_first if run.record.group_id == group][::-1]
    limits = list(_limits(records)) if models else [why_none]
    if left := len(models[_MOST_MODELS:]):
        limits.append(f"Larger models were left out ({left}). `rigscope ollama` measures all.")
    return {
        "Healthy?": _health(),
        "How fast?": list(map(_speed, records)) or ["No benchmark finished; see above."],
        "Why not faster?": limits,
        "Report": [_report(group, data_dir)] if records else [],
    }


def _rigscope(*arguments: str, flags: Sequence[str] = ()) -> None:
    print("$ rigscope", *arguments, flush=True)
    with subprocess.Popen([RIGSCOPE, *arguments, *flags]) as process:
        try:
            process.wait()
        except KeyboardInterrupt:
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)  # after Ctrl-C it has had the same signal, and is saving its run
            process.terminate()
            process.wait()
            raise


def _quietly(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([RIGSCOPE, *arguments], capture_output=True, text=True, check=False)


def _models() -> tuple[list[str], str]:
    """Ollama's local text models, the smallest first, and what to say if there are none."""
    try:
        with Client(server_url(os.environ.get("OLLAMA_HOST", "")), timeout_seconds=5) as client:
            local = [model for model in client.installed() if not model.remote_host]
            local.sort(key=lambda model: model.size)
            names = [model.name for model in local if client.show(model.name).can_generate]
    except (OllamaError, UsageError):
        return [], "No Ollama server answered. Start one, or try `rigscope serving`."
    return names, "Ollama has no model to measure. `rigscope recommend` helps to choose one."


def _health() -> list[str]:
    """Asks again, because the benchmarks' load can bring out a fault."""
    done = _quietly("check", "--json")
    if not done.stdout:
        return [done.stderr.strip()]
    problems = json.loads(done.stdout)["problems"]
    return [f"{p['severity']}: {p['message']}" for p in problems] or ["Yes. No problem was found."]


def _speed(record: Record) -> str:
    if record.status != "ok":
        return f"{record.subject}: {record.error or record.status}"
    figures = (f"{describe(name).title} {figure(record, name)}" for name in headlines(record)[:2])
    codes = ", ".join(found.code for found in record.findings or () if found.severity != "info")
    return f"{record.subject}: {', '.join(figures)}" + (f" (see {codes} above)" if codes else "")


def _limits(records: Sequence[Record]) -> Iterator[str]:
    for record in records:
        if limit := limit_of(record):
            advice = (f" {best.change}: {format_gain(best)} as fast." for best in limit.advice[:1])
            yield f"{record.subject}: {RESOURCES[limit.resource].title}.{''.join(advice)}"


def _report(group: str, data_dir: Path) -> str:
    path = data_dir.absolute() / "report.html"
    done = _quietly("report", group, f"--output={path}")
    return done.stderr.strip() if done.returncode else path.as_uri()
