"""Checks what was asked for, finds the server, and decides on the runs."""

from collections.abc import Iterator, Sequence

import msgspec

from rigscope.run.context import PlanContext
from rigscope.run.workload import Job
from rigscope.servers.locality import remote_host
from rigscope.workloads.serving.endpoints.settings import check_request_settings
from rigscope.workloads.serving.inputs.dataset import Dataset, read_dataset
from rigscope.workloads.serving.inputs.settings import check_dataset_settings
from rigscope.workloads.serving.inputs.tokenizer import token_counter
from rigscope.workloads.serving.load.credentials import key_variable
from rigscope.workloads.serving.load.limits import most_streams
from rigscope.workloads.serving.load.target import list_models, make_target
from rigscope.workloads.serving.settings import (
    DEFAULT_OUTPUT_TOKENS,
    DEFAULT_PROMPT_TOKENS,
    MOST_REQUESTS,
    ServingSettings,
)
from rigscope_exporter.common.errors import UsageError, did_you_mean
from rigscope_exporter.records.units import format_quantity

_MOST_MODELS_SHOWN = 8


def plan(asked: Sequence[ServingSettings], context: PlanContext) -> list[Job[ServingSettings]]:
    asked = list(dict.fromkeys(checked(_with_share_from_gate(s, context)) for s in asked))
    first = asked[0]
    _check_loads(asked)
    target = make_target(first)
    if first.tokenizer:
        token_counter(first.tokenizer)
    if key_variable(first) == "OPENAI_API_KEY":
        context.note(f"Sending the key in OPENAI_API_KEY to {target.url}.")
    listed = list_models(target)
    model = first.model or _only_model(listed, target.url)
    host = remote_host(target.url)
    for note in dict.fromkeys(_notes(asked, listed, host)):
        context.note(note)
    complete = [msgspec.structs.replace(s, model=s.model or model) for s in asked]
    return [Job(settings.model or model, settings, host) for settings in complete]


def _check_loads(asked: Sequence[ServingSettings]) -> None:
    if asked[0].find_max and len({(s.rate or s.concurrency) for s in asked}) > 1:
        raise UsageError("--find-max chooses the loads itself. Give only the load to start from.")
    if (streams := max(s.concurrency or 0 for s in asked)) > (allowed := most_streams()):
        raise UsageError(
            f"The limit on open files allows {allowed} streams, not {streams}. "
            f"Raise it with `ulimit -Hn {2 * streams}` as root, or Docker's --ulimit nofile."
        )


def _with_share_from_gate(settings: ServingSettings, context: PlanContext) -> ServingSettings:
    """Without --slo-attainment, a gate on the share that meets --slo sets the required share."""
    shares = [g.limit for g in context.options.gates if g.name == "slo_attainment_ratio_min"]
    if shares and settings.slo_attainment is None and not settings.find_max:
        return msgspec.structs.replace(settings, slo_attainment=shares[0])
    return settings


def checked(settings: ServingSettings) -> ServingSettings:
    """Checks the settings and fills in their defaults. Contacts no server."""
    dataset = read_dataset(settings.dataset) if settings.dataset else None
    check_dataset_settings(settings)
    check_request_settings(settings)
    _check_combination(settings, dataset)
    prompt_tokens = settings.prompt_tokens or DEFAULT_PROMPT_TOKENS
    if (settings.shared_prefix_tokens or 0) >= prompt_tokens.least:
        raise UsageError(
            "The shared prefix is a part of the prompt. Raise --prompt-tokens above it."
        )
    if not (settings.concurrency or settings.rate or (dataset and dataset.is_trace)):
        settings = msgspec.structs.replace(settings, concurrency=1)
    if dataset:
        return settings
    output_tokens = settings.output_tokens or DEFAULT_OUTPUT_TOKENS
    return msgspec.structs.replace(
        settings, prompt_tokens=prompt_tokens, output_tokens=output_tokens
    )


