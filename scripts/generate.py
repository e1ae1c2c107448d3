"""`make generate`: writes the files that are made from code. A test checks they are current."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana.source import (
    fabric,
    fleet,
    home,
    inventory,
    node,
    ollama,
    run,
    servers,
    serving,
    training,
    usage,
)
from grafana.source.gpu_states import state_rules
from rigscope.workloads.registry import finding_descriptions
from rigscope_exporter.config.options import OPTIONS
from rigscope_exporter.metrics.deployments import DEPLOYMENT_METRICS
from rigscope_exporter.metrics.hardware import EXPORTER_METRICS
from rigscope_exporter.metrics.render import PREFIX, is_counter
from rigscope_exporter.metrics.results import RESULT_METRICS
from rigscope_exporter.probes.base import Probe
from rigscope_exporter.probes.readings import REASONS, Metric
from rigscope_exporter.probes.registry import PROBES
from rigscope_exporter.records.catalogue import CATALOGUE
from rigscope_exporter.usage.metrics import USAGE_METRICS
from scripts.alerts import alert_groups, alerts_page
from scripts.dcgm.page import dcgm_page
from scripts.dcgm.rules import dcgm_groups
from scripts.rule_files import rule_file
from scripts.server_metrics import server_files

REPOSITORY = Path(__file__).resolve().parent.parent

_DASHBOARDS = {
    module.__name__.rpartition(".")[2]: module
    for module in (
        home,
        fleet,
        usage,
        node,
        fabric,
        ollama,
        servers,
        serving,
        training,
        run,
        inventory,
    )
}
_NOTICE = "<!-- Made by `make generate`. Change the code, not this page. -->"


def generated_files() -> dict[Path, str]:
    files = {
        REPOSITORY / f"grafana/dashboards/{name}.json": (
            json.dumps(module.build().build(), cls=JSONEncoder, indent=2, sort_keys=True) + "\n"
        )
        for name, module in _DASHBOARDS.items()
    }
    pages = {
        "metrics": _metrics_page(),
        "exporter-settings": _settings_page(),
        "findings": _findings_page(),
        "alerts": list(alerts_page()),
        "dcgm-exporter": list(dcgm_page()),
    }
    for name, parts in pages.items():
        files[REPOSITORY / f"docs/{name}.md"] = "\n\n".join([_NOTICE, *parts]) + "\n"
    return files | server_files(REPOSITORY) | _rule_files()


def _rule_files() -> dict[Path, str]:
    alerts = rule_file("the health checks and other-alerts.yml", alert_groups())
    return {
        REPOSITORY / "prometheus/rules/alerts.yml": alerts,
        REPOSITORY / "prometheus/rules/gpu-states.yml": rule_file("grafana/source/", state_rules()),
        REPOSITORY / "prometheus/optional/dcgm.yml": rule_file("scripts/dcgm/", dcgm_groups()),
    }


def _probe_sections() -> Iterator[str]:
    """Probes with the same title, such as those of the GPU vendors, share one section."""
    for title, probes in _probes_by_title().items():
        yield f"## {title}"
        yield from dict.fromkeys(probe.notes for probe in probes if probe.notes)
        metrics = list(dict.fromkeys(metric for probe in probes for metric in probe.metrics))
        yield _metric_table(metrics)


def _probes_by_title() -> dict[str, list[type[Probe]]]:
    groups: dict[str, list[type[Probe]]] = {}
    for probe in PROBES.values():
        groups.setdefault(probe.title or probe.name, []).append(probe)
    return groups


def _metrics_page() -> list[str]:
    results = [(f"`{m.name}`", m.unit, m.better or "", m.help) for m in CATALOGUE.values()]
    return [
        "# Metrics",
        f"Every name starts with `{PREFIX}`. An unknown value is absent, never 0.",
        *_probe_sections(),
        "## Owners and usage",
        "The first three also have the labels `gpu` and `uuid`. [Usage](usage.md) explains them.",
        _metric_table(USAGE_METRICS),
        "## The exporter",
        "The results store reports as the probe `store`.",
        _metric_table(EXPORTER_METRICS),
        _table(("Reason", "Meaning"), [(f"`{name}`", text) for name, text in REASONS.items()]),
        "## Results",
        "Each metric below is exported as `bench_<metric>`, from the latest ok run of each case.",
        "Its labels are `hostname`, `kind`, `subject`, `case`, `variant` and `stat`.",
        _table(("Metric", "Unit", "Better", "Meaning"), results),
        "## Cases and runs",
        _metric_table(RESULT_METRICS),
        "## Deployments",
        "Each has the labels `deployment` (its name), `hostname` and `deployment_id`.",
        _metric_table(DEPLOYMENT_METRICS),
    ]


def _findings_page() -> list[str]:
    rows = [(f"`{code}`", *about) for code, about in finding_descriptions().items()]
    return [
        "# Findings",
        "A run prints its findings, stores them with their evidence, and exports `run_finding`.",
        "A finding is reported from its threshold up. "
        "[Telemetry](telemetry.md) describes the data that findings use.",
        _table(("Code", "Severity", "When"), rows),
    ]


def _settings_page() -> list[str]:
    rows = [
        (f"`--{o.name}`", f"`{o.variable}`", o.default and f"`{o.default}`", o.help)
        for o in OPTIONS
    ]
    return [
        "# Exporter settings",
        "A flag overrides its environment variable, which overrides "
        "[the settings file](exporter.md#settings).",
        _table(("Flag", "Variable", "Default", "Meaning"), rows),
    ]


def _metric_table(metrics: Sequence[Metric]) -> str:
    rows = [
        (
            f"`{metric.name}`",
            "counter" if is_counter(metric.name) else "gauge",
            ", ".join(f"`{label}`" for label in metric.labels),
            metric.help,
        )
        for metric in metrics
    ]
    return _table(("Metric", "Type", "Labels", "Meaning"), rows)


def _table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [titles, ["---"] * len(titles), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
