"""Finds the server, and decides which of its models to measure."""

import os
from collections.abc import Sequence

import msgspec

from rigscope.run.context import PlanContext
from rigscope.run.options import parse_path
from rigscope.run.settings import from_texts
from rigscope.run.workload import Job
from rigscope.servers.locality import remote_host
from rigscope.servers.ollama.address import server_url
from rigscope.servers.ollama.api import Listed, Shown
from rigscope.servers.ollama.client import Client, OllamaError
from rigscope.servers.ollama.describe import find_installed, not_installed
from rigscope.speed.sources import read_shape
from rigscope.workloads.ollama.limit import take_ceilings
from rigscope.workloads.ollama.options import combinations, notes_on_options
from rigscope.workloads.ollama.settings import DEFAULT_PROMPT_TOKENS, OllamaSettings
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.text import MAX_LABEL_CHARACTERS

_SUGGESTED_MODEL = "llama3.2:1b"


def plan(asked: Sequence[OllamaSettings], context: PlanContext) -> list[Job[OllamaSettings]]:
    first = asked[0]
    asked = [single for settings in asked for single in spread_options(settings)]
    for note in notes_on_options(first.option):
        context.note(note)
    url = first.url or server_url(os.environ.get("OLLAMA_HOST", ""))
    with Client(url, first.timeout) as client:
        try:
            installed = sorted(client.installed(), key=lambda model: model.name)
        except OllamaError as error:
            raise UsageError(
                f"Cannot list the models at {url}: {str(error).rstrip('.')}. "
                "Start Ollama with `ollama serve`, or set --url or OLLAMA_HOST."
            ) from None
        wanted = {s.model: _choose(s.model, installed) for s in asked}
        models = {model.name: model for chosen in wanted.values() for model in chosen}
        shown = {name: _show(client, model) for name, model in models.items()}
    skipped = {name: why for name, m in models.items() if (why := _why_skipped(m, shown[name]))}
    for name, why in skipped.items():
        context.note(f"Skipping {name}: {why}.")
    if host := remote_host(url):
        context.note(
            f"The server is another machine, recorded as {host} unless --hostname names it."
        )
    jobs = [
        Job(name, _complete(settings, name, url), host)
        for name, model in models.items()
        for settings in asked
        if name not in skipped and model in wanted[settings.model]
    ]
    if not jobs:
        raise UsageError(
            f"There is no local model to measure at {url}. "
            f"Get one with `ollama pull {_SUGGESTED_MODEL}`."
        )
    if first.model_config:
        if len({job.subject for job in jobs}) > 1:
            raise UsageError("--model-config describes one model. Name that model.")
        read_shape(parse_path(first.model_config))
    threads = [job.settings.threads(facts) for job in jobs if (facts := shown[job.subject])]
    if threads and not host:
        take_ceilings(threads, context)
    return list(dict.fromkeys(jobs))


def spread_options(settings: OllamaSettings) -> list[OllamaSettings]:
    """Checks the settings, and gives one for each combination of the values of --option."""
    if settings.prompt is not None and settings.prompt_tokens is not None:
        raise UsageError("--prompt and --prompt-tokens cannot be used together. Give only one.")
    spread = []
    for chosen in combinations(settings.option):
        num_ctx = settings.num_ctx
        if given := dict(chosen).get("num_ctx"):
            if num_ctx:
                raise UsageError("Give --num-ctx or --option num_ctx, not both.")
            num_ctx = from_texts(OllamaSettings, [("num-ctx", str(given[0]))])[0].num_ctx
        others = tuple(choice for choice in chosen if choice[0] != "num_ctx")
        spread.append(msgspec.structs.replace(settings, option=others, num_ctx=num_ctx))
        if len(spread[-1].case()) > MAX_LABEL_CHARACTERS - len(",prompt=512"):
            raise UsageError("The options are too long to name a run. Give fewer of them.")
    return spread


def _choose(name: str | None, installed: list[Listed]) -> list[Listed]:
    if name is None:
        return installed
    model = find_installed(name, installed) or Listed(name)
    if model not in installed and not _is_cloud_model(model):
        raise UsageError(str(not_installed(name, installed)))
    return [model]


def _is_cloud_model(model: Listed) -> bool:
    return bool(model.remote_host) or model.name.endswith((":cloud", "-cloud"))


def _show(client: Client, model: Listed) -> Shown | None:
    try:
        return None if _is_cloud_model(model) else client.show(model.name)
    except OllamaError:
        return None  # the model's run will fail, and record the reason


def _why_skipped(model: Listed, shown: Shown | None) -> str | None:
    if _is_cloud_model(model):
        return "it is a cloud model, which runs on another machine"
    if shown is None or shown.can_generate:
        return None
    if "embedding" in (shown.capabilities or ["embedding"]):
        return "it is an embedding model, which cannot generate"
    return "it cannot generate text"


def _complete(settings: OllamaSettings, model: str, url: str) -> OllamaSettings:
    length = None if settings.prompt else settings.prompt_tokens or DEFAULT_PROMPT_TOKENS
    return msgspec.structs.replace(settings, model=model, url=url, prompt_tokens=length)
