"""Prints the planner's table in docs/clusters.md, from `endprompt train --dry-run`."""

import json
import re
import subprocess
import tempfile
from itertools import product
from pathlib import Path

from endprompt_tools.random_models import SHAPES

ROOT = Path(__file__).parents[1]
COLUMNS = (
    "model, GPUs, state, moments, parameters, micro-batch, recomputed, reduced every, memory, sent"
)


def describe(model: Path, length: int, gpus: int, gibibytes: int) -> list[str]:
    command = [str(ROOT / "build/bin/endprompt"), "train", "--dry-run"]
    command += ["--config", str(ROOT / "configs/llama3_64k.json"), f"--set=model={model}"]
    command += [f"--set=data.sequence_length={length}", f"--nproc={gpus}"]
    result = subprocess.run([*command, f"--gpu-memory={gibibytes}"], capture_output=True, text=True)
    if "no plan fits" in result.stderr:
        return ["does not fit"] + [""] * 7
    result.check_returncode()

    def field(pattern: str) -> str:
        return "".join(re.findall(pattern, result.stdout))

    return [
        field(r"with (\w+) state"),
        field(r"moments in (host)") or "GPU",
        field(r"parameters (sharded)") or "whole",
        field(r"micro-batch (\d+)"),
        field(r"(\d+) blocks"),
        field(r"reduced every (\S+)"),
        field(r"\nmemory +(\S+ \w+)"),
        field(r"sent +(\S+ \w+)") if gpus > 1 else "",
    ]


def table() -> str:
    rows = [COLUMNS.split(", "), ["---"] * 10]
    with tempfile.TemporaryDirectory() as folder:
        for name, gibibytes, gpus in product(
            ("llama2-7b", "llama3-8b"), (40, 80), (1, 2, 4, 8, 64)
        ):
            shape = SHAPES[name]
            Path(folder, "config.json").write_text(json.dumps(shape | {"model_type": "llama"}))
            plan = describe(Path(folder), shape["max_position_embeddings"], gpus, gibibytes)
            rows.append([name, f"{gpus} x {gibibytes}", *plan])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


if __name__ == "__main__":
    print(table(), end="")
