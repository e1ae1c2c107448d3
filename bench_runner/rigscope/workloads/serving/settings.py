"""The settings of one serving run."""

import math
from typing import Annotated, Any, Literal

from msgspec import Meta

from rigscope.run.cost import PricePerHour, PricePerKwh
from rigscope.run.settings import Option
from rigscope.workloads.serving.endpoints.settings import RequestSettings
from rigscope.workloads.serving.inputs.turns import Turn
from rigscope.workloads.serving.values import (
    SecondsRange,
    Slo,
    TokenRange,
    parse_slo,
    parse_think_time,
    parse_token_range,
    parse_turns,
)

MOST_REQUESTS = 10_000_000
MOST_STREAMS = 50_000
MOST_PROCESSES = 64
DEFAULT_PROMPT_TOKENS, DEFAULT_OUTPUT_TOKENS = TokenRange(512, 512), TokenRange(128, 128)
DEFAULT_INPUT_TOKENS = TokenRange(128, 128)  # many embedding models take only 256 or 512
DEFAULT_BURSTINESS = 0.25
DEFAULT_SLO_ATTAINMENT = 0.95

_Text = Annotated[str, Meta(min_length=1)]
_Seconds = Annotated[float, Meta(gt=0, le=604_800)]
_Share = Annotated[float, Meta(ge=0, le=1)]


# fmt: off
class ServingSettings(RequestSettings, frozen=True, kw_only=True):
    concurrency: Annotated[
        Annotated[int, Meta(ge=1, le=MOST_STREAMS)] | None,
        Option("How many requests are in flight at once, or how many conversations are open. With "
               "--rate, this is an upper limit. Default: 1", "N",
               case_key="concurrency", sweep=True),
    ] = None
    rate: Annotated[
        Annotated[float, Meta(ge=0.001, le=100_000)] | None,
        Option("Requests to send, or conversations to start, per second, even if replies are slow.",
               "R", sweep=True),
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
        Option("How many requests to measure; each turn is a request. Default: the whole data set. "
               "Without one, 5 requests or conversations for each stream or 30 seconds of --rate, "
               "and at least 10.", "N"),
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
        Annotated[int, Meta(ge=0)] | None,
        Option("How many tokens at the start are the same in all prompts.", "N",
               case_key="prefix", sweep=True),
    ] = None
    turns: Annotated[
        TokenRange | None,
        Option("How many turns each conversation has, or a range such as 2-8. With --dataset, "
               "this is an upper limit.", "N", case_key="turns", sweep=True, parse=parse_turns),
    ] = None
    think_time: Annotated[
        SecondsRange | None,
        Option("Seconds between a reply and the next turn, or a range such as 1-5. "
               "Default: the delay in the data set, or else 0", "S",
               case_key="think", sweep=True, parse=parse_think_time),
    ] = None
    processes: Annotated[
        Annotated[int, Meta(ge=1, le=MOST_PROCESSES)] | None,
        Option("How many processes send the load. Default: as many as the load needs, if there "
               "are idle cores.", "N"),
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
    tokenizer: Annotated[
        _Text | None,
        Option("The tokenizer to count with if the server reports no counts: a tokenizer.json, "
               "its folder, or a Hugging Face name.", "NAME"),
    ] = None
    model_config: Annotated[
        _Text | None,
        Option("A config.json or GGUF of the model, to work out what limits its speed.", "FILE"),
    ] = None
    price_per_hour: PricePerHour = None
    price_per_kwh: PricePerKwh = None
    ignores_row_models: bool | None = None  # --model replaces the models that the data set names
# fmt: on

    @property
    def generated_tokens(self) -> TokenRange:
        """The length of a generated prompt."""
        default = DEFAULT_PROMPT_TOKENS if self.generates_tokens else DEFAULT_INPUT_TOKENS
        return self.prompt_tokens or default

    @property
    def is_trace(self) -> bool:
        dataset = self.open_dataset()
        return dataset is not None and dataset.description.is_trace

    @property
    def has_sessions(self) -> bool:
        """Whether any session has more than one turn."""
        allows_more = self.turns is None or self.turns.most > 1
        if dataset := self.open_dataset():
            return dataset.description.has_sessions and allows_more
        return self.turns is not None and allows_more

    @property
    def mean_turns(self) -> float:
        """For a data set, this is an estimate."""
        asked = self.turns and (self.turns.least + self.turns.most) / 2
        if dataset := self.open_dataset():
            checked = dataset.description.checked
            return min(checked.requests / checked.sessions, asked or math.inf)
        return asked or 1

    def model_of(self, turn: Turn) -> str | None:
        """The model that a row of the data set is sent to, if that is not --model."""
        return None if self.ignores_row_models else turn.model

    @property
    def required_share(self) -> float:
        """The share of requests that must meet --slo."""
        return DEFAULT_SLO_ATTAINMENT if self.slo_attainment is None else self.slo_attainment

    def params(self) -> dict[str, Any]:
        stored = {
            "prompt_tokens": self.prompt_tokens and str(self.prompt_tokens),
            "output_tokens": self.output_tokens and str(self.output_tokens),
            "turns": self.turns and str(self.turns),
            "think_time": self.think_time and str(self.think_time),
            "slo": self.slo and self.slo.text,
            "slo_attainment": self.required_share,
        }
        return {k: v for k, v in (super().params() | stored).items() if v is not None}

    def load(self) -> dict[str, Any]:
        more = {
            "rate": self.rate and f"{self.rate:g}",
            "arrival": self.arrival if self.arrival != "poisson" else None,
            "burstiness": self.burstiness,
            "models": "one" if self.ignores_row_models else None,
            "slo": self.slo and self.slo.name_in_case,
        }
        return super().load() | {key: value for key, value in more.items() if value}
