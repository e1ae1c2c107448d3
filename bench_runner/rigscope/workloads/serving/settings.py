"""The settings of one serving run."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

from msgspec import Meta

from rigscope.run.settings import Option, Settings
from rigscope.workloads.serving.inputs.dataset import read_dataset
from rigscope.workloads.serving.values import (
    ExtraBody,
    Header,
    Slo,
    TokenRange,
    parse_extra_body,
    parse_header,
    parse_slo,
    parse_token_range,
)
from rigscope_exporter.common.redact import MASK

MOST_REQUESTS = 10_000_000
MOST_STREAMS = 50_000
DEFAULT_URL = "http://127.0.0.1:8000"
DEFAULT_PROMPT_TOKENS, DEFAULT_OUTPUT_TOKENS = TokenRange(512, 512), TokenRange(128, 128)
DEFAULT_BURSTINESS = 0.25
DEFAULT_SLO_ATTAINMENT = 0.95

_Text = Annotated[str, Meta(min_length=1)]
_Seconds = Annotated[float, Meta(gt=0, le=604_800)]
_Share = Annotated[float, Meta(ge=0, le=1)]


# fmt: off
class ServingSettings(Settings, frozen=True, kw_only=True):
    url: Annotated[str, Option("The server's URL. /v1 is optional.", "URL")] = DEFAULT_URL
    model: Annotated[
        _Text | None, Option("The model. Default: the server's only model.", "NAME", sweep=True)
    ] = None
    endpoint: Annotated[
        Literal["chat", "completions"], Option("The API to call: chat or completions.", "NAME")
    ] = "chat"
    concurrency: Annotated[
        Annotated[int, Meta(ge=1, le=MOST_STREAMS)] | None,
        Option("How many requests are in flight at once. With --rate, this is an upper limit. "
               "Default: 1", "N",
               case_key="concurrency", sweep=True),
    ] = None
    rate: Annotated[
        Annotated[float, Meta(ge=0.001, le=100_000)] | None,
        Option("Requests to send per second, even if replies are slow.", "R", sweep=True),
    ] = None
    arrival: Annotated[
        Literal["poisson", "constant", "bursty"] | None,
        Option("How requests are spaced under --rate: poisson, constant or bursty. "
               "Default: poisson", "NAME"),
    ] = None
    burstiness: Annotated[
        Annotated[float, Meta(ge=0.01, lt=1)] | None,
        Option("For --arrival bursty. A lower value gives stronger bursts. "
               f"Default: {DEFAULT_BURSTINESS}", "X"),
    ] = None
    requests: Annotated[
        Annotated[int, Meta(ge=1, le=MOST_REQUESTS)] | None,
        Option("How many requests to measure. Default: the whole data set. Without one, 5 for "
               "each stream or 30 seconds of --rate, and at least 10.", "N"),
    ] = None
    duration: Annotated[
        _Seconds | None, Option("Send requests for this many seconds, instead of --requests.", "S")
    ] = None
    warmup: Annotated[
        int, Meta(ge=0, le=MOST_REQUESTS),
        Option("How many requests to send first, without measuring them.", "N"),
    ] = 1
    prompt_tokens: Annotated[
        TokenRange | None,
        Option("The length of each prompt, or a range such as 256-1024. "
               f"Default: {DEFAULT_PROMPT_TOKENS}", "N",
               case_key="prompt", sweep=True, parse=parse_token_range),
    ] = None
    output_tokens: Annotated[
        TokenRange | None,
        Option("The length of each reply, or a range. "
               f"Default: the length in the data set, or else {DEFAULT_OUTPUT_TOKENS}", "N",
               case_key="output", sweep=True, parse=parse_token_range),
    ] = None
    shared_prefix_tokens: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        Option("How many tokens at the start are the same in all prompts.", "N",
               case_key="prefix", sweep=True),
    ] = None
    seed: Annotated[
        Annotated[int, Meta(ge=0, le=2**62)] | None,
        Option("Repeat the same prompts and arrivals. A server may have them cached.", "N"),
    ] = None
    dataset: Annotated[
        _Text | None,
        Option("A JSONL or ShareGPT file of prompts. With timestamps, it is replayed as a trace.",
               "FILE"),
    ] = None
    trace_speed: Annotated[
        Annotated[float, Meta(ge=1e-6, le=1e9)] | None,
        Option("Replay a trace this many times as fast.", "X", case_key="speed", sweep=True),
    ] = None
    slo: Annotated[
        Slo | None,
        Option("Latency objectives, such as ttft=500ms,tpot=50ms,e2e=10s.", "LIST",
               parse=parse_slo),
    ] = None
    find_max: Annotated[
        bool, Option("Search for the highest concurrency, or --rate, that meets --slo.")
    ] = False
    slo_attainment: Annotated[
        Annotated[float, Meta(gt=0, le=1)] | None,
        Option(f"The share of requests that must meet --slo. Default: {DEFAULT_SLO_ATTAINMENT}",
               "SHARE"),
    ] = None
    max_load: Annotated[
        float, Meta(gt=0, le=MOST_STREAMS), Option("The highest load that --find-max tries.", "N")
    ] = 1024
    max_error_rate: Annotated[
        _Share, Option("The share of requests that may fail before the run fails.", "SHARE")
    ] = 0
    timeout: Annotated[_Seconds, Option("Seconds that one request may take.", "S")] = 300
    tokenizer: Annotated[
        _Text | None,
        Option("The tokenizer to count with if the server reports no counts: a tokenizer.json, "
               "its folder, or a Hugging Face name.", "NAME"),
    ] = None
    api_key_env: Annotated[
        _Text | None,
        Option("The environment variable that holds the API key. Default: RIGSCOPE_API_KEY, or "
               "OPENAI_API_KEY for OpenAI.", "NAME"),
    ] = None
    header: Annotated[
        tuple[Header, ...], Option("An extra HTTP header.", "NAME:VALUE", parse=parse_header)
    ] = ()
    extra_body: Annotated[
        ExtraBody | None,
        Option("A JSON object of extra fields for each request. A null value removes its field.",
               "JSON", parse=parse_extra_body),
    ] = None
    insecure: Annotated[bool, Option("Do not verify the server's certificate.")] = False
    # A search sets this, because a run's record says only in words that the server was lost.
    on_server_lost: Callable[[], None] | None = None
# fmt: on

    @property
    def required_share(self) -> float:
        """The share of requests that must meet --slo."""
        return DEFAULT_SLO_ATTAINMENT if self.slo_attainment is None else self.slo_attainment

    def params(self) -> dict[str, Any]:
        """Any header, and any part of a query, may be a secret, so only their names are stored."""
        stored = {
            "url": re.sub(r"(?<==)[^&]+", MASK, self.url),
            "prompt_tokens": self.prompt_tokens and str(self.prompt_tokens),
            "output_tokens": self.output_tokens and str(self.output_tokens),
            "slo": self.slo and self.slo.text,
            "slo_attainment": self.required_share,
            "header": list(dict.fromkeys(header.name for header in self.header)),
            "extra_body": self.extra_body and self.extra_body.fields,
            "on_server_lost": None,
        }
        return {k: v for k, v in (super().params() | stored).items() if v is not None}

    def load(self) -> dict[str, Any]:
        more = {
            "rate": self.rate and f"{self.rate:g}",
            "arrival": self.arrival if self.arrival != "poisson" else None,
            "burstiness": self.burstiness,
            "endpoint": self.endpoint if self.endpoint != "chat" else None,
            "slo": self.slo and self.slo.name_in_case,
            "dataset": self.dataset and read_dataset(self.dataset).digest,
        }
        return super().load() | {key: value for key, value in more.items() if value}
