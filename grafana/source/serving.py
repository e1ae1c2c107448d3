"""The Serving dashboard: how much load can the server handle?"""

from grafana_foundation_sdk.builders import dashboard

from grafana.source.boards import board, case_variables, chosen_cases
from grafana.source.limits import OF_GENERATION, limit_table
from grafana.source.panels import About, Column, Panel, curves, figure
from grafana.source.queries import joined, latest
from grafana.source.runs import JOULES, TOKENS, result_table, run_table

_CASES, _EXPERIMENTS = chosen_cases("serving"), chosen_cases("pd")
_NOT_RUN = "No results yet: run rigscope serving"
_SPEED, _REQUESTS = "output_tokens_per_second", "reqps"
_STAGES = ("decode_admission", "prefill_queue", "prefill_compute", "kv_transfer", "decode_queue")
_LOAD = "(concurrency|rate)=[^,]*"


def _result(metric: str, stat: str = "value") -> str:
    return latest(metric, _CASES, stat)


def _tiles() -> list[Panel]:
    failed = (
        f"count(rigscope_case_last_ok{{{_CASES}}} == 0) or 0 * "
        f"group(rigscope_case_last_ok{{{_CASES}}})"
    )
    within = f"{_result('offered_concurrency')} and {_result('slo_attainment_ratio')} >= 0.95"
    return [
        figure(
            About(
                "Highest throughput", "The highest among the selected cases.", TOKENS, "Not run yet"
            ),
            f"max({_result(_SPEED)})",
            width=6,
        ),
        figure(
            About(
                "Highest goodput",
                "Requests per second that met the --slo objectives.",
                _REQUESTS,
                "Needs --slo",
            ),
            f"max({_result('goodput_requests_per_second')})",
            width=6,
        ),
        figure(
            About(
                "Highest concurrency within the SLO",
                "The highest concurrency at which 95% of requests met --slo.",
                when_empty="Needs --slo",
            ),
            f"max({within})",
            width=6,
        ),
        figure(
            About(
                "Failing cases",
                "Cases whose last run failed. Their results here come from an earlier run.",
                when_empty="Not run yet",
            ),
            failed,
            width=6,
            zero_is_good=True,
        ),
    ]


def _sweep(title: str, metric: str) -> Panel:
    """A line joins the cases that differ only in their load."""

    def named(query: str) -> str:
        for source in ("case", "rest"):  # twice, as a case may have a concurrency and a rate
            query = f'label_replace({query}, "rest", "$1$3", "{source}", "(.*?){_LOAD},?(.*)")'
        return joined(query, "line", "subject", "variant", "hostname", "rest")

    speed, latency = _result(_SPEED), _result(metric, "p99")
    x = Column("Throughput", named(f"{speed} and {latency}"), unit=TOKENS)
    about = About(
        f"{title} (p99) against throughput",
        "Each point is one load level. Lower right is better. "
        "The server's limit is where the line bends upward. "
        "Until a sweep has been run, Grafana says that it cannot find the field.",
        "s",
        _NOT_RUN,
    )
    return curves(about, x, named(f"{latency} and {speed}"), "line")


def _table() -> Panel:
    columns = [
        Column("Output", _result(_SPEED), unit=TOKENS, width=105),
        Column("Goodput", _result("goodput_requests_per_second"), unit=_REQUESTS, width=100),
        Column("TTFT", _result("ttft_seconds"), unit="s", width=80),
        Column("TTFT p99", _result("ttft_seconds", "p99"), unit="s", width=90),
        Column("TPOT", _result("tpot_seconds"), unit="s", width=85),
        Column("Failed", _result("requests_failed"), width=70, limits=(1, 1)),
        Column("Energy/token", _result("output_token_energy_joules"), unit=JOULES, width=115),
    ]
    about = About(
        "Cases and variants",
        "The latest successful run of each case. The variants of a case are listed together.",
        when_empty=_NOT_RUN,
    )
    return result_table(about, _CASES, columns, sort="Case", height=9)


def _stages() -> Panel:
    total = latest("time_to_decode_seconds", _EXPERIMENTS)
    shares = [
        Column(
            stage,
            f"{latest(f'{stage}_seconds', _EXPERIMENTS)} / {total}",
            unit="percentunit",
            width=145,
            limits=(0.4, 2),
        )
        for stage in _STAGES
    ]
    about = About(
        "Prefill and decode stages",
        "Each stage's share of the time until decoding. A stage in orange is the bottleneck.",
        when_empty="No results yet: run rigscope analyze",
    )
    return result_table(
        about,
        _EXPERIMENTS,
        [Column("Total", total, unit="s", width=90), *shares],
        sort="Case",
        height=5,
    )


def build() -> dashboard.Dashboard:
    sweeps = [
        _sweep("Time to first token", "ttft_seconds"),
        _sweep("Time per token", "tpot_seconds"),
    ]
    limits = limit_table(_CASES, OF_GENERATION, _NOT_RUN)
    runs = run_table(f"rigscope_run_info{{{_CASES}}}", _NOT_RUN)
    return board(
        "Serving",
        "How much load can the server handle?",
        since="now-6h",
        variables=case_variables("serving|pd", "Model"),
        rows={"": [*_tiles(), limits, *sweeps, _stages(), _table(), runs]},
    )
