"""The limit of a generation, from made-up runs whose answers are worked out by hand."""

import json
import time
from contextlib import contextmanager
from types import SimpleNamespace

import matplotlib.font_manager  # noqa: F401 - its first import on a machine starts a process
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigscope.results.views import Gpu, Inventory
from rigscope.run.limit import LimitInput, advise
from rigscope.run.options import RunOptions
from rigscope.run.results import Results
from rigscope.speed.shape import Attention, Shape
from rigscope.telemetry.lines import LOCAL
from rigscope.telemetry.summary import GpuSummary, HostSummary, NodeSummary, Telemetry
from rigscope.workloads.baseline import ceiling, short
from rigscope.workloads.baseline.kernel import Task
from rigscope.workloads.ollama import limit as ollama
from rigscope.workloads.ollama.settings import OllamaSettings
from rigscope.workloads.serving import limit as serving
from rigscope.workloads.serving.settings import ServingSettings
from rigscope_exporter.metrics.results import run_series
from rigscope_exporter.records.limit import limit_of
from rigscope_exporter.records.record import Finding, parse_record
from tests.rig.commands import in_process
from tests.rig.pages import Page
from tests.rig.runs import a_run, save
from tests.rig.workloads import write_ceilings

BANDWIDTH, CEILING = "memory_bandwidth_utilization_ratio", "ceiling_output_tokens_per_second"
# One billion weights of 16 bits, and 100 kB of KV cache for each token.
SHAPE = Shape(
    weight_bytes=2e9, shared_bytes=2e9, active_parameters=1e9, attention=(Attention(1e5),)
)
L4 = Gpu(index=0, model="NVIDIA L4")  # 300 GB/s and 121 TFLOP/s
LIMIT = {
    "resource": "memory_bandwidth",
    "message": "Decoding on secret-host <b>reads</b> much.",
    "advice": [{"change": "Quantise /home/me/model", "gain_low": 1.2, "gain_high": 1.9}],
    "roofline": {
        "source": "nominal",
        "bytes_per_second": 3e11,
        "flops_per_second": 1e14,
        "points": [{"phase": "decode", "flops_per_byte": 1, "flops_per_second": 2e11}],
    },
}


@pytest.fixture(autouse=True)
def _eight_cores(tmp_path, monkeypatch):
    """One thread reads 20 GB/s, and all eight read 80 GB/s."""
    monkeypatch.setattr("psutil.cpu_count", lambda **_: 8)
    monkeypatch.setattr(ceiling, "usable_cpus", lambda: 8)
    monkeypatch.setattr(ceiling, "read_limits", lambda *_: SimpleNamespace(cpus=None))
    peaks = (
        {"threads": n, "bytes_per_second": speed, "flops_per_second": {"float32": n * 1e11}}
        for n, speed in ((1, 2e10), (8, 8e10))
    )
    monkeypatch.setenv("RIGSCOPE_CEILINGS", str(write_ceilings(tmp_path, *peaks)))


def finished(figures, server=None, findings=(), gpus=0):
    results = Results(params={"server": server or {}, "model_shape": msgspec.to_builtins(SHAPE)})
    results.add({"request_tokens": 150, "reply_tokens": 100} | figures)  # a mean context of 200
    node = NodeSummary(
        source=LOCAL,
        hostname="here",
        gpus=[GpuSummary(index=index, utilization_ratio=0.9) for index in range(gpus)],
        workload_gpus=list(range(gpus)),
        host=HostSummary(workload_cpus=1),
    )
    recording = SimpleNamespace(telemetry=Telemetry(interval_seconds=1, nodes=[node]))
    hardware = SimpleNamespace(recording=recording, local_node=node)
    inventory = Inventory(gpus=[msgspec.structs.replace(L4, index=i) for i in range(gpus)])
    found = [Finding(code, "warning", "", evidence) for code, evidence in dict(findings).items()]
    return LimitInput(results, hardware, found, RunOptions(), inventory)


