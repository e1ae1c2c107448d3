"""The settings of one serving run."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from rigscope.run.settings import Option
from rigscope.workloads.serving.endpoints.settings import RequestSettings
from rigscope.workloads.serving.values import (
    Slo,
    TokenRange,
    parse_slo,
    parse_token_range,
)

MOST_REQUESTS = 10_000_000
MOST_STREAMS = 50_000
DEFAULT_PROMPT_TOKENS, DEFAULT_OUTPUT_TOKENS = TokenRange(512, 512), TokenRange(128, 128)
DEFAULT_BURSTINESS = 0.25
DEFAULT_SLO_ATTAINMENT = 0.95

_Text = Annotated[str, Meta(min_length=1)]
_Seconds = Annotated[float, Meta(gt=0, le=604_800)]
_Share = Annotated[float, Meta(ge=0, le=1)]


# fmt: off
class ServingSettings(RequestSettings, frozen=True, kw_only=True):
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
    model_config: Annotated[
        _Text | None,
        Option("A config.json or GGUF of the model, to work out what limits its speed.", "FILE"),
    ] = None
# fmt: on

    @property
    def required_share(self) -> float:
        """The share of requests that must meet --slo."""
        return DEFAULT_SLO_ATTAINMENT if self.slo_attainment is None else self.slo_attainment

    def params(self) -> dict[str, Any]:
        stored = {
            "prompt_tokens": self.prompt_tokens and str(self.prompt_tokens),
            "output_tokens": self.output_tokens and str(self.output_tokens),
            "slo": self.slo and self.slo.text,
            "slo_attainment": self.required_share,
        }
        return {k: v for k, v in (super().params() | stored).items() if v is not None}

    def load(self) -> dict[str, Any]:
        more = {
            "rate": self.rate and f"{self.rate:g}",
            "arrival": self.arrival if self.arrival != "poisson" else None,
            "burstiness": self.burstiness,
            "slo": self.slo and self.slo.name_in_case,
        }
        return super().load() | {key: value for key, value in more.items() if value}
