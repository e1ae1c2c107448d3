"""From a run of one quantisation on the real Ollama, predicts two others, and then runs them.

python -m benchmarks.recommend_accuracy
"""

import json
import os
import tempfile
from pathlib import Path

from tests.rig.processes import records_of, rigscope
from tests.rig.servers import MODEL, real_ollama

_OTHERS = {"smol:q4": "q4_K_M", "smol:f16": None}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, real_ollama(Path(folder)) as ollama:
        os.environ |= {"RIGSCOPE_DATA_DIR": f"{folder}/data", "OLLAMA_HOST": ollama.url}
        for name, quantisation in _OTHERS.items():
            ollama.create(name, quantisation)
        records_of("ollama", MODEL, "--no-push", "--repeats=3")
        rows = {
            row["model"]: row
            for row in json.loads(rigscope("recommend", "--json").stdout)["models"]
        }
        print(f"{MODEL}: measured {rows[MODEL]['tokens_per_second']:.1f} tok/s")
        for record in records_of("ollama", *_OTHERS, "--no-push", "--repeats=3"):
            row = rows[record["subject"]]
            real = record["metrics"]["output_tokens_per_second"]["value"]
            print(
                f"{row['model']}: predicted {row['tokens_per_second']:.1f} ({row['low']:.1f} to "
                f"{row['high']:.1f}), measured {real:.1f}: "
                f"{row['tokens_per_second'] / real - 1:+.0%}"
            )


if __name__ == "__main__":
    main()