def of_ollama(speed, figures=None, **more):
    usual = {"output_tokens_per_second": speed, "model_on_gpu_ratio": min(1, more.get("gpus", 0))}
    run = finished(usual | (figures or {}), **more)
    return ollama.find_limit(OllamaSettings(), run), run.results


@pytest.fixture
def of_serving(monkeypatch):
    """A closed loop whose requests take `ttft` and then 99 steps."""

    def judge(streams, step, ttft, figures=None, *, shape=SHAPE, gpus=1, **more):
        monkeypatch.setattr(serving, "describe_served_model", lambda *_: shape)
        rate = streams / (ttft + 99 * step)
        usual = {"requests_per_second": rate, "output_tokens_per_second": 100 * rate}
        usual |= {"tpot_seconds": step, "ttft_seconds": ttft, "e2e_latency_seconds": streams / rate}
        usual |= dict.fromkeys(("peak_concurrency", "offered_concurrency"), streams)
        run = finished(usual | (figures or {}), gpus=gpus, **more)
        return serving.find_limit(ServingSettings(), run), run.results

    return judge


def test_decoding_and_prefill_are_judged_apart():
    limit, results = of_ollama(30, {"prompt_tokens_per_second": 200})

    assert limit.resource == "memory_bandwidth"
    assert results.value(BANDWIDTH) == pytest.approx(30 * 2.02e9 / 8e10)
    assert results.value(CEILING) == pytest.approx(8e10 / 2.02e9)
    assert results.value("flops_utilization_ratio") == pytest.approx(30 * 2e9 / 8e11)
    assert results.value("prefill_flops_utilization_ratio") == pytest.approx(200 * 2e9 / 8e11)
    (advice,) = limit.advice
    assert "q8_0" in advice.change
    assert 1 < advice.gain_low < advice.gain_high == round(1.1 * 2.02 / (8.5 / 8 + 0.02), 2)


def test_idle_cores_are_the_limit_and_their_gain_ends_at_the_memorys_peak():
    limit, results = of_ollama(8, server={"threads": 1})

    assert (limit.resource, limit.message[:29]) == ("cpu_threads", "The server uses 1 of 8 cores.")
    assert results.value(BANDWIDTH) == pytest.approx(8 * 2.02e9 / 2e10)
    assert "num_thread 8" in limit.advice[0].change
    assert limit.advice[0].gain_high == pytest.approx(8e10 / 2.02e9 / 8, abs=0.01)
    assert of_ollama(8, server={"threads": 1, "usable_cpus": 1})[0].resource == "memory_bandwidth"


def test_other_programs_are_the_limit_only_if_they_leave_the_server_too_little():
    def judged(threads):
        taken = {"cpu_contention": {"cpus": 8, "other_cpus": 6}}
        return of_ollama(8, server={"threads": threads}, findings=taken)[0]

    starved = judged(8)

    assert (starved.resource, starved.advice[0].change) == (
        "cpu_threads",
        "Stop the other programs",
    )
    assert starved.advice[0].gain_low <= 8 / 2 <= starved.advice[0].gain_high
    assert "Other programs" not in judged(1).message


def test_prompts_as_slow_as_replies_show_slow_arithmetic():
    assert of_ollama(4, {"prompt_tokens_per_second": 40})[0].resource == "overhead"
    limit, _ = of_ollama(4, {"prompt_tokens_per_second": 5})

    assert (limit.resource, "vector instructions" in limit.advice[0].change) == ("compute", True)


def test_the_peak_of_a_busy_machine_is_marked_expires_and_yields(tmp_path, monkeypatch):
    def found(*entries):
        monkeypatch.setenv("RIGSCOPE_CEILINGS", str(write_ceilings(tmp_path, *entries)))
        return ceiling.find_ceiling(RunOptions(), "cpu")

    def aged(seconds, **more):
        return {"measured_at": time.time() - seconds} | more

    assert found(aged(1, is_disturbed=True)).name == "estimated peak"
    assert found(aged(3600, is_disturbed=True)) is None
    assert found(aged(1, is_disturbed=True), aged(3600)).name == "measured peak"


