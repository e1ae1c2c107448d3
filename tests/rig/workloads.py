"""Runs workloads for tests."""

import json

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


def run_everything(nodes, folder):
    """Real runs of every kind on a stand-in fleet, for its dashboards."""
    first, second, _ = nodes
    for node in nodes:
        node.run("baseline", "--seconds=0.5", "--repeats=2", "--device=cpu")
    with FakeOllama() as ollama:
        ollama.describe_layers(width=10_000)
        ollama.size_vram = SIZE
        first.run("ollama", "--url", ollama.url, "--repeats=2", "--gpus=0")
    for variant, token_ms in (("tp4", 12), ("tp8", 8)):
        with pacer(folder, "--itl-ms", token_ms, "--ttft-ms", 8 * token_ms) as server:
            load = (
                "--concurrency 1 8 32 --duration 0.2 --output-tokens 16 --slo e2e=1min --warmup 0"
            )
            load += f" --model-config {write_model_config(folder)}"
            first.run("serving", "--url", server.url, "--variant", variant, *load.split())
    small = "--models dqn tft --epochs 2 --steps-per-epoch 10 --batch-size 8 --gpus 0 --device cpu"
    second.run(
        "train", *small.split(), "--output", folder / "plan.json", env={"OMP_NUM_THREADS": "1"}
    )
    pdrun.make(folder / "tp8-pd", 100, 0, 60, 2, "0.5.12", "kv_transfer", 0)
    first.run("analyze", "--result-root", folder / "tp8-pd")
    (folder / "server.json").write_text('{"model": "llama", "engine": "vllm", "tp_size": 8}')
    flags = ("--config", folder / "server.json", "--push", first.url, "--data-dir", folder / "data")
    rigscope("announce", "chat", "--once", "--hostname", first.name, *flags)
