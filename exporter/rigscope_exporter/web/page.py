"""The page at `/`: what works, what does not and why, and the latest results."""

import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from html import escape

from rigscope_exporter import __version__
from rigscope_exporter.config.options import Config
from rigscope_exporter.health.verdict import Health
from rigscope_exporter.probes.readings import Reading, Snapshot, devices_with
from rigscope_exporter.probes.registry import PROBES
from rigscope_exporter.records.catalogue import Unit, describe
from rigscope_exporter.records.record import Record
from rigscope_exporter.records.units import format_metric, format_quantity
from rigscope_exporter.store.deployments import Deployment

_FIGURES_PER_RUN = 3
_HARMLESS = {"no_device", "disabled", "starting", "closed"}
_SEVERITY_CLASSES = {"critical": "bad", "warning": "warning", "info": "quiet"}
_VERDICTS = {
    "ok": "No problem was found.",
    "warning": "The node works, but it is slower than it should be, or may fail soon.",
    "critical": "Jobs on this node may fail or give wrong results. Drain the node.",
}
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.4 system-ui, sans-serif }
body { margin: 2rem auto; max-width: 72rem; padding: 0 1rem }
table { border-collapse: collapse; width: 100% }
th, td { border-bottom: 1px solid #8884; padding: .3rem 1rem .3rem 0; text-align: left }
td { overflow-wrap: anywhere; vertical-align: top }
.good td:nth-child(2) { color: #2a9147 } .bad td:nth-child(2) { color: #e0412f; font-weight: 600 }
.warning td:nth-child(2) { color: #b97a00; font-weight: 600 }
.health td:nth-child(-n+3) { white-space: nowrap } summary { cursor: pointer; margin: .5rem 0 }
.quiet { color: #888 }
"""

_Row = tuple[str, Sequence[str]]  # CSS class, cells


def render_page(
    config: Config,
    snapshot: Snapshot,
    health: Health,
    runs: Sequence[Record],
    deployments: Sequence[Deployment],
) -> str:
    hostname = config.hostname
    probes = [(_css_class(r.reason), (name, r.reason, r.detail)) for name, r in snapshot.items()]
    gpus = list(map(_gpu_row, devices_with(snapshot, "gpu")))
    ports = list(map(_port_row, devices_with(snapshot, "port")))
    gpus += _missing(config.expect_gpus, len(gpus))
    ports += _missing(config.expect_hca_ports, len(ports))
    results = list(map(_run_row, runs))
    run_columns = ("Ended (UTC)", "Status", "Host", "Kind", "Subject", "Case", "Results")
    deployment_columns = ("Name", "State", "Host", "Engine", "Model", "Last seen (UTC)")
    no_results = "<h2>Latest results</h2><p>No results yet. Run <code>rigscope baseline</code>.</p>"
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>rigscope on {escape(hostname)}</title><style>{_STYLE}</style></head><body>
<h1>rigscope on {escape(hostname)}</h1>
<p><a href="metrics">Metrics</a> · <a href="api/v1/health">Health</a> ·
<a href="api/v1/snapshot">Snapshot</a> · v{__version__}</p>
{_health(health)}
{_table("Probes", ("Probe", "State", "Details"), probes)}
{_table("GPUs", ("GPU", "State", "Model", "Utilisation", "Memory", "Power", "Temperature"), gpus)}
{_table("RDMA ports", ("Port", "State", "Link", "Rate"), ports)}
{_table("Other readings", ("Probe", "Metric", "Labels", "Value"), list(_reading_rows(snapshot)))}
{_table("Deployments", deployment_columns, list(map(_deployment_row, deployments)))}
{_table("Latest results", run_columns, results) or no_results}
</body></html>
"""


def _health(health: Health) -> str:
    rows = [
        (_SEVERITY_CLASSES[p.severity], (p.component, p.severity, p.check, p.message, p.fix))
        for p in (*health.problems, *health.notices)
    ]
    missed: list[_Row] = [
        ("quiet", (part.check, part.component, part.reason))
        for part in health.not_checked
        if not part.is_absent
    ]
    html = f"<h2>Health: {health.status}</h2>\n<p>{_VERDICTS[health.status]} "
    html += f"Checks that passed: {len(health.passed)}.</p>\n"
    if rows:
        table = _rows(("Component", "Severity", "Check", "Problem", "Fix"), rows)
        html += f'<div class="health">{table}</div>\n'
    if missed:
        table = _rows(("Check", "Component", "Reason"), missed)
        html += f"<details><summary>Not checked: {len(missed)}</summary>{table}</details>"
    return html


def _table(title: str, columns: Sequence[str], rows: Sequence[_Row]) -> str:
    return f"<h2>{title}</h2>\n{_rows(columns, rows)}" if rows else ""


def _rows(columns: Sequence[str], rows: Sequence[_Row]) -> str:
    """All text from outside reaches the page through here, and is escaped."""
    head = "".join(f"<th>{column}</th>" for column in columns)
    body = "".join(
        f'<tr class="{css_class}">{"".join(f"<td>{escape(cell)}</td>" for cell in cells)}</tr>\n'
        for css_class, cells in rows
    )
    return f"<table><tr>{head}</tr>\n{body}</table>"


def _missing(expected: int | None, found: int) -> list[_Row]:
    if expected and found < expected:
        return [("bad", ("", f"found only {found} of the {expected} expected"))]
    return []


def _css_class(state: str) -> str:
    if state in {"ok", "up"}:
        return "good"
    return "quiet" if state in _HARMLESS else "bad"


def _reading_rows(snapshot: Snapshot) -> Iterator[_Row]:
    """Every value of the probes that have no table of their own."""
    listed = [name for name, probe in PROBES.items() if probe.lists_readings_on_page]
    for name in listed:
        for device in snapshot[name].devices:
            for sample in (*device.samples, *device.slow_samples, *device.events):
                labels = ", ".join(f"{k}={v}" for k, v in (device.labels | sample.labels).items())
                yield "", (name, sample.metric, labels, f"{sample.value:.10g}")


def _gpu_row(gpu: Reading) -> _Row:
    used, total = (_shown(gpu, f"gpu_memory_{part}_bytes", "bytes") for part in ("used", "total"))
    watts, celsius = gpu.value("gpu_power_watts"), gpu.value("gpu_temperature_celsius")
    state = gpu.error or "up"
    return _css_class(state), (
        gpu.labels["gpu"],
        state,
        gpu.label("gpu_info", "model") or "",
        _shown(gpu, "gpu_utilization_ratio", "ratio"),
        f"{used} of {total}" if total else "",
        "" if watts is None else f"{watts:.0f} W",
        "" if celsius is None else f"{celsius:.0f} °C",
    )


def _port_row(port: Reading) -> _Row:
    up = port.value("hca_up")
    state = port.error or ("unknown" if up is None else "up" if up else "down")
    rate = port.value("hca_rate_bytes_per_second")
    return _css_class(state), (
        f"{port.labels['device']}/{port.labels['port']}",
        state,
        port.label("hca_info", "link_layer") or "",
        "" if rate is None else f"{rate * 8 / 1e9:g} Gb/s",
    )


def _run_row(run: Record) -> _Row:
    shown = list(run.metrics.items())[:_FIGURES_PER_RUN] if run.status == "ok" else []
    figures = ", ".join(f"{describe(m).title} {format_metric(m, s.value)}" for m, s in shown)
    ended = f"{run.ended_at.astimezone(UTC):%Y-%m-%d %H:%M}"
    subject = f"{run.subject} ({run.variant})" if run.variant else run.subject
    return _css_class(run.status), (
        ended,
        run.status,
        run.hostname,
        run.kind,
        subject,
        run.case,
        figures,
    )


def _deployment_row(deployment: Deployment) -> _Row:
    about, model = deployment.description, deployment.description.model
    state = (
        "closed" if deployment.closed else "silent" if deployment.is_overdue(time.time()) else "up"
    )
    engine = " ".join(filter(None, (model.engine, model.engine_version)))
    seen = f"{datetime.fromtimestamp(deployment.last_seen, UTC):%Y-%m-%d %H:%M}"
    return _css_class(state), (about.name, state, about.hostname, engine, model.name or "", seen)


def _shown(device: Reading, metric: str, unit: Unit) -> str:
    value = device.value(metric)
    return "" if value is None else format_quantity(value, unit)
