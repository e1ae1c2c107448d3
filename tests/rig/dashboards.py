"""Reads the generated dashboards, and fills in their variables as Grafana would."""

import json
import re

from tests.rig.processes import REPOSITORY

DASHBOARDS = {
    p.stem: json.loads(p.read_text()) for p in sorted(REPOSITORY.glob("grafana/dashboards/*.json"))
}


def panels_of(dashboard):
    for panel in dashboard["panels"]:
        yield from panel.get("panels", ()) if panel["type"] == "row" else [panel]


def expand(query, values):
    known = {"__rate_interval": "1m", "__interval": "5s", "__range": "15m", "__range_s": "900"}
    known |= values
    return re.sub(r"\$([a-z_]\w*)|\$\{(\w+)\}", lambda name: known[name[1] or name[2]], query)


def variables_of(dashboard, prometheus, **chosen):
    """Each takes the value that was chosen, which must be on offer, else All or its first."""
    values = {}
    for variable in dashboard["templating"]["list"]:
        name = variable["name"]
        if variable["type"] == "textbox":
            values[name] = chosen.get(name, "")
        elif variable["type"] == "query":
            query = expand(variable["query"], values)
            query = re.fullmatch(r"label_values\((.+), \w+\)|query_result\((.+)\)", query)
            options = sorted(s["metric"][name] for s in prometheus.query(query[1] or query[2]))
            options = options or [""]  # as for a run on a machine that has no exporter
            assert chosen.get(name, options[0]) in options
            values[name] = chosen.get(name, variable.get("allValue") or options[0])
    return values
