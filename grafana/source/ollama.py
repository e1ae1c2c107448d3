"""The Ollama dashboard: which model is best on which machine."""

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models.common import LineInterpolation

from grafana.source.boards import board, case_variables, chosen_cases
from grafana.source.limits import OF_GENERATION, limit_table
from grafana.source.panels import QUIET, WARNING, About, Column, Panel, graph
from grafana.source.queries import labelled, latest, of_latest_run
from grafana.source.runs import JOULES, MOST_BARS, TOKENS, ranking, result_table, run_table, titled

_CASES = chosen_cases("ollama")
_NOT_RUN = "No results yet: run rigscope ollama"
_SPEED = "output_tokens_per_second"


def _result(metric: str, stat: str = "value") -> str:
    return latest(metric, _CASES, stat)


def _estimated(metrics: str) -> str:
    selector = f'{_CASES}, metric=~"{metrics}", source="api"'
    return of_latest_run(f"rigscope_case_source_info{{{selector}}}", _CASES)


def _marked(metric: str) -> str:
    """Adds "(estimate)" to the name of each value that was not measured."""
    query, estimated = _result(metric), _estimated(metric)
    return (
        f"{labelled(f'{query} and {estimated}', note='(estimate)')} or ({query} unless {estimated})"
    )


def _table() -> Panel:
    memory_from = f"{_estimated('peak_v?ram_bytes')} or 0 * {_result('peak_ram_bytes')}"
    sources = {"0": ("measured", QUIET), "1": ("estimate", WARNING)}
    columns = [
        Column("Output", _result(_SPEED), unit=TOKENS, width=100),
        Column("±", f"{_result(_SPEED, 'ci_high')} / {_result(_SPEED)} - 1", "", "percentunit", 70),
        Column("Prompt", _result("prompt_tokens_per_second"), unit=TOKENS, width=105),
        Column("First token", _result("ttft_seconds"), unit="s", width=100),
        Column("RAM", _result("peak_ram_bytes"), unit="bytes", width=85),
        Column("VRAM", _result("peak_vram_bytes"), unit="bytes", width=85),
        Column("Memory source", memory_from, width=125, meanings=sources),
        Column("On GPU", _result("model_on_gpu_ratio"), unit="percentunit", width=80),
        Column("Energy/token", _result("output_token_energy_joules"), unit=JOULES, width=115),
    ]
    how = (
        "The latest successful run of each case. ± is the 95% confidence interval of the output "
        "speed. If Ollama's processes were not visible, memory is Ollama's own estimate."
    )
    return result_table(
        About("Latest results", how, when_empty=_NOT_RUN), _CASES, columns, sort="-Output"
    )


def _rankings() -> list[Panel]:
    memory = (
        f"{_marked('peak_vram_bytes')} or on (hostname, subject, case, variant) "
        f"({_marked('peak_model_ram_bytes')})"
    )
    return [
        ranking(
            About(
                "Output speed", "Tokens generated per second. Higher is better.", TOKENS, _NOT_RUN
            ),
            _result(_SPEED),
            higher_is_better=True,
        ),
        ranking(
            About(
                "Time to first token",
                "Measured with the model already loaded. Lower is better.",
                "s",
                _NOT_RUN,
            ),
            _result("ttft_seconds"),
        ),
        ranking(
            About(
                "Energy per token",
                "GPU energy for each generated token. Lower is better.",
                JOULES,
                "Needs a run on a GPU",
            ),
            _result("output_token_energy_joules"),
        ),
        ranking(
            About(
                "Prompt speed",
                "Prompt tokens processed per second, without a cache. Higher is better.",
                TOKENS,
                _NOT_RUN,
            ),
            _result("prompt_tokens_per_second"),
            higher_is_better=True,
        ),
        ranking(
            About(
                "Model load time",
                "The time to load the model into memory. Lower is better.",
                "s",
                _NOT_RUN,
            ),
            _result("load_seconds"),
        ),
        ranking(
            About(
                "Model memory",
                "VRAM if the model ran on a GPU. Otherwise RAM, not counting the Ollama server.",
                "bytes",
                _NOT_RUN,
            ),
            memory,
        ),
    ]


def build() -> dashboard.Dashboard:
    history = graph(
        About("Output speed over time", "Each step is a new run.", TOKENS, _NOT_RUN),
        {"{{title}}": titled(f"topk({2 * MOST_BARS}, {_result(_SPEED)})")},
        width=8,
    ).line_interpolation(LineInterpolation.STEP_AFTER)
    runs = run_table(f"rigscope_run_info{{{_CASES}}}", _NOT_RUN, width=16, height=7)
    return board(
        "Ollama",
        "Which model is best on which machine?",
        since="now-6h",
        variables=case_variables("ollama", "Model"),
        rows={
            "": [_table(), limit_table(_CASES, OF_GENERATION, _NOT_RUN)],
            f"The best {MOST_BARS}": _rankings(),
            "History": [history, runs],
        },
    )
