"""The settings of one serving run."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta

from rigscope.run.settings import Option, Settings
from rigscope.workloads.serving.inputs.dataset import read_dataset
from rigscope.workloads.serving.values import parse_headers, parse_slo, slo_name
from rigscope_exporter.common.redact import MASK

MOST_REQUESTS = 10_000_000
MOST_STREAMS = 50_000
DEFAULT_URL = "http://127.0.0.1:8000"
DEFAULT_PROMPT_TOKENS, DEFAULT_OUTPUT_TOKENS = "512", "128"
DEFAULT_BURSTINESS = 0.25

_Text = Annotated[str, Meta(min_length=1)]
_Seconds = Annotated[float, Meta(gt=0, le=604_800)]
_Share = Annotated[float, Meta(ge=0, le=1)]


# fmt: off
class ServingSettings(Settings, frozen=True, kw_only=True):
    url: Annotated[str, Option("The server, with or without /v1.", "URL")] = DEFAULT_URL
    model: Annotated[_Text | None, Option("Default: ask the server.", "NAME", sweep=True)] = None
    endpoint: Annotated[
        Literal["chat", "completions"], Option("chat or completions.", "NAME")
    ] = "chat"
    concurrency: Annotated[
        Annotated[int, Meta(ge=1, le=MOST_STREAMS)] | None,
        Option("Requests kept in flight; with --rate, at most. Default: 1", "N",
               case_key="concurrency", sweep=True),
    ] = None
    rate: Annotated[
        Annotated[float, Meta(ge=0.001, le=100_000)] | None,
        Option("Requests a second, however slow the replies.", "R", sweep=True),
    ] = None
    arrival: Annotated[
        Literal["poisson", "constant", "bursty"] | None,
        Option("With --rate: poisson, constant or bursty. Default: poisson", "NAME"),
    ] = None
    burstiness: Annotated[
        Annotated[float, Meta(ge=0.01, lt=1)] | None,
        Option(f"For bursty arrivals; lower is burstier. Default: {DEFAULT_BURSTINESS}", "X"),
    ] = None
    requests: Annotated[
        Annotated[int, Meta(ge=1, le=MOST_REQUESTS)] | None,
        Option("Requests to measure. Default: the data set, else 5 a stream or 30 s of --rate, "
               "and 10 at least.", "N"),
    ] = None
    duration: Annotated[
        _Seconds | None, Option("Seconds to send for, in place of --requests.", "S")
    ] = None
    warmup: Annotated[
        int, Meta(ge=0, le=MOST_REQUESTS), Option("Requests sent first, and left out.", "N")
    ] = 1
    prompt_tokens: Annotated[
        _Text | None,
        Option(f"A length, or a range such as 256-1024. Default: {DEFAULT_PROMPT_TOKENS}", "N",
               case_key="prompt", sweep=True),
    ] = None
    output_tokens: Annotated[
        _Text | None,
        Option(f"A length or a range. Default: the data set's, else {DEFAULT_OUTPUT_TOKENS}", "N",
               case_key="output", sweep=True),
    ] = None
    shared_prefix_tokens: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        Option("How much of each prompt's start is the same in all.", "N",
               case_key="prefix", sweep=True),
    ] = None
    seed: Annotated[
        Annotated[int, Meta(ge=0, le=2**62)] | None,
        Option("Repeat the same prompts and arrivals. A server may have them cached.", "N"),
    ] = None
    dataset: Annotated[
        _Text | None, Option("JSONL or ShareGPT prompts. Timestamps make it a trace.", "FILE")
    ] = None
    trace_speed: Annotated[
        Annotated[float, Meta(ge=1e-6, le=1e9)] | None,
        Option("Replay a trace this many times as fast.", "X", case_key="speed", sweep=True),
    ] = None
    slo: Annotated[
        _Text | None, Option("Objectives to meet: ttft=500ms,tpot=50ms,e2e=10s.", "LIST")
    ] = None
    find_max: Annotated[
        bool, Option("Search for the highest concurrency, or --rate, that meets --slo.")
    ] = False
    slo_attainment: Annotated[
        float, Meta(gt=0, le=1), Option("The share of requests that must meet --slo.", "SHARE")
    ] = 0.95
    max_load: Annotated[
        float, Meta(gt=0, le=MOST_STREAMS), Option("For --find-max: the highest to try.", "N")
    ] = 1024
    max_error_rate: Annotated[
        _Share, Option("The share of requests that may fail in a good run.", "SHARE")
    ] = 0
    timeout: Annotated[_Seconds, Option("Seconds that one request may take.", "S")] = 300
    tokenizer: Annotated[
        _Text | None,
        Option("Counts tokens if the server does not: a tokenizer.json, its folder, or a "
               "Hugging Face name.", "NAME"),
    ] = None
    api_key_env: Annotated[
        _Text | None,
        Option("The key's variable. Default: RIGSCOPE_API_KEY, or OPENAI_API_KEY for OpenAI.",
               "NAME"),
    ] = None
    header: Annotated[tuple[str, ...], Option("An extra header.", "NAME:VALUE")] = ()
    extra_body: Annotated[
        _Text | None, Option("An object of extra fields for each request; null drops one.", "JSON")
    ] = None
    insecure: Annotated[bool, Option("Do not verify the server's certificate.")] = False
# fmt: on

    def params(self) -> dict[str, Any]:
        """Any header, and any part of a query, may be a secret, so only their names are kept."""
        url = re.sub(r"(?<==)[^&]+", MASK, self.url)
        return super().params() | {"url": url, "header": list(parse_headers(self.header))}

    def load(self) -> dict[str, Any]:
        more = {
            "rate": self.rate and f"{self.rate:g}",
            "arrival": self.arrival if self.arrival != "poisson" else None,
            "burstiness": self.burstiness,
            "endpoint": self.endpoint if self.endpoint != "chat" else None,
            "slo": self.slo and slo_name(parse_slo(self.slo)),
            "dataset": self.dataset and read_dataset(self.dataset).digest,
        }
        return super().load() | {key: value for key, value in more.items() if value}
