"""The Servers dashboard: is my model server coping, and how much room is left?"""

from grafana_foundation_sdk.builders import dashboard

from grafana.source.boards import board, variable
from grafana.source.panels import (
    BAD,
    GOOD,
    MOST_ROWS,
    QUIET,
    WARNING,
    About,
    Column,
    Panel,
    figure,
    graph,
    listing,
)
from grafana.source.runs import JOULES, NODE, TOKENS, command

_CHOSEN = '{instance="$instance"}'
_NOT_REPORTED = "Not reported"
_NO_LATENCY = "No requests, or the engine does not report it"
_NO_GPUS = "Its GPUs are unknown: give its target the label gpus"
_NO_SEARCH = f"Run: {command('serving --url URL --slo ttft=1s --find-max')}"
_NOT_LOADED = '(up{on_demand="true"} == 0 and scrape_duration_seconds{on_demand="true"} < 5)'
_TO_SERVER = (
    "/d/rigscope-servers?var-instance=${__data.fields.Server:percentencode}"
    "&${__url_time_range}&${datasource:queryparam}"
)


def _every(name: str) -> str:
    return f"server:rigscope_{name}"


def _chosen(name: str) -> str:
    return _every(name) + _CHOSEN


def _its_gpus(name: str) -> str:
    return f'gpu:rigscope_server_{name}{{server="$instance"}}'


def _percentile(name: str, share: float, servers: str = _CHOSEN) -> str:
    """Without requests a percentile is NaN, which the comparison drops."""
    return f"histogram_quantile({share}, {_every(name)}_seconds_bucket:rate2m{servers}) >= 0"


def _firing(alert: str) -> str:
    return f'ALERTS{{alertname="RigscopeServer{alert}", alertstate="firing"}}'


# A server is in the first state whose query has it.
_STATES = (
    ("no answer", BAD, f"{_every('up:bool')} == 0 unless on (instance) {_NOT_LOADED}"),
    ("stalled", BAD, _firing("Stalled")),
    ("queue growing", WARNING, _firing("QueueGrowing")),
    ("KV cache full", WARNING, _firing("KvCacheFull")),
    ("over capacity", WARNING, f"{_every('load:ratio')} > 1"),
    ("requests wait", WARNING, f"min_over_time({_every('requests_waiting:sum')}[1m]) > 0"),
    ("coping", GOOD, f"{_every('working:bool')} == 1 or {_every('requests_running:sum')} > 0"),
    ("idle", QUIET, f"{_every('requests_running:sum')} == 0"),
    ("not loaded", QUIET, _NOT_LOADED),
    ("no metrics", QUIET, _every("up:bool")),
)


def _server_table() -> Panel:
    def row(query: str) -> str:
        names = f"group by (instance, hostname, engine, model_name) ({_every('server:info')})"
        return f"({query}) * on (instance) group_right () {names}"

    state = " or ".join(
        f"{rank} * group by (instance) ({query})" for rank, (_, _, query) in enumerate(_STATES)
    )
    states = {str(rank): (f"● {text}", colour) for rank, (text, colour, _) in enumerate(_STATES)}

    return listing(
        About(
            "All servers",
            f"Up to {MOST_ROWS} model servers, worst first. Click one to see it below. "
            "Load is a share of the capacity that `--find-max` measured.",
            when_empty="No servers: add one to prometheus/targets/servers.yml",
        ),
        [
            Column(
                "State", f"sort(bottomk({MOST_ROWS}, {row(state)}))", width=135, meanings=states
            ),
            Column("Server", label="instance", link=_TO_SERVER),
            Column("Model", label="model_name"),
            Column("Engine", label="engine", width=120),
            NODE,
            Column(
                "Load", row(_every("load:ratio")), limits=(0.8, 1), unit="percentunit", width=85
            ),
            Column("Output", row(_every("output_tokens:rate2m")), unit=TOKENS, width=110),
            Column("Waiting", row(_every("requests_waiting:sum")), width=80),
            Column(
                "KV cache",
                row(_every("kv_cache_used:ratio")),
                limits=(0.95, 2),
                unit="percentunit",
                width=85,
            ),
            Column("TTFT p99", row(_percentile("ttft", 0.99, "")), unit="s", width=90),
        ],
        size=(24, 8),
    )


def _tiles() -> list[Panel]:
    room = "The share of the capacity that is not in use. The table below gives that capacity."
    energy = (
        "The energy of the server's GPUs for each token generated, idle time included. "
        "It is absent if the GPUs are unknown or shared."
    )
    # fmt: off
    tiles = (
        ("Room left", room, "percentunit", "Not measured",
         f"clamp_min(1 - {_chosen('load:ratio')}, 0)"),
        ("Running", "Requests that the server works on now.", "none", _NOT_REPORTED,
         _chosen("requests_running:sum")),
        ("Waiting", "Requests in the queue now.", "none", _NOT_REPORTED,
         _chosen("requests_waiting:sum")),
        ("First token, p99", "99% of the requests got their first token sooner.", "s", "No data",
         _percentile("ttft", 0.99)),
        ("Time per token", "The mean time for each further token.", "s", "No data",
         _chosen("token_seconds:mean")),
        ("Output", "Tokens generated, over the last 2 minutes.", TOKENS, _NOT_REPORTED,
         _chosen("output_tokens:rate2m")),
        ("KV cache", "The share of the KV cache in use.", "percentunit", _NOT_REPORTED,
         _chosen("kv_cache_used:ratio")),
        ("Cache hits", "Prompt tokens that came from the prefix cache.", "percentunit", "No data",
         _chosen("cache_hits:ratio")),
        ("GPUs busy", "The mean utilisation of the server's GPUs.", "percentunit", "GPUs unknown",
         f"avg({_its_gpus('utilization:ratio')})"),
        ("Energy per token", energy, JOULES, "No data", _chosen("output_token_joules:mean")),
    )
    # fmt: on
    return [
        figure(About(*about), query, width=4 if place < 6 else 6)
        for place, (*about, query) in enumerate(tiles)
    ]


