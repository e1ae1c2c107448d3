"""Pieces of PromQL that several dashboards use."""

from collections.abc import Mapping

CASE = "hostname, subject, case, variant"
HERE = 'instance="$instance"'  # the node that was chosen


def node_names(matchers: str = "") -> str:
    """A recording rule keeps the name of a node that is down. Without it, that lasts 15 minutes."""
    info = f"rigscope_host_info{{{matchers}}}"
    return (
        f"topk by (instance) (1, group by (instance, hostname) ({info} "
        f"or on (instance) instance:rigscope_host:name{{{matchers}}} "
        f"or on (instance) last_over_time({info}[15m])))"
    )


NAMES = node_names()


def labelled(query: str, **labels: str) -> str:
    for name, text in labels.items():
        query = f'label_replace({query}, "{name}", "{text}", "", "")'
    return query


def joined(query: str, label: str, *parts: str, gap: str = "  ") -> str:
    """One label from several, some of which may be missing."""
    query = f'label_join({query}, "{label}", "{gap}", {", ".join(map(_quoted, parts))})'
    return f'label_replace({query}, "{label}", "$1", "{label}", " *(.*?) *")'


def renamed(query: str, label: str, source: str, form: str = "$1") -> str:
    return f'label_replace({query}, "{label}", "{form}", "{source}", "(.+)")'


def with_default(query: str, text: str, *labels: str) -> str:
    for label in labels:
        query = f'label_replace({query}, "{label}", "{text}", "{label}", "")'
    return query


def with_hostname(query: str, names: str = NAMES) -> str:
    """Adds the host name. Only the nodes in `names` are kept."""
    return f"({query}) * on (instance) group_left (hostname) ({names})"


def first_of(keys: str, queries: Mapping[int, str]) -> str:
    """For each set of the labels `keys`, the number of the first query that has it."""
    return " or ".join(f"{n} * group by ({keys}) ({query})" for n, query in queries.items())


def here(metric: str, more: str = "") -> str:
    labels = f"{HERE}, {more}" if more else HERE
    return f"rigscope_{metric}{{{labels}}}"


def rate_here(metric: str, more: str = "") -> str:
    return f"rate({here(metric, more)}[$__rate_interval])"


def latest(metric: str, cases: str, stat: str = "value") -> str:
    """A result by case. Where several exporters hold a case, the latest run is used."""
    return of_latest_run(f'rigscope_bench_{metric}{{{cases}, stat="{stat}"}}', cases)


def interval(metric: str, cases: str) -> str:
    """Half the width of a result's 95% confidence interval, as a share of the result."""
    return f"{latest(metric, cases, 'ci_high')} / {latest(metric, cases)} - 1"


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
