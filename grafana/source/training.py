"""The Training dashboard: how long will training take?"""

from grafana_foundation_sdk.builders import dashboard

from grafana.source.boards import board, case_variables, chosen_cases
from grafana.source.limits import limit_table
from grafana.source.panels import About, Column
from grafana.source.queries import latest
from grafana.source.runs import ranking, result_table, run_table

_CASES = chosen_cases("train")
_NOT_RUN = "No results yet: run rigscope train"
_PROJECTED = "projected_training_seconds"


def _result(metric: str, stat: str = "value") -> str:
    return latest(metric, _CASES, stat)


def build() -> dashboard.Dashboard:
    columns = [
        Column("Projected", _result(_PROJECTED), unit="s", width=100),
        Column(
            "±",
            f"{_result(_PROJECTED, 'ci_high')} / {_result(_PROJECTED)} - 1",
            "",
            "percentunit",
            70,
        ),
        Column("Epoch", _result("epoch_seconds"), unit="s", width=85),
        Column("Samples/s", _result("samples_per_second"), unit="short", width=100),
        Column(
            "Data",
            f"{_result('step_data_seconds')} / {_result('step_seconds')}",
            unit="percentunit",
            width=75,
            limits=(0.5, 2),
        ),
        Column("GPU busy", _result("gpu_utilization_ratio"), unit="percentunit", width=95),
        Column("VRAM", _result("peak_vram_bytes"), unit="bytes", width=85),
        Column("Energy", f"{_result('projected_energy_joules')} / 3600", unit="watth", width=95),
    ]
    how = (
        "The latest successful run of each case. Projected and Energy are for the whole job. ± is "
        "the 95% confidence interval. Data is the share of a step spent preparing data."
    )
    first = [
        result_table(
            About("Projections", how, when_empty=_NOT_RUN), _CASES, columns, sort="-Projected"
        ),
        limit_table(_CASES, ["flops_utilization_ratio"], _NOT_RUN),
        ranking(
            About("Longest jobs", "The whole job's projected time.", "s", _NOT_RUN),
            _result(_PROJECTED),
            higher_is_better=True,
        ),
        ranking(
            About("Longest steps", "The mean step time, after the warm-up.", "s", _NOT_RUN),
            _result("step_seconds"),
            higher_is_better=True,
        ),
        ranking(
            About(
                "Least busy GPUs",
                "Low utilisation means that the job waits for data or for the CPU.",
                "percentunit",
                "No run was on a GPU",
            ),
            _result("gpu_utilization_ratio"),
        ),
        run_table(f"rigscope_run_info{{{_CASES}}}", _NOT_RUN),
    ]
    return board(
        "Training",
        "How long will training take?",
        since="now-6h",
        variables=case_variables("train", "Model"),
        rows={"": first},
    )
