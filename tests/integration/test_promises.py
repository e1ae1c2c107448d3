"""What was released goes on working. Files in `data/released/` are only ever added to."""

import inspect
import json
import os
import re
import shutil
import subprocess

import rigscope as public
from rigscope.cli.main import COMMANDS as SUBCOMMANDS
from rigscope.cli.main import command_parser
from rigscope_exporter.records.catalogue import CATALOGUE
from scripts.generate import generated_files
from tests.rig.exporter import Exporter, Scrape
from tests.rig.processes import COMMANDS, REPOSITORY, http, records_of, rigscope

RELEASED = REPOSITORY / "tests/data/released"
PATHS = (
    "/ /metrics /-/healthy /api/v1/snapshot /api/v1/runs /api/v1/runs/x "
    "/api/v1/deployments /api/v1/deployments/x /api/v1/health /api/v1/health/x"
).split()


def flags():
    for name in SUBCOMMANDS:
        for flag in command_parser(name)._option_string_actions:  # noqa: SLF001 - there is no other list
            yield f"flag rigscope {name} {flag}"
    text = subprocess.check_output([COMMANDS / "rigscope-exporter", "--help"], text=True)
    yield from (f"flag rigscope-exporter {f}" for f in re.findall(r"(?m)^  (--[\w.-]+)", text))


def routes(exporter):
    for path in PATHS:
        allowed = http("PATCH", exporter.url + path, json={}).headers["Allow"]
        yield from (f"route {method} {path}" for method in allowed.split(","))


def metrics():
    page = generated_files()[REPOSITORY / "docs/metrics.md"]
    yield from (f"metric {name}" for name in re.findall(r"(?m)^\| `(\w+)`", page))
    yield from (f"result {name}" for name in CATALOGUE)
    # test_exposition.py holds this file to what the exporter really serves.
    for sample in Scrape((REPOSITORY / "tests/data/scrape.prom").read_text()).samples:
        yield from (f"label {sample.name} {label}" for label in sample.labels)


def alerts():
    rules = (REPOSITORY / "prometheus/rules/alerts.yml").read_text()
    return (f"alert {name}" for name in re.findall(r"alert: (\w+)", rules))


def python_names():
    for name in public.__all__:
        yield f"python {name}"
        members = {name: getattr(public, name)}
        if inspect.isclass(members[name]):
            own = inspect.getmembers(members[name])
            members |= {f"{name}.{key}": value for key, value in own if key[0] != "_"}
        for title, member in members.items():
            yield f"python {title}"
            if callable(member):
                for place, given in enumerate(inspect.signature(member).parameters.values()):
                    where = "keyword" if given.kind == given.KEYWORD_ONLY else place
                    yield f"python {title} {given.name} {where}"


def test_no_released_name_is_gone_and_each_new_one_is_noted(exporter):
    path = RELEASED / "names.txt"
    now = {*flags(), *routes(exporter), *metrics(), *alerts(), *python_names()}
    promised = set(path.read_text().splitlines())
    if os.environ.get("UPDATE_GOLDEN"):
        promised |= now
        path.write_text("".join(f"{line}\n" for line in sorted(promised)))

    assert not promised - now, "users' programs would break"
    assert not now - promised, "run this test with UPDATE_GOLDEN=1"


def saved_records():
    return [json.loads(path.read_text()) for path in sorted(RELEASED.glob("runs/*/run.json"))]


def test_released_run_folders_open_whole(data_dir, tmp_path):
    shutil.copytree(RELEASED / "runs", data_dir / "runs")
    saved = saved_records()

    listed = sorted(records_of("runs"), key=lambda record: record["run_id"])
    rigscope("report", data_dir, "--output", tmp_path / "report.html")

    assert (listed, len(saved)) == (saved, 7)
    for record in saved:
        assert record["run_id"] in (tmp_path / "report.html").read_text()


def test_a_released_store_opens_whole(tmp_path):
    shutil.copytree(RELEASED / "store-1", tmp_path / "store")

    forever = "--deployments.expire-seconds=1e9"  # its deployment was last heard from long ago

    with Exporter(tmp_path, "--no-collector.nvidia", forever) as exporter:
        for record in saved_records():
            assert exporter.get(f"/api/v1/runs/{record['run_id']}").json() == record
        assert len(exporter.run_ids()) == 7
        assert "llama" in exporter.get("/api/v1/deployments").text
        assert exporter.scrape().find("bench_ttft_seconds", kind="serving")
