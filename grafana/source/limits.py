"""The tables that say what limits a run."""

from collections.abc import Sequence

from grafana.source.panels import FIGURE, QUIET, About, Column, Meanings, Panel, listing
from grafana.source.queries import CASE, joined, latest, of_latest_run
from grafana.source.runs import NODE, TOKENS
from rigscope_exporter.records.limit import RESOURCES

LIMITS: Meanings = {
    name: (about.title, QUIET if name == "unknown" else FIGURE) for name, about in RESOURCES.items()
}
GAIN = "suffix:\N{MULTIPLICATION SIGN}"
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


def limit_table(cases: str, metrics: Sequence[str], when_empty: str) -> Panel:
    """A row for each case, from its latest successful run."""
    newest = f"topk by ({CASE}) (1, rigscope_case_timestamp_seconds{{{cases}}})"
    limits = (
        f"max by ({CASE}, resource, change) "
        f"(rigscope_case_limit_info{{{cases}}} and on (instance, {CASE}) {newest})"
    )

    def with_limit(query: str) -> str:
        return joined(f"{limits} * on ({CASE}) group_left () {query}", "name", "subject", "variant")

    def gain(bound: str) -> str:
        series = f'rigscope_case_limit_gain_ratio{{{cases}, bound="{bound}"}}'
        return with_limit(of_latest_run(series, cases))

    return listing(
        About("What limits each case", HOW_TO_READ, when_empty=when_empty),
        [
            Column("", joined(limits, "name", "subject", "variant")),
            Column("Subject", label="name", width=160),
            NODE,
            Column("Case", label="case", width=260),
            Column("Limit", label="resource", width=160, meanings=LIMITS),
            *(
                Column(FIGURES[m][0], with_limit(latest(m, cases)), "", FIGURES[m][1], 100)
                for m in metrics
            ),
            Column("What would help", label="change"),
            Column("Gain from", gain("low"), unit=GAIN, width=90),
            Column("Gain to", gain("high"), unit=GAIN, width=80),
        ],
        size=(24, 6),
        sort="Subject",
    )