def _check_combination(s: ServingSettings, dataset: Dataset | None) -> None:
    is_trace = dataset and dataset.is_trace
    # fmt: off
    for is_wrong, message in (
        (s.requests and s.duration, "Give --requests or --duration, not both."),
        (s.arrival and not s.rate, "--arrival needs --rate."),
        (s.burstiness and s.arrival != "bursty", "--burstiness needs --arrival bursty."),
        (s.find_max and not s.slo, "--find-max needs --slo, such as ttft=500ms,tpot=50ms."),
        (s.find_max and (s.rate or s.concurrency or 1) > s.max_load,
         "The search would start above --max-load. Raise --max-load."),
        (is_trace and (s.rate or s.find_max),
         "A trace has its own rate. Leave out --rate and --find-max, and use --trace-speed."),
        (dataset and (s.prompt_tokens or s.shared_prefix_tokens),
         "A data set has its own prompts. Leave out --prompt-tokens and --shared-prefix-tokens."),
        (dataset and dataset.is_cut and not _needs_only_start(s, dataset),
         ("The data set is too large to send whole. Split it, or send only its start with "
          "--requests or --duration.")),
        ((s.rate or 0) * (s.duration or 0) > MOST_REQUESTS,
         f"That is over {MOST_REQUESTS:,} requests. Lower --rate or --duration."),
    ):
        if is_wrong:
            raise UsageError(message)
    # fmt: on


def _needs_only_start(settings: ServingSettings, dataset: Dataset) -> bool:
    """Whether the run needs only the entries that were read."""
    if settings.requests:
        return settings.requests <= len(dataset.entries)
    if settings.duration and dataset.is_trace:
        trace_seconds = settings.duration * (settings.trace_speed or 1)
        return trace_seconds <= (dataset.entries[-1].at_seconds or 0)
    return bool(settings.duration or settings.find_max)


def _only_model(listed: list[str] | None, url: str) -> str:
    if not listed:
        raise UsageError(
            f"{url} lists no model at /v1/models. Check --url, or name one with --model."
        )
    if len(listed) > 1:
        shown = ", ".join(listed[:_MOST_MODELS_SHOWN])
        if len(listed) > _MOST_MODELS_SHOWN:
            shown += ", ..."
        raise UsageError(f"{url} has {len(listed)} models ({shown}). Choose with --model.")
    return listed[0]


def _notes(
    asked: Sequence[ServingSettings], listed: list[str] | None, host: str | None
) -> Iterator[str]:
    for name in dict.fromkeys(settings.model for settings in asked):
        if name and listed and not {name, f"{name}:latest"} & set(listed):
            yield f"The server does not list {name}.{did_you_mean(name, listed)}"
    if host:
        yield f"The server is another machine, recorded as {host} unless --hostname names it."
    for settings in asked:
        yield from _notes_on_run(settings)


def _notes_on_run(settings: ServingSettings) -> Iterator[str]:
    if settings.dataset:
        yield from _notes_on_dataset(read_dataset(settings.dataset), settings)
    streams, requests = settings.concurrency or 0, settings.requests
    if settings.dataset and not (requests or settings.duration or settings.find_max):
        requests = len(read_dataset(settings.dataset).entries)
    if requests and requests < streams and not settings.rate:
        yield f"{requests} requests cannot fill {streams} streams. Raise --requests."


def _notes_on_dataset(dataset: Dataset, settings: ServingSettings) -> Iterator[str]:
    count = len(dataset.entries)
    if dataset.is_cut:
        yield f"The data set is large: only its first {count:,} entries are used."
    if dataset.skipped:
        yield f"Skipping {dataset.skipped:,} conversations in which the user says nothing."
    if dataset.is_trace:
        seconds = (dataset.entries[-1].at_seconds or 0) / (settings.trace_speed or 1)
        yield f"The trace has {count:,} requests over {format_quantity(seconds, 'seconds')}."
