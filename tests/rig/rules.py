"""Runs the shipped rules on made-up series, with promtool."""

import json

import yaml

from tests.rig.processes import REPOSITORY
from tests.rig.servers import promtool

RULE_FILES = [
    REPOSITORY / f"prometheus/rules/{name}.yml"
    for name in ("grafana", "recording", "server-metrics", "servers", "alerts")
]


def assert_rules_give(folder, series, expected, *, at="3m", files=RULE_FILES):
    """`series` have a value for each minute. `expected` maps a query to its labels and values."""

    def sample(labels, value):
        pairs = ",".join(f'{name}="{text}"' for name, text in labels.items())
        return {"labels": f"{{{pairs}}}", "value": round(value * 1e6)}

    checks = [
        {
            "expr": f"round(1e6 * ({query}))",  # promtool wants exactly equal values
            "eval_time": at,
            "exp_samples": [sample(*found) for found in samples],
        }
        for query, samples in expected.items()
    ]
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    groups = [g["name"] for path in files for g in yaml.safe_load(path.read_text())["groups"]]
    test = {
        "rule_files": list(map(str, files)),
        "group_eval_order": groups,
        "tests": [{"interval": "1m", "input_series": inputs, "promql_expr_test": checks}],
    }
    (folder / "test.yml").write_text(json.dumps(test))
    promtool("test", "rules", folder / "test.yml")
