"""What is timed. A contest maps each contender's name to a function that measures it once."""

import json
import random
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

ROOT = Path(__file__).parents[2]
Figures = dict[str, float]
Contest = dict[str, Callable[[], Figures]]


def source_files() -> list[Path]:
    """Real text that every machine has: Python's own modules."""
    return sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py"))


def _run(*command: object, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, cwd=cwd)
    if result.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{result.stderr}")
    return result


def _endprompt(*arguments: object) -> subprocess.CompletedProcess[str]:
    return _run(ROOT / "build/bin/endprompt", *arguments)


def _peer(function: str, **arguments: Any) -> Figures:
    encoded = json.dumps(arguments, default=str)
    output = _run(sys.executable, "-m", "bench.peers", function, encoded, cwd=ROOT / "scripts")
    return dict(json.loads(output.stdout.splitlines()[-1]))


@dataclass
class Bench:
    model: Path
    device: str
    scratch: Path

    def train(self, length: int, batch: int, steps: int, peers: list[str]) -> Contest:
        run, config, factor = self.scratch / "run", self.scratch / "train.json", 8
        settings = {
            "model": str(self.model),
            "output": str(run),
            "device": self.device,
            "data.files": [str(path) for path in source_files()[:60]],
            "data.sequence_length": length,
            "data.cache_dir": str(self.scratch),
            "context": {"target_length": 65536, "factor": factor},
            "train": {"steps": steps + 1, "batch_size": batch, "warmup_steps": 0},
            "eval.enabled": False,
        }
        config.write_text(json.dumps(settings))
        samples = self.scratch / "samples.jsonl"
        samples.write_text(_endprompt("inspect", "--config", config, "--json").stdout)

        def ours(*flags: str) -> Figures:
            _endprompt("train", "--config", config, "--nproc", 1, *flags)
            lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
            shutil.rmtree(run)
            return {
                "tokens/s": median(line["tokens_per_second"] for line in lines[1:]),
                "peak GiB": lines[-1]["peak_memory_bytes"] / 2**30,
                "last loss": lines[-1]["loss"],
            }

        shared = {"model": self.model, "device": self.device, "samples": samples}
        theirs = partial(_peer, "train", **shared, batch=batch, factor=factor)
        contest: Contest = {"endprompt": ours}
        return contest | {f"transformers, {peer}": partial(theirs, setting=peer) for peer in peers}

    def generate(self, length: int, new_tokens: int) -> Contest:
        """`length` counts the prompt and the new tokens, so that it can be the whole window."""
        prompt = random.Random(0).choices(range(2, 256), k=length - new_tokens)
        limits = {"max_new_tokens": new_tokens, "min_new_tokens": new_tokens}
        requests = self.scratch / "request.json"
        requests.write_text(json.dumps({"input_ids": prompt} | limits))

        def ours() -> Figures:
            files = ["--input", requests, "--output", "-"]
            log = _endprompt("generate", self.model, *files, "--device", self.device).stderr
            prefill, decoding = map(float, re.findall(r"([\d.]+) tokens/s", log))
            return {"prefill tokens/s": prefill, "decoding tokens/s": decoding}

        theirs = partial(_peer, "generate", model=self.model, device=self.device, requests=requests)
        return {"endprompt": ours, "transformers": theirs}
