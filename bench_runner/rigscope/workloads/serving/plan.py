"""Checks what was asked for, finds the server, and decides on the runs."""

from collections.abc import Iterator, Sequence

import msgspec

from rigscope.run.context import PlanContext
from rigscope.run.workload import Job
from rigscope.servers.locality import remote_host
from rigscope.workloads.serving.endpoints.fit import fit_to_server
from rigscope.workloads.serving.endpoints.registry import ENDPOINTS
from rigscope.workloads.serving.endpoints.settings import check_request_settings
from rigscope.workloads.serving.inputs.marks import notes_on_marks, with_marks
from rigscope.workloads.serving.inputs.settings import check_dataset_settings
from rigscope.workloads.serving.inputs.tokenizer import token_counter
from rigscope.workloads.serving.load.credentials import key_variable
from rigscope.workloads.serving.load.limits import most_streams
from rigscope.workloads.serving.load.schedule import expected_requests, measured_schedule
from rigscope.workloads.serving.load.target import list_models, make_target
from rigscope.workloads.serving.model_names import check_model_name
from rigscope.workloads.serving.models import notes_on_models, subject_of, with_model
from rigscope.workloads.serving.server_model import check_model_config
from rigscope.workloads.serving.settings import (
    DEFAULT_OUTPUT_TOKENS,
    MOST_REQUESTS,
    ServingSettings,
)
from rigscope_exporter.common.errors import UsageError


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
    for settings in {settings.model: settings for settings in asked}.values():
        check_model_name(settings, listed, target)
    host = remote_host(target.url)
    complete = with_marks([fit_to_server(with_model(s, listed, target.url), target) for s in asked])
    for note in dict.fromkeys(_notes(complete, listed, host)):
        context.note(note)
    return [Job(subject_of(settings), settings, host) for settings in complete]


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
    check_dataset_settings(settings)
    check_request_settings(settings)
    check_model_config(settings)
    for is_wrong, message in (*_load_faults(settings), *_request_faults(settings)):
        if is_wrong:
            raise UsageError(message)
    if not (settings.concurrency or settings.rate or settings.is_trace):
        settings = msgspec.structs.replace(settings, concurrency=1)
    if settings.dataset:
        return settings
    output_tokens = settings.output_tokens or DEFAULT_OUTPUT_TOKENS
    return msgspec.structs.replace(
        settings,
        prompt_tokens=settings.generated_tokens,
        output_tokens=output_tokens if settings.generates_tokens else None,
    )


# fmt: off
def _load_faults(s: ServingSettings) -> Sequence[tuple[object, str]]:
    return (
        (s.requests and s.duration, "Give --requests or --duration, not both."),
        (s.arrival and not s.rate, "--arrival needs --rate."),
        (s.burstiness and s.arrival != "bursty", "--burstiness needs --arrival bursty."),
        (s.find_max and not s.slo, "--find-max needs --slo, such as ttft=500ms,tpot=50ms."),
        (s.find_max and (s.rate or s.concurrency or 1) > s.max_load,
         "The search would start above --max-load. Raise --max-load."),
        (s.is_trace and (s.rate or s.find_max),
         "A trace has its own rate. Leave out --rate and --find-max, and use --trace-speed."),
        ((s.rate or 0) * (s.duration or 0) > MOST_REQUESTS,
         f"That is over {MOST_REQUESTS:,} requests. Lower --rate or --duration."),
    )


def _request_faults(s: ServingSettings) -> Sequence[tuple[object, str]]:
    has_turns = s.turns and s.turns.most > 1
    return (
        (s.dataset and (s.prompt_tokens or s.shared_prefix_tokens),
         "A data set has its own prompts. Leave out --prompt-tokens and --shared-prefix-tokens."),
        ((s.shared_prefix_tokens or 0) >= s.generated_tokens.least,
         "The shared prefix is a part of the prompt. Raise --prompt-tokens above it."),
        (not s.generates_tokens and (s.output_tokens or has_turns or s.think_time),
         (f"--endpoint {s.endpoint} generates no text. Leave out --output-tokens, --turns and "
          "--think-time.")),
        (not s.generates_tokens and s.slo and set(s.slo.limit_seconds) != {"e2e"},
         f"--endpoint {s.endpoint} has no TTFT or TPOT. Give --slo only e2e, such as e2e=100ms."),
        (has_turns and not s.has_sessions,
         "The data set has no conversations of several turns. Leave out --turns."),
        (s.think_time and not (s.turns or s.has_sessions),
         "--think-time needs --turns, or a data set of conversations."),
        (has_turns and not s.dataset and not ENDPOINTS[s.endpoint].takes_conversations,
         "Conversations need --endpoint chat."),
    )
# fmt: on


def _notes(
    complete: Sequence[ServingSettings], listed: list[str] | None, host: str | None
) -> Iterator[str]:
    if host:
        yield f"The server is another machine, recorded as {host} unless --hostname names it."
    for settings in complete:
        if dataset := settings.open_dataset():
            yield from dataset.description.notes
        yield from notes_on_marks(settings)
        yield from notes_on_models(settings, listed)
        yield from _notes_on_streams(settings)


def _notes_on_streams(settings: ServingSettings) -> Iterator[str]:
    streams = settings.concurrency or 0
    requests: float | None = settings.requests
    if not (requests or settings.duration or settings.find_max) and settings.dataset:
        requests = expected_requests(settings, measured_schedule(settings))
    if requests and requests / settings.mean_turns < streams and not settings.rate:
        each = " with whole conversations" if settings.has_sessions else ""
        yield f"{requests:.0f} requests cannot fill {streams} streams{each}. Raise --requests."
