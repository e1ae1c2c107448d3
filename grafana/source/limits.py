"""The tables that say what limits a run."""

from collections.abc import Callable, Sequence

from grafana.source.panels import FIGURE, QUIET, About, Column, Meanings, Panel, listing
from grafana.source.queries import CASE, joined, latest, of_latest_run
from grafana.source.runs import NODE, TOKENS
from rigscope_exporter.records.limit import RESOURCES

_LIMITS: Meanings = {
    name: (about.title, QUIET if name == "unknown" else FIGURE) for name, about in RESOURCES.items()
}
LIMIT = Column("Limit", label="resource", width=160, meanings=_LIMITS)
HOW_TO_READ = (
    "Why the run was not faster, and the shares of the device's peaks that it used: memory "
    "bandwidth and compute while decoding or training, and compute during prefill. The change "
    "should multiply the speed by a factor between the two gains."
)
FIGURES = {
    "memory_bandwidth_utilization_ratio": ("Bandwidth", "percentunit"),
    "flops_utilization_ratio": ("Compute", "percentunit"),
    "prefill_flops_utilization_ratio": ("Prefill", "percentunit"),
    "ceiling_output_tokens_per_second": ("Ceiling", TOKENS),
}
OF_GENERATION = tuple(name for name in FIGURES if name != "flops_utilization_ratio")
_GAIN = "suffix:\N{MULTIPLICATION SIGN}"


def advice_columns(gain: Callable[[str], str]) -> list[Column]:
    """`gain` gives the query for the bound "low" or "high"."""
    return [
        Column("What would help", label="change"),
        Column("Gain from", gain("low"), unit=_GAIN, width=90, decimals=1),
        Column("to", gain("high"), unit=_GAIN, width=60, decimals=1),
    ]


def case_limits(cases: str) -> str:
    newest = f"topk by ({CASE}) (1, rigscope_case_timestamp_seconds{{{cases}}})"
    return (
        f"max by ({CASE}, resource, change) "
        f"(rigscope_case_limit_info{{{cases}}} and on (instance, {CASE}) {newest})"
    )


def case_advice(cases: str) -> list[Column]:
    return advice_columns(
        lambda bound: of_latest_run(
            f'rigscope_case_limit_gain_ratio{{{cases}, bound="{bound}"}}', cases
        )
    )


def limit_table(cases: str, metrics: Sequence[str], when_empty: str, height: int = 6) -> Panel:
    """A row for each case, from its latest successful run."""
    return listing(
        About("What limits each case", HOW_TO_READ, when_empty=when_empty),
        [
            Column("", joined(case_limits(cases), "name", "subject", "variant")),
            Column("Model", label="name", width=180),
            NODE,
            Column("Case", label="case"),
            LIMIT,
            *(Column(FIGURES[m][0], latest(m, cases), "", FIGURES[m][1], 100) for m in metrics),
            *case_advice(cases),
        ],
        size=(24, height),
        sort=["Model", "Node", "Case"],
        on=CASE,
    )
