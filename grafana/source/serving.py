"""The Serving dashboard: how much load can the server handle?"""

from grafana_foundation_sdk.builders import dashboard

from grafana.source.boards import board, case_variables, chosen_cases
from grafana.source.limits import OF_GENERATION, limit_table
from grafana.source.panels import About, Column, Panel, curves, figure
from grafana.source.queries import joined, latest, of_latest_run, renamed
from grafana.source.runs import JOULES, TOKENS, not_run, result_table, run_table

_CASES, _EXPERIMENTS = chosen_cases("serving"), chosen_cases("pd")
_NOT_RUN = not_run("serving --url URL")
_SPEED, _REQUESTS = "output_tokens_per_second", "reqps"
_STAGES = ("decode_admission", "prefill_queue", "prefill_compute", "kv_transfer", "decode_queue")
_CONCURRENCY, _RATE = "offered_concurrency", "offered_requests_per_second"
_CURVES = (
    ("Throughput", _SPEED, "value", TOKENS, "The server is saturated where the line levels off."),
    ("Time to first token, p99", "ttft_seconds", "p99", "s", "It rises when requests queue."),
    ("Time per token, p99", "tpot_seconds", "p99", "s", "It rises with the size of the batch."),
)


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
                "No run with --slo",
            ),
            f"max({_result('goodput_requests_per_second')})",
            width=6,
        ),
        figure(
            About(
                "Highest concurrency within the SLO",
                "The highest concurrency at which 95% of requests met --slo.",
                when_empty="No run with --slo",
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


def _without(key: str, query: str) -> str:
    """Adds the label `rest`, which is the case without that setting."""
    query = renamed(query, "rest", "case")
    return f'label_replace({query}, "rest", "$1$2", "case", "(.*?),?\\\\b(?:{key})=[^,]*(.*)")'


def _sweep(key: str, x: Column) -> list[Panel]:
    """A line joins the cases that differ only in the setting `key`."""

    def named(query: str) -> str:
        query = f'label_replace({_without(key, query)}, "rest", "$1", "rest", ",(.*)")'
        return joined(query, "line", "subject", "variant", "hostname", "rest")

    return [
        curves(
            About(
                f"{title}, by {key}",
                f"Each point is one run. {how}",
                unit,
                f"No runs with --{key} yet",
            ),
            x._replace(query=named(x.query)),
            named(_result(metric, stat)),
            is_log=key == "concurrency",
        )
        for title, metric, stat, unit, how in _CURVES
    ]


def _table() -> Panel:
    every = of_latest_run(f"rigscope_case_timestamp_seconds{{{_CASES}}}", _CASES)
    columns = [
        Column("Load", f"{_result(_RATE)} or {_result(_CONCURRENCY)} or 0 * {every}", hidden=True),
        Column("Output", _result(_SPEED), unit=TOKENS, width=105),
        Column("Goodput", _result("goodput_requests_per_second"), unit=_REQUESTS, width=105),
        Column("TTFT", _result("ttft_seconds"), unit="s", width=85),
        Column("TTFT p99", _result("ttft_seconds", "p99"), unit="s", width=90),
        Column("TPOT", _result("tpot_seconds"), unit="s", width=85),
        Column("Failed", _result("requests_failed"), width=70, limits=(1, 1)),
        Column("Energy/token", _result("output_token_energy_joules"), unit=JOULES, width=115),
    ]
    about = About(
        "Cases and variants",
        "The latest successful run of each case, from the lowest load to the highest.",
        when_empty=_NOT_RUN,
    )
    return result_table(about, _CASES, columns, sort=["Model", "Node", "Load", "Case"], height=9)


def _stages() -> Panel:
    total = latest("time_to_decode_seconds", _EXPERIMENTS)
    shares = [
        Column(
            stage.replace("_", " ").capitalize().replace("Kv", "KV"),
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
        when_empty=not_run("analyze --result-root FOLDER"),
    )
    return result_table(
        about,
        _EXPERIMENTS,
        [Column("Total", total, unit="s", width=90), *shares],
        sort=["Case"],
        height=5,
    )


def build() -> dashboard.Dashboard:
    # With a rate, the concurrency is only an upper limit.
    concurrency = Column("Requests at once", f"({_result(_CONCURRENCY)} unless {_result(_RATE)})")
    rows = {
        "": [
            *_tiles(),
            *_sweep("concurrency", concurrency),
            _table(),
            limit_table(_CASES, OF_GENERATION, _NOT_RUN, height=9),
        ],
        "By request rate...": _sweep("rate", Column("Requests a second", _result(_RATE))),
        "Prefill and decode, and the latest runs": [
            _stages(),
            run_table(f"rigscope_run_info{{{_CASES}}}", _NOT_RUN),
        ],
    }
    return board(
        "Serving",
        "How much load can the server handle?",
        since="now-6h",
        variables=case_variables("serving|pd", "Model"),
        rows=rows,
    )