@pytest.mark.parametrize(("share", "is_disturbed"), [(1, False), (0.25, True)])
def test_a_short_baseline_leaves_out_the_time_of_other_programs(monkeypatch, share, is_disturbed):
    @contextmanager
    def kernels(_task, _results, _timeout, cpu_seconds):
        def kernel(seconds):
            cpu_seconds.append(2 * share * seconds)
            return 1e9 * share * seconds, seconds

        yield {"bytes": lambda: kernel}

    monkeypatch.setattr(short, "child_kernels", kernels)

    peaks = short.measure_peaks(Task("cpu", 64, threads=2))

    assert peaks == ({"bytes": pytest.approx(1e9)}, is_disturbed)


def test_a_server_with_more_cpus_than_rigscope_is_judged_by_its_own(monkeypatch):
    monkeypatch.setattr(ceiling, "usable_cpus", lambda: 1)

    _, results = of_ollama(8, server={"usable_cpus": 8})

    assert results.value(BANDWIDTH) == pytest.approx(8 * 2.02e9 / 8e10)


def test_a_run_just_above_a_measured_peak_is_at_that_limit_and_has_no_utilisation():
    limit, results = of_ollama(1.1 * 8e10 / 2.02e9)

    assert limit.resource == "memory_bandwidth"
    assert "at least as much as the measured peak" in limit.message
    assert 1 < limit.advice[0].gain_low < limit.advice[0].gain_high
    assert not {BANDWIDTH, CEILING} & (results.metrics.keys() | results.sources.keys())


def test_a_utilisation_over_one_is_never_a_result():
    limit, results = of_ollama(50)

    assert (limit.resource, limit.advice) == ("unknown", [])
    assert "rigscope baseline --threads 8" in limit.message
    assert not {BANDWIDTH, CEILING} & set(results.metrics)
    assert BANDWIDTH in results.params["withheld"]


@pytest.mark.parametrize(
    ("resource", "speed", "figures", "findings"),
    [
        ("memory_bandwidth", 100, {}, {}),
        ("overhead", 25, {}, {}),
        ("kv_cache", 40, {"request_tokens": 30_000}, {}),
        ("offload", 10, {"model_on_gpu_ratio": 0.5}, {"cpu_offload": {}}),
        (
            "throttling",
            80,
            {},
            {"gpu_power_capped": {"gpu": 0, "share": 1, "clock_hertz": 1, "max_clock_hertz": 2}},
        ),
    ],
)
def test_the_limits_of_ollama_on_a_gpu(resource, speed, figures, findings):
    limit, results = of_ollama(speed, figures, findings=findings, gpus=1)

    assert limit.resource == resource
    assert 1 <= limit.advice[0].gain_low < limit.advice[0].gain_high
    if resource == "offload":
        assert BANDWIDTH not in results.metrics
        assert speed * limit.advice[0].gain_high < 3e11 / 2.02e9
    else:
        assert results.sources[BANDWIDTH] == "nominal"
        assert "nominal peak of the NVIDIA L4" in limit.message


@pytest.mark.parametrize(
    ("resource", "words", "load", "more"),
    [
        ("low_concurrency", "--concurrency to 4", (1, 0.01, 0.02), {}),
        ("memory_bandwidth", "FP8", (1, 0.01, 0.02), {"server": {"slots": 1}}),
        ("compute", "Halve the prompts", (1, 0.01, 3), {}),
        ("kv_cache", "Halve the prompts", (256, 0.03, 0.1), {}),
        (
            "server_queue",
            "--max-num-seqs 8",
            (8, 0.01, 3),
            {
                "server": {"engine": "vllm"},
                "findings": {"server_queueing": {"running": 2, "waiting": 6}},
            },
        ),
        (
            "kv_cache",
            "8-bit cache",
            (8, 0.01, 3),
            {"findings": {"server_queueing": {"running": 2, "waiting": 6}, "kv_cache_full": {}}},
        ),
        (
            "client",
            "--processes",
            (8, 0.01, 0.02, {"client_cpu_ratio": 0.99}),
            {"findings": {"client_saturated": {}}},
        ),
        (
            "low_concurrency",
            "--concurrency to 4",
            (1, 0.01, 0.02, {"client_cpu_ratio": 0.03, "client_lag_seconds": 0.15}),
            {"findings": {"client_saturated": {}}},
        ),
        ("server_queue", "run 4 requests", (4, 0.01, 2), {"server": {"slots": 1}}),
        ("low_concurrency", "--rate to 4", (2, 0.01, 0.01, {"offered_requests_per_second": 2}), {}),
    ],
)
def test_the_limits_of_a_server(of_serving, resource, words, load, more):
    limit, results = of_serving(*load, **more)

    assert limit.resource == resource
    assert words in limit.advice[0].change
    assert results.value("output_tokens_per_second") < results.value(CEILING)


