"""`rigscope tune` starts and stops the real llama-server and Ollama."""

import json

import psutil
import pytest

from tests.rig.commands import in_process
from tests.rig.processes import real_program
from tests.rig.servers import MODEL


def tune(folder, content, status=0):
    (path := folder / "tune.yaml").write_text(json.dumps(content))
    return json.loads(in_process("tune", path, "--json", "--no-push", status=status).stdout)


def test_llama_server_says_why_it_refuses_a_setting(tmp_path):
    command = [real_program("llama-server"), "--offline", "--port", "{port}", "-ctk", "{cache}"]

    answer = tune(tmp_path, {"server": {"command": command}, "settings": {"cache": "q9"}}, status=1)

    assert "-ctk" in answer["ranking"][0]["cause"]


@pytest.mark.stress
@pytest.mark.parametrize("engine", ["llama-server", "ollama"])
def test_a_real_server_is_tuned_and_nothing_of_it_is_left(ollama, tmp_path, engine):
    """One setting sends fewer requests, so the winner is known however busy the machine is."""
    weights = ollama.weights(MODEL)
    flags = f"-m {weights} --alias {MODEL} --offline --port {{port}} -t 1 -c 512"
    server = {
        "command": [real_program(engine), *(["serve"] if engine == "ollama" else flags.split())]
    }
    server["env"] = {
        "HOME": str(tmp_path),
        "OLLAMA_HOST": "127.0.0.1:{port}",
        "OLLAMA_MODELS": weights.partition("/blobs/")[0],
        "OLLAMA_NO_CLOUD": 1,
    }
    load = {"model": MODEL, "requests": "{count}", "prompt-tokens": 48, "output-tokens": 4}
    content = {"server": server, "settings": {"count": [1, 2]}, "serving": load}

    answer = tune(tmp_path, content | {"maximize": "requests_ok"})

    assert (answer["best"], answer["settled"]) == ({"count": 2}, True)
    assert answer["ranking"][0]["agreement"]["same"] >= 5
    homes = [(p.info["environ"] or {}).get("HOME") for p in psutil.process_iter(["environ"])]
    assert str(tmp_path) not in homes
