"""The Training dashboard: how fast does each model train, and how long will the job take?"""

from grafana_foundation_sdk.builders import dashboard

from grafana.source.boards import board, case_variables, chosen_cases
from grafana.source.limits import limit_table
from grafana.source.panels import About, Column, Panel
from grafana.source.queries import latest
from grafana.source.runs import INTERVAL_HELP, interval_column, ranking, result_table, run_table

_CASES = chosen_cases("train")
_NONE = "No results yet"
_PROJECTED, _SPEED = "projected_training_seconds", "samples_per_second"


def _result(metric: str) -> str:
    return latest(metric, _CASES)


def _table() -> Panel:
    data = f"{_result('step_data_seconds')} / {_result('step_seconds')}"
    columns = [
        Column("Samples/s", _result(_SPEED), unit="short", width=95),
        Column("Tokens/s", _result("tokens_per_second"), unit="short", width=85),
        Column("Step", _result("step_seconds"), unit="s", width=85),
        interval_column("step_seconds", _CASES),
        Column("Data", data, unit="percentunit", width=70, limits=(0.5, 2)),
        Column("GPU busy", _result("gpu_utilization_ratio"), unit="percentunit", width=90),
        Column("VRAM", _result("peak_vram_bytes"), unit="bytes", width=85),
        Column("Whole job", _result(_PROJECTED), unit="s", width=100),
        Column(
            "Its energy", f"{_result('projected_energy_joules')} / 3600", unit="watth", width=95
        ),
    ]
    about = About(
        "Models",
        "The latest successful run of each case, newest first: your own training loops, and the "
        "reference models of the `train` command. Data is the share of a step spent waiting for "
        f"data. A loop needs `total_steps` to be projected to the whole job. {INTERVAL_HELP}",
        when_empty="No results yet. Wrap your loop in rigscope.measure(): see docs/training.md",
    )
    return result_table(about, _CASES, columns, sort=["-Measured"], height=7)


def build() -> dashboard.Dashboard:
    rankings = {
        _PROJECTED: About("Longest jobs", "The whole job's projected time.", "s", _NONE),
        "step_seconds": About("Longest steps", "The mean step time after the warm-up.", "s", _NONE),
    }
    panels = [
        _table(),
        limit_table(_CASES, ["flops_utilization_ratio"], _NONE, height=7),
        *(ranking(about, name, _CASES, largest_first=True) for name, about in rankings.items()),
        run_table(f"rigscope_run_info{{{_CASES}}}", _NONE),
    ]
    return board(
        "Training",
        "How fast does each model train, and how long will the job take?",
        since="now-6h",
        variables=case_variables("train", "Model"),
        rows={"": panels},
    )
