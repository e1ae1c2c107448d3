"""The Ollama dashboard: which model is best on which machine."""

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models.common import LineInterpolation

from grafana.source.boards import board, case_variables, chosen_cases
from grafana.source.limits import OF_GENERATION, limit_table
from grafana.source.panels import QUIET, WARNING, About, Column, Panel, graph
from grafana.source.queries import labelled, latest, of_latest_run
from grafana.source.runs import (
    INTERVAL_HELP,
    JOULES,
    MOST_BARS,
    TOKENS,
    interval_column,
    not_run,
    ranking,
    result_table,
    run_table,
    titled,
)

_CASES = chosen_cases("ollama")
_NOT_RUN = not_run("ollama")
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
    measured = f"({_result('peak_ram_bytes')} or {_result('peak_vram_bytes')})"
    memory_from = f"{_estimated('peak_v?ram_bytes')} or 0 * {measured}"
    sources = {"0": ("measured", QUIET), "1": ("estimate", WARNING)}
    columns = [
        Column("Output", _result(_SPEED), unit=TOKENS, width=100),
        interval_column(_SPEED, _CASES),
        Column("Prompt", _result("prompt_tokens_per_second"), unit=TOKENS, width=105),
        Column("First token", _result("ttft_seconds"), unit="s", width=100),
        Column("RAM", _result("peak_ram_bytes"), unit="bytes", width=85),
        Column("VRAM", _result("peak_vram_bytes"), unit="bytes", width=85),
        Column("Memory source", memory_from, width=125, meanings=sources),
        Column("On GPU", _result("model_on_gpu_ratio"), unit="percentunit", width=80),
        Column("Energy/token", _result("output_token_energy_joules"), unit=JOULES, width=115),
    ]
    how = (
        f"The latest successful run of each case. {INTERVAL_HELP} "
        "If Ollama's processes were not visible, memory is Ollama's own estimate."
    )
    return result_table(
        About("Latest results", how, when_empty=_NOT_RUN),
        _CASES,
        columns,
        sort=["-Output"],
        height=6,
    )


def _rankings() -> list[Panel]:
    none = "No results yet"
    memory = (
        f"{_marked('peak_vram_bytes')} or on (hostname, subject, case, variant) "
        f"({_marked('peak_model_ram_bytes')})"
    )
    speeds = {
        _SPEED: About("Output speed", "Tokens generated per second.", TOKENS, none),
        "prompt_tokens_per_second": About(
            "Prompt speed", "Prompt tokens processed per second, without a cache.", TOKENS, none
        ),
    }
    costs = {
        "ttft_seconds": About("Time to first token", "With the model already loaded.", "s", none),
        "load_seconds": About("Model load time", "To load the model into memory.", "s", none),
        "output_token_energy_joules": About(
            "Energy per token", "GPU energy for each generated token.", JOULES, "No run on a GPU"
        ),
    }
    how = "VRAM if the model ran on a GPU. Otherwise RAM, not counting the Ollama server."
    return [
        *(ranking(about, metric, _CASES, largest_first=True) for metric, about in speeds.items()),
        *(ranking(about, metric, _CASES) for metric, about in costs.items()),
        ranking(About("Model memory", how, "bytes", none), "peak_vram_bytes", _CASES, query=memory),
    ]


def build() -> dashboard.Dashboard:
    history = graph(
        About("Output speed over time", "Each step is a new run.", TOKENS, "No results yet"),
        {"{{title}}": titled(f"topk({2 * MOST_BARS}, {_result(_SPEED)})")},
        width=24,
    ).line_interpolation(LineInterpolation.STEP_AFTER)
    runs = run_table(f"rigscope_run_info{{{_CASES}}}", _NOT_RUN)
    return board(
        "Ollama",
        "Which model is best on which machine?",
        since="now-6h",
        variables=case_variables("ollama", "Model"),
        rows={
            "": [_table(), limit_table(_CASES, OF_GENERATION, _NOT_RUN)],
            f"The best {MOST_BARS}": _rankings(),
            "Runs": [runs],
            "Output speed over time...": [history],
        },
    )
