"""The Home dashboard: is this machine healthy, how fast is it, and what can be tried next?"""

from grafana_foundation_sdk.builders import dashboard

from grafana.source import hardware, machine
from grafana.source.boards import board, exporter_variable, run_regions, variable
from grafana.source.limits import LIMIT, case_advice, case_limits
from grafana.source.panels import About, Column, Panel, listing
from grafana.source.problems import ALL_NODES, problem_table
from grafana.source.queries import CASE, here, joined, labelled, latest, renamed
from grafana.source.runs import (
    INTERVAL_HELP,
    TOKENS,
    case_rows,
    command,
    interval_column,
    measured_column,
    not_run,
    run_table,
)

_MODELS = 'hostname="$hostname", kind=~"ollama|serving|train"'
_OUTPUT, _SAMPLES = "output_tokens_per_second", "samples_per_second"
_MOST_STEPS = 3


def _has(kind: str) -> str:
    return f'rigscope_case_timestamp_seconds{{hostname="$hostname", kind=~"{kind}"}}'


def _lacks(kind: str) -> str:
    return f"absent({_has(kind)})"


# The first of these that apply are shown: when, why, and the command.
_STEPS = (
    (f"{here('health_status')} > 0", "See the details of the problem, and its fix", "check"),
    (_lacks("baseline"), "Measure this machine's limits", "baseline"),
    (_lacks("ollama"), "Measure the speed of your Ollama models", "ollama"),
    (_has("baseline"), "See which models fit, and how fast they would be", "recommend"),
    (_lacks("serving"), "Load-test an OpenAI-compatible server", "serving --url URL"),
    ("vector(1)", "Write a report that you can share", "report --output report.html"),
)


def _next_steps() -> Panel:
    steps = " or ".join(
        labelled(f"{place} * group({when})", why=why, command=command(arguments))
        for place, (when, why, arguments) in enumerate(_STEPS)
    )
    about = About(
        "Try next",
        "Type a command in rigscope's folder. Without Docker, type `rigscope` in place of "
        f"`{command('').strip()}`.",
    )
    columns = [
        Column("", f"bottomk({_MOST_STEPS}, {steps})"),
        Column("To", label="why", width=350),
        Column("Run", label="command"),
    ]
    return listing(about, columns, size=(13, 6), sort="Row")


def _hardware() -> Panel:
    def counted(metric: str, label: str) -> str:
        count = f'count_values by ({label}) ("count", count by ({label}) ({here(metric)}))'
        return joined(count, "what", "count", label, gap=" \N{MULTIPLICATION SIGN} ")

    cores = f'count_values("cores", {here("host_cpus")})'
    cpu = f"{here('host_info')} * on () group_left (cores) {cores}"
    cpu = joined(renamed(cpu, "cores", "cores", "($1 threads)"), "what", "cpu", "cores", gap=" ")
    gib = f'count_values("gib", round({here("host_memory_total_bytes")} / 2^30))'
    parts = {
        "CPU": cpu,
        "RAM": renamed(gib, "what", "gib", "$1 GiB"),
        "GPUs": counted("gpu_info", "model"),
        "Driver": renamed(here("gpu_info"), "what", "driver"),
        "RDMA": counted("hca_info", "model"),
    }
    rows = " or ".join(
        labelled(f"{place} * group by (what) ({query})", part=part)
        for place, (part, query) in enumerate(parts.items())
    )
    about = About("Hardware", "What the exporter finds.", when_empty="The exporter does not answer")
    columns = [
        Column("", rows),
        Column("Part", label="part", width=70),
        Column("Model", label="what"),
    ]
    return listing(about, columns, size=(11, 6), sort="Row")


def _models() -> Panel:
    speed = f"({latest(_OUTPUT, _MODELS)} or {latest(_SAMPLES, _MODELS)})"
    best = f"{case_rows(_MODELS)} and on ({CASE}) topk by (subject, variant) (1, {speed})"
    limited = f"({best}) * on ({CASE}) group_left (resource, change) {case_limits(_MODELS)} ^ 0"
    about = About(
        "Models on this machine",
        "The fastest case of each model, and why it was not faster. The ceiling is the speed that "
        f"the hardware allows. {INTERVAL_HELP}",
        when_empty=not_run("ollama"),
    )
    columns = [
        Column("Model", label="name", width=190),
        measured_column(f"{limited} or on ({CASE}) ({best})")._replace(hidden=True),
        Column("Output", latest(_OUTPUT, _MODELS), unit=TOKENS, width=110),
        interval_column(_OUTPUT, _MODELS),
        Column("Ceiling", latest(f"ceiling_{_OUTPUT}", _MODELS), unit=TOKENS, width=110),
        Column("At once", latest("offered_concurrency", _MODELS), width=80),
        Column("First token", latest("ttft_seconds", _MODELS), unit="s", width=100),
        Column("Samples/s", latest(_SAMPLES, _MODELS), unit="short", width=95),
        LIMIT,
        *case_advice(_MODELS),
    ]
    return listing(about, columns, size=(24, 6), sort="-Measured", on=CASE)


def _baselines() -> Panel:
    cases = machine.BASELINES
    about = About(
        "Baselines", f"Each device's limits. {INTERVAL_HELP}", when_empty=not_run("baseline")
    )
    columns = [
        Column("Device", label="name", width=190),
        Column("Case", label="case"),
        measured_column(case_rows(cases)),
        Column("Memory bandwidth", latest(machine.BANDWIDTH, cases), unit="Bps", width=170),
        interval_column(machine.BANDWIDTH, cases),
        Column("Matrix throughput", latest(machine.MATMUL, cases), unit="flops", width=170),
        interval_column(machine.MATMUL, cases, title="± "),
    ]
    return listing(about, columns, size=(24, 5), sort=["Device", "Case"], on=CASE)


def build() -> dashboard.Dashboard:
    panels = [
        *machine.tiles(),
        _next_steps(),
        _hardware(),
        _models(),
        problem_table(ALL_NODES, (24, 5)).title("What is wrong, on any node"),
        *hardware.use(width=12),
        _baselines(),
        run_table(machine.RUNS, not_run("baseline")),
    ]
    # It is read again at each refresh, as Grafana may be opened before the first scrape.
    variables = [variable("hostname", "Node", "rigscope_host_info"), exporter_variable()]
    question = "Is this machine healthy, how fast is it, and what can be tried next?"
    return board(
        "Home", question, since="now-15m", variables=variables, rows={"": panels}
    ).annotation(run_regions())
