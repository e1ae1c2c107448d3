"""The Usage dashboard: who used the GPUs, and who leaves them idle?"""

from grafana_foundation_sdk.builders import dashboard

from grafana.source.boards import board, variable
from grafana.source.gpu_states import idle_jobs
from grafana.source.panels import About, Column, Panel, Share, figure, graph, listing
from grafana.source.queries import with_default
from grafana.source.runs import command
from rigscope.tools.usage.promql import gained

_OWNERS = {"user": "User", "account": "Account", "workload_namespace": "Namespace"}
_CHOSEN = ", ".join(f'{label}=~"${label}"' for label in _OWNERS)
_NONE = "No GPU was held"
_HELD, _IDLE, _ENERGY = (
    f"rigscope_usage_{name}_total" for name in ("gpu_seconds", "idle_gpu_seconds", "energy_joules")
)
_PER_HOUR, _PER_KWH = 3600, 3.6e6


def _total(counter: str, size: float, by: str = "") -> str:
    return f"sum by ({by}) ({gained(counter, '${__range_s}', _CHOSEN)}) / {size}"


def _cost(by: str = "") -> str:
    """An empty price makes the sum 0, and then the cost is absent."""
    return f"{_total(_HELD, _PER_HOUR, by)} * on () group_left () (vector(0 + $price + 0) > 0)"


def _tiles() -> list[Panel]:
    held, idle = _total(_HELD, _PER_HOUR), _total(_IDLE, _PER_HOUR)
    totals = {
        About("GPU hours", "The time for which owners held GPUs.", "locale", _NONE): held,
        About("Idle GPU hours", "The part of that time without work.", "locale", _NONE): idle,
        About("Idle", "The share of the GPU hours without work.", "percentunit", _NONE): (
            f"({idle}) / ({held} > 0)"
        ),
        About("Energy", "What the GPUs used while they were held.", "kwatth", "Not measured"): (
            _total(_ENERGY, _PER_KWH)
        ),
        About(
            "Cost", "The GPU hours, idle ones too, times the price.", "locale", "No price"
        ): _cost(),
    }
    now = "count(group by (instance, gpu) (rigscope_gpu_allocation_info{" + _CHOSEN + "}))"
    about = About(
        "GPUs held now", "GPUs of which an owner holds all or a part.", when_empty="No GPU"
    )
    return [
        *(figure(about, query).decimals(2) for about, query in totals.items()),
        figure(about, f"{now} or 0 * group(rigscope_gpu_up)"),
    ]


def _table(label: str) -> Panel:
    def named(query: str) -> str:
        return with_default(query, "(none)", label)

    owners = f"last_over_time(rigscope_usage_start_timestamp_seconds{{{_CHOSEN}}}[${{__range_s}}s])"
    totals = {
        "GPU hours": _total(_HELD, _PER_HOUR, label),
        "Idle hours": _total(_IDLE, _PER_HOUR, label),
        "kWh": _total(_ENERGY, _PER_KWH, label),
        "Cost": _cost(label),
    }
    held, idle, *others = (
        Column(title, named(query), width=100 if "hours" in title else 66, decimals=2)
        for title, query in totals.items()
    )
    share = Column(
        "Idle",
        unit="percentunit",
        width=60,
        decimals=0,
        limits=(0.5, 2),
        share=Share(idle.title, held.title),
    )
    about = About(
        f"By {_OWNERS[label].lower()}",
        f"Totals for the time shown. `{command('usage --csv')}` gives them as CSV.",
        when_empty=_NONE,
    )
    rows = Column("", named(f"group by ({label}) ({owners})"))
    columns = [
        rows,
        Column(_OWNERS[label], label=label),
        held,
        idle._replace(hidden=True),
        share,
        *others,
    ]
    return listing(about, columns, size=(8, 9), sort="-GPU hours")


def _history() -> list[Panel]:
    def gpus(counter: str) -> str:
        return f"rate({counter}{{{_CHOSEN}}}[$__rate_interval])"

    users = with_default(f"sum by (user) ({gpus(_HELD)}) > 0", "(none)", "user")
    return [
        graph(
            About("GPUs held and idle", "The gap between the lines is real work.", "short", _NONE),
            {"held": f"sum({gpus(_HELD)})", "idle": f"sum({gpus(_IDLE)})"},
            width=12,
        ),
        graph(
            About("GPUs held, by user", "The ten largest users at each time.", "short", _NONE),
            {"{{user}}": f"topk(10, {users})"},
            width=12,
        ),
    ]


def build() -> dashboard.Dashboard:
    starts = "last_over_time(rigscope_usage_start_timestamp_seconds[${__range_s}s])"
    filters = [
        variable(label, title, starts, many=True, when_none="(none)")
        for label, title in _OWNERS.items()
    ]
    price = dashboard.TextBoxVariable("price").label("Price of a GPU hour").default_value("")
    rows = {
        "": [*_tiles(), *map(_table, _OWNERS), idle_jobs((24, 7), _CHOSEN)],
        "Over time...": _history(),
    }
    question = "Who used the GPUs, and who leaves them idle?"
    # Its queries read the whole period, so it is refreshed less often than the others.
    return board(
        "Usage", question, since="now-24h", variables=[*filters, price], rows=rows
    ).refresh("5m")