def _load() -> list[Panel]:
    capacity = f"{_chosen('load:ratio')} ^ 0"
    return [
        graph(
            About(
                "Load against capacity",
                "100% is the highest load at which `--find-max` found the "
                "server to meet its objectives. That holds for requests like those of the search.",
                "percent",
                "The capacity has not been measured",
            ),
            {"load": f"100 * {_chosen('load:ratio')}", "measured capacity": f"100 * {capacity}"},
        ),
        graph(
            About(
                "Requests",
                "A queue that does not empty means that the server is overloaded.",
                when_empty=_NOT_REPORTED,
            ),
            {
                "running": _chosen("requests_running:sum"),
                "waiting": _chosen("requests_waiting:sum"),
            },
        ),
        graph(
            About(
                "Throughput",
                "llama-server, TGI and TensorRT-LLM count a reply's tokens when it ends.",
                TOKENS,
                _NOT_REPORTED,
            ),
            {"output": _chosen("output_tokens:rate2m"), "prompt": _chosen("prompt_tokens:rate2m")},
        ),
    ]


def _latency(title: str, name: str, how_to_read: str, **more: str) -> Panel:
    about = About(title, f"{how_to_read} Percentiles are estimated from buckets.", "s", _NO_LATENCY)
    lines = {f"p{percent}": _percentile(name, percent / 100) for percent in (99, 90, 50)}
    return graph(about, lines | more, width=6)


def _latencies() -> list[Panel]:
    return [
        _latency("Time to first token", "ttft", "The time in the queue and for the prompt."),
        _latency(
            "Time for each further token",
            "token",
            "It rises with the number of running requests.",
            mean=_chosen("token_seconds:mean"),
        ),
        _latency("Time in the queue", "queue", "The wait before the server starts on a request."),
        _latency("Time of a whole request", "e2e", "It also depends on the replies' length."),
    ]


def _caches() -> list[Panel]:
    return [
        graph(
            About(
                "KV cache and cache hits",
                "Near 100% of the KV cache, requests wait or are paused. Hits are the share of "
                "prompt tokens that came from the prefix cache.",
                "percentunit",
                "The engine does not report it",
            ),
            {
                "KV cache in use": _chosen("kv_cache_used:ratio"),
                "prefix cache hits": _chosen("cache_hits:ratio"),
            },
        ),
        graph(
            About(
                "GPU utilisation",
                "Low utilisation while requests wait means that the GPUs are not the limit.",
                "percentunit",
                _NO_GPUS,
            ),
            {"GPU {{gpu}}": _its_gpus("utilization:ratio")},
        ),
        graph(
            About(
                "GPU memory",
                "Most engines take their memory when they start, so this shows no load.",
                "percentunit",
                _NO_GPUS,
            ),
            {"GPU {{gpu}}": _its_gpus("memory_used:ratio")},
        ),
        graph(
            About(
                "Finished and paused requests",
                "The server pauses a request when its KV cache is full, and repeats work later.",
                "reqps",
                "The engine does not report it",
            ),
            {"finished": _chosen("requests:rate2m"), "paused": _chosen("preemptions:rate2m")},
        ),
        graph(
            About("GPU power", "The mean over 2 minutes.", "watt", _NO_GPUS),
            {"GPU {{gpu}}": _its_gpus("energy_joules:rate2m")},
        ),
        graph(
            About(
                "Energy per token over time",
                "Larger batches use less energy for each token.",
                JOULES,
                "No tokens, or its GPUs are unknown or shared",
            ),
            {"output token": _chosen("output_token_joules:mean")},
        ),
    ]


def _search_table() -> Panel:
    search = _every('search_timestamp_seconds:max{server="$instance"}')
    ended = f"max by (subject, case, variant) ({search})"

    def found(name: str) -> str:
        return f"{ended} ^ 0 * on () group_left () {_chosen(name)}"

    return listing(
        About(
            "Measured capacity",
            "The search that the load is compared with. Repeat it when the server's settings or "
            "the length of its requests have changed.",
            when_empty=_NO_SEARCH,
        ),
        [
            Column("Measured", f"1000 * {ended}", unit="dateTimeFromNow", width=135),
            Column("Model", label="subject", width=260),
            Column("Case", label="case"),
            Column("Requests at once", found("capacity_concurrency:max"), width=150),
            Column("Rate", found("capacity_requests_per_second:max"), unit="reqps", width=120),
        ],
        size=(24, 4),
    )


def build() -> dashboard.Dashboard:
    return board(
        "Servers",
        "Is my model server coping, and how much room is left?",
        since="now-3h",
        variables=[variable("instance", "Server", _every("up:bool"), when_none="(none)")],
        rows={
            "": [_server_table()],
            "Server $instance": [*_tiles(), _search_table()],
            "Load": _load(),
            "Latency": _latencies(),
            "Caches, GPUs and energy": _caches(),
        },
    )
