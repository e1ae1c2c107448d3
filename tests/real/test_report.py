"""`rigscope report`, as Chromium reads it."""

import os
import subprocess

from rigscope import measure
from scripts.get_servers import find_browser
from tests.rig import pdrun
from tests.rig.commands import in_process
from tests.rig.pages import Page
from tests.rig.processes import rigscope, unavailable
from tests.rig.runs import RECORDED, a_run, save

HOSTILE = '<img src=x onerror="document.title=1"></svg>$x^2$'


def in_chromium(path):
    browser = find_browser() or unavailable("Chromium")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update"
    if os.geteuid() == 0:
        flags += " --no-sandbox"
    command = [
        browser,
        *flags.split(),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={path}.profile",
    ]
    return Page(
        subprocess.run([*command, path.as_uri()], capture_output=True, text=True, check=True).stdout
    )


def test_every_part_is_there_offline_and_text_stays_text(tmp_path, data_dir, fake_gpus):
    for name in ("tp4", "tp8"):
        pdrun.make(tmp_path / name, 200, 2, 120, 2, "0.5.12", "prefill_compute", ord(name[-1]))
        in_process("analyze", "--result-root", tmp_path / name, "--no-push")
    hot = fake_gpus | {"FAKENVML_THERMAL": "3"}
    rigscope("watch", "--no-push", "--interval=0.2", "--", "sleep", "2", env=hot)
    with measure(HOSTILE, total_steps=100, warmup_steps=0, push=False) as run:
        for _ in range(3):
            run.step()
            run.epoch()
    save(data_dir, [a_run(subject=HOSTILE, status="failed", error=HOSTILE, inventory={"odd": 1})])
    sides = (RECORDED / "first.jsonl", RECORDED / "slower.jsonl")

    in_process("report", data_dir, *sides, "--output", tmp_path / "r.html", "--title", HOSTILE)

    page = in_chromium(tmp_path / "r.html")
    assert page.texts["h2"] == [
        *("Results", "Changes", "Throughput against latency", "Latency distributions"),
        *("Prefill and decode stages", "Training", "History", "Limits", "Findings", "Telemetry"),
        *("Inventory", "Runs"),
    ]
    assert page.texts["title"] == [HOSTILE]
    assert {"tp4", "tp8", HOSTILE} <= set(page.texts["text"])  # in the charts
    assert {"gpu_thermal_throttle", "10.0 ms", "12.0 ms"} <= set(page.texts["b"])
    assert not {"img", "script", "link"} & set(page.tags)
    assert all(link.startswith("#") for link in page.links)
