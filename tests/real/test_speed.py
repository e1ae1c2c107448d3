"""The shape of the real SmolLM2 is the same from each source, and agrees with its weights' file."""

import json
from pathlib import Path

import pytest

from rigscope.servers.ollama.client import Client
from rigscope.speed.ollama import shape_of_ollama
from rigscope.speed.sources import read_shape
from scripts.get_servers import MODEL_DIR
from tests.rig.servers import MODEL


@pytest.mark.xdist_group("ollama")
def test_config_gguf_and_ollama_agree(ollama):
    with (MODEL_DIR / "model.safetensors").open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    stored_bytes = max(t["data_offsets"][1] for t in header.values() if "data_offsets" in t)
    with Client(ollama.url, 60) as client:
        shown = client.show(MODEL)
        listed = next(model for model in client.installed() if model.name == MODEL)
    blob = Path(shown.weights.removeprefix("FROM "))

    config, gguf, told = read_shape(MODEL_DIR), read_shape(blob), shape_of_ollama(listed, shown)

    assert config.weight_bytes == pytest.approx(stored_bytes, rel=0.001)
    assert gguf.weight_bytes == pytest.approx(stored_bytes * 8.5 / 16, rel=0.005)
    assert told.decode(512) == pytest.approx(gguf.decode(512), rel=0.001)
    assert gguf.prefill(512).flops == pytest.approx(config.prefill(512).flops, rel=0.001)
    assert gguf.attention == config.attention
