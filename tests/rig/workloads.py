"""Runs workloads for tests."""

import importlib.util
import json
import os
import subprocess
import sys

from tests.rig import pdrun
from tests.rig.commands import in_process
from tests.rig.fake_ollama import SIZE, FakeOllama
from tests.rig.pacer import pacer
from tests.rig.processes import rigscope

CPU_BYTES_PER_SECOND, CPU_FLOPS_PER_SECOND = 1e12, 1e13  # no real run comes above these


def write_ceilings(folder, *entries):
    """A file for RIGSCOPE_CEILINGS. With it, no run has to take a short baseline."""
    flops = dict.fromkeys(("float32", "bfloat16", "float16"), CPU_FLOPS_PER_SECOND)
    usual = {"device": "cpu", "bytes_per_second": CPU_BYTES_PER_SECOND, "flops_per_second": flops}
    (path := folder / "ceilings.json").write_text(json.dumps([usual | e for e in entries or [{}]]))
    return path


def write_model_config(folder):
    """Llama 3.1 8B: 8.03 billion weights, of which the embedding's 0.53 billion are looked up."""
    sizes = {"hidden_size": 4096, "intermediate_size": 14336, "vocab_size": 128256}
    counts = {"num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8}
    (path := folder / "config.json").write_text(
        json.dumps({"model_type": "llama"} | sizes | counts)
    )
    return path


def records_in_process(*arguments, status=0):
    return json.loads(in_process(*arguments, "--json", status=status).stdout)


def set_variables(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))


# A user's own training loop, which needs no PyTorch. It waits for its data half of the time.
_OWN_LOOP = """
import sys, time
from rigscope import measure

loader = (time.sleep(0.004) for _ in range(100))
with measure("my-model", flops_per_sample=1e6, case={"batch": 32}, push=sys.argv[1]) as run:
    for _ in run.batches(loader):
        time.sleep(0.004)
        run.step(samples=32, loss=1.0, tokens=32 * 128)
"""


def run_everything(nodes, folder, seconds=0.2, repeats=2):
    """Real runs of every kind on a stand-in fleet, for its dashboards."""
    first, second, laptop = nodes
    for node in nodes:
        node.run(
            "baseline", f"--seconds={max(seconds, 0.5)}", f"--repeats={repeats}", "--device=cpu"
        )
    with FakeOllama() as ollama:
        ollama.describe_layers(width=10_000)
        ollama.size_vram = SIZE
        first.run("ollama", "--url", ollama.url, "--repeats=2", "--gpus=0")
        ollama.describe_layers(width=800)
        ollama.size_vram, ollama.models = 0, ["small:latest"]
        laptop.run("ollama", "--url", ollama.url, "--repeats=2")
    sweeps = (("tp4", 12, "--concurrency 1 8 32"), ("tp8", 8, "--concurrency 1 8 32"))
    for variant, token_ms, load in (*sweeps, ("tp8", 8, "--rate 20 100")):
        with pacer(folder, "--itl-ms", token_ms, "--ttft-ms", 8 * token_ms) as server:
            flags = f"{load} --output-tokens 16 --slo e2e=1min --warmup 0 --gpus 0,1"
            flags += f" --duration {seconds} --model-config {write_model_config(folder)}"
            first.run("serving", "--url", server.url, "--variant", variant, *flags.split())
    own = {"RIGSCOPE_HOSTNAME": laptop.name, "RIGSCOPE_DATA_DIR": str(laptop.data_dir)}
    loop = [sys.executable, "-c", _OWN_LOOP, laptop.url]
    subprocess.run(loop, env=os.environ | own, check=True, capture_output=True)
    if importlib.util.find_spec("torch"):  # `make demo` does not install it
        small = "--models dqn tft --epochs 2 --steps-per-epoch 10 --batch-size 8 --gpus 0"
        more = ("--device=cpu", "--output", folder / "plan.json")
        second.run("train", *small.split(), *more, env={"OMP_NUM_THREADS": "1"})
    pdrun.make(folder / "tp8-pd", 100, 0, 60, 2, "0.5.12", "kv_transfer", 0)
    first.run("analyze", "--result-root", folder / "tp8-pd")
    (folder / "server.json").write_text('{"model": "llama", "engine": "vllm", "tp_size": 8}')
    flags = ("--config", folder / "server.json", "--push", first.url, "--data-dir", folder / "data")
    rigscope("announce", "chat", "--once", "--hostname", first.name, *flags)
