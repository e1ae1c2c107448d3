"""The Ollama dashboard: which model is best on which machine."""

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models.common import LineInterpolation

from grafana.source.boards import (
    RUN_STATUSES,
    board,
    latest,
    of_latest_run,
    variable,
    with_end_time,
)
from grafana.source.panels import QUIET, WARNING, About, Column, Panel, bars, graph, listing

_CASES = 'kind="ollama", hostname=~"$hostname", subject=~"$subject", case=~"$case"'
_NAME = "{{title}}"
_NOT_RUN = "No results yet: run rigscope ollama"
_TOKENS = "suffix:tok/s"
_MOST_BARS = 5


def _result(metric: str, stat: str = "value") -> str:
    return latest(metric, _CASES, stat)


def _titled(query: str) -> str:
    """One label for the legend, since `variant` and `note` are often missing."""
    parts = '"subject", "variant", "hostname", "case", "note"'
    return f'label_join({query}, "title", "  ", {parts})'


def _estimated(metrics: str) -> str:
    selector = f'{_CASES}, metric=~"{metrics}", source="api"'
    return of_latest_run(f"rigscope_case_source_info{{{selector}}}", _CASES)


def _ranking(about: About, metric: str, *, higher_is_better: bool = False) -> Panel:
    query = _result(metric)
    if about.unit == "bytes":  # the name of an estimated figure says so
        marked = f'label_replace({query} and {_estimated(metric)}, "note", "(estimate)", "", "")'
        query = f"{marked} or ({query} unless {_estimated(metric)})"
    best = "sort_desc(topk" if higher_is_better else "sort(bottomk"
    return bars(about, _NAME, f"{best}({_MOST_BARS}, {_titled(query)}))")


def _table() -> Panel:
    speed = "output_tokens_per_second"
    ended = of_latest_run(f"rigscope_case_timestamp_seconds{{{_CASES}}}", _CASES)
    memory_from = f"{_estimated('peak_v?ram_bytes')} or 0 * {_result('peak_ram_bytes')}"
    sources = {"0": ("measured", QUIET), "1": ("estimate", WARNING)}
    columns = [
        Column("Model", label="model"),
        Column("Machine", label="hostname", width=110),
        Column("Case", label="case", width=250),
        Column("Output", _result(speed), unit=_TOKENS, width=100),
        Column("±", f"{_result(speed, 'ci_high')} / {_result(speed)} - 1", "", "percentunit", 70),
        Column("Prompt", _result("prompt_tokens_per_second"), unit=_TOKENS, width=110),
        Column("First token", _result("ttft_seconds"), unit="s", width=105),
        Column("Response", _result("e2e_latency_seconds"), unit="s", width=100),
        Column("RAM", _result("peak_ram_bytes"), unit="bytes", width=90),
        Column("Memory is", memory_from, width=105, meanings=sources),
        Column("On GPU", _result("model_on_gpu_ratio"), unit="percentunit", width=85),
        Column("Measured", f"1000 * {ended}", unit="dateTimeFromNow", width=150),
    ]
    with_variant = 'label_join({}, "model", "  ", "subject", "variant")'
    return listing(
        About(
            "Latest results",
            "Each case's latest good run. ± is the 95% interval of the output speed. Memory is "
            "Ollama's own estimate where its processes could not be seen.",
            when_empty=_NOT_RUN,
        ),
        [c._replace(query=c.query and with_variant.format(c.query)) for c in columns],
        size=(24, 8),
        largest_first="Output",
    )


def _rankings() -> list[Panel]:
    return [
        _ranking(
            About("Output speed", "Tokens generated. Higher is better.", _TOKENS, _NOT_RUN),
            "output_tokens_per_second",
            higher_is_better=True,
        ),
        _ranking(
            About("Prompt speed", "Tokens read, uncached. Higher is better.", _TOKENS, _NOT_RUN),
            "prompt_tokens_per_second",
            higher_is_better=True,
        ),
        _ranking(
            About("First token", "The wait with the model loaded. Lower is better.", "s", _NOT_RUN),
            "ttft_seconds",
        ),
        _ranking(
            About("Cold load", "The extra wait when it is not. Lower is better.", "s", _NOT_RUN),
            "load_seconds",
        ),
        _ranking(
            About("Model RAM", "Without Ollama's server, whose size varies.", "bytes", _NOT_RUN),
            "peak_model_ram_bytes",
        ),
        _ranking(
            About("Peak VRAM", "GPU memory that the model took.", "bytes", "No model ran on a GPU"),
            "peak_vram_bytes",
        ),
    ]


def _history() -> list[Panel]:
    speed = graph(
        About("Output speed over time", "Each step is a new run.", _TOKENS, _NOT_RUN),
        {_NAME: _titled(_result("output_tokens_per_second"))},
        width=10,
    )
    runs = listing(
        About("Runs", "`rigscope runs show ID` says why one failed.", when_empty=_NOT_RUN),
        [
            Column(
                "Ended", with_end_time(f"rigscope_run_info{{{_CASES}}}"), "", "dateTimeFromNow", 150
            ),
            Column("Status", label="status", width=100, meanings=RUN_STATUSES),
            Column("Model", label="subject"),
            Column("Machine", label="hostname", width=110),
            Column("Case", label="case"),
            Column("Run", label="run_id", width=210),
        ],
        size=(14, 7),
        largest_first="Ended",
    )
    return [speed.line_interpolation(LineInterpolation.STEP_AFTER), runs]


def build() -> dashboard.Dashboard:
    cases = 'rigscope_case_last_ok{kind="ollama"}'
    choices = {"hostname": "Machine", "subject": "Model", "case": "Case"}
    return board(
        "Ollama",
        "Which model is best on which machine?",
        since="now-6h",
        variables=[variable(label, title, cases, many=True) for label, title in choices.items()],
        rows={"": [_table()], f"The best {_MOST_BARS}": _rankings(), "History": _history()},
    )
