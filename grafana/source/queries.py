"""Pieces of PromQL that several dashboards use."""

CASE = "hostname, subject, case, variant"
HERE = 'instance="$instance"'  # the node that was chosen


def labelled(query: str, **labels: str) -> str:
    for name, text in labels.items():
        query = f'label_replace({query}, "{name}", "{text}", "", "")'
    return query


def joined(query: str, label: str, *parts: str, gap: str = "  ") -> str:
    """One label from several, some of which may be missing."""
    return f'label_join({query}, "{label}", "{gap}", {", ".join(map(_quoted, parts))})'


def renamed(query: str, label: str, source: str, form: str = "$1") -> str:
    return f'label_replace({query}, "{label}", "{form}", "{source}", "(.*)")'


def with_hostname(query: str) -> str:
    """Adds the host name, from the last hour so that a node that is down keeps its name."""
    names = (
        "topk by (instance) (1, max by (instance, hostname) "
        "(last_over_time(rigscope_host_info[1h])))"
    )
    return f"({query}) * on (instance) group_left (hostname) {names}"


def here(metric: str, more: str = "") -> str:
    labels = f"{HERE}, {more}" if more else HERE
    return f"rigscope_{metric}{{{labels}}}"


def rate_here(metric: str, more: str = "") -> str:
    return f"rate({here(metric, more)}[$__rate_interval])"


def latest(metric: str, cases: str, stat: str = "value") -> str:
    """A result by case. Where several exporters hold a case, the latest run is used."""
    return of_latest_run(f'rigscope_bench_{metric}{{{cases}, stat="{stat}"}}', cases)


def of_latest_run(series: str, cases: str) -> str:
    newest = f"topk by ({CASE}) (1, rigscope_case_timestamp_seconds{{{cases}}})"
    return f"max by ({CASE}) ({series} and on (instance, {CASE}) {newest})"


def of_run(selector: str) -> str:
    """Also looks ahead of the chosen time, because a run's series start only after the run."""
    ahead = (
        f"last_over_time({selector}[{span}] offset -{span.partition(':')[0]})"
        for span in ("2h", "90d:1h")
    )
    return f"({' or '.join([selector, *ahead])})"


def _quoted(text: str) -> str:
    return f'"{text}"'