def test_a_batch_reads_the_weights_once_and_gpus_share_them(of_serving):
    def used(**more):
        return of_serving(10, 0.01, 0.02, **more)[1].value(BANDWIDTH)

    assert used() == pytest.approx((2e9 + 10 * 200 * 1e5) / 0.01 / 3e11)
    assert used(gpus=2) == pytest.approx(used() / 2)
    replicas = used(gpus=2, server={"tensor_parallel": 1})
    assert replicas == pytest.approx((2e9 + 5 * 200 * 1e5) / 0.01 / 3e11)


def test_unknown_names_what_supplies_the_missing_input(of_serving, tmp_path, monkeypatch):
    assert "--model-config" in of_serving(1, 0.01, 0.02, shape=None)[0].message
    monkeypatch.delenv("RIGSCOPE_CEILINGS")
    limit, _ = of_serving(1, 0.01, 0.02, gpus=0, server={"threads": 2})
    assert (limit.resource, "baseline --threads 2" in limit.message) == ("unknown", True)


@given(st.floats(0.01, 1000), st.floats(0.01, 1000))
def test_no_range_is_wider_than_a_factor_of_two(one, other):
    advice = advise("Change", one, other)

    assert 1 <= advice.gain_low <= advice.gain_high <= 2 * advice.gain_low
    assert min(one, other) - 0.005 <= advice.gain_low <= max(one, other, 1) + 0.005


@pytest.mark.parametrize("other", [5, "cpu", {"resource": "x"}, [1], {"rate": 10}])
def test_a_record_that_used_the_field_for_something_else_opens(other, data_dir):
    run = a_run(limit=other)
    save(data_dir, [run])

    assert limit_of(parse_record(json.dumps(run).encode()).record) is None
    assert "Limit" not in in_process("runs", "show", run["run_id"]).stdout


def test_the_limit_is_shown_everywhere_and_its_texts_are_not_shared(data_dir, tmp_path):
    save(data_dir, [run := a_run(limit=LIMIT)])

    shown = in_process("runs", "show", run["run_id"]).stdout
    in_process("report", "--output", tmp_path / "r.html")
    in_process("export", "--anonymous", "--output", tmp_path / "shared.jsonl")
    _, samples = run_series(parse_record(json.dumps(run).encode()).record)

    assert shown.splitlines()[-1].strip() == "Quantise /home/me/model: 1.2 to 1.9 times as fast."
    page = Page((tmp_path / "r.html").read_text())
    assert "Limits" in page.texts["h2"]
    assert LIMIT["message"] in page.texts["p"]
    assert "decode" in page.texts["text"]
    shared = (tmp_path / "shared.jsonl").read_text()
    assert not any(word in shared for word in ("secret-host", "/home/me"))
    assert "memory_bandwidth" in shared
    assert [(s.metric, s.value, s.labels) for s in samples if "limit" in s.metric] == [
        (
            "run_limit_info",
            1,
            {"resource": "memory_bandwidth", "change": LIMIT["advice"][0]["change"]},
        ),
        ("run_limit_gain_ratio", 1.2, {"bound": "low"}),
        ("run_limit_gain_ratio", 1.9, {"bound": "high"}),
    ]
