"""What is timed. A contest maps each contender's name to a function that measures it once."""

import json
import os
import random
import re
import shutil
import sysconfig
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import torch

from endprompt_tools.bench.processes import endprompt, run_peer, seconds_of
from endprompt_tools.random_models import save_random_model

Figures = dict[str, float]
Contest = dict[str, Callable[[], Figures]]


def _source_files() -> list[Path]:
    """Real text that every machine has: Python's own modules."""
    return sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py"))[:60]


def _source_text() -> str:
    return "".join(path.read_text(encoding="utf-8") for path in _source_files())


@contextmanager
def open_bench(shape: str, device: str, **settings: Any) -> Iterator["Bench"]:
    """A scratch folder with a random model in it."""
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model")
        save_random_model(model, _source_text(), shape, dtype=torch.bfloat16, **settings)
        yield Bench(model, device, Path(scratch))


@dataclass
class Bench:
    model: Path
    device: str
    scratch: Path

    def _prepare(self, length: int, batch: int, steps: int) -> dict[str, object]:
        """Writes the run's config, and returns what a peer needs to train on the same samples."""
        factor = 8
        settings = {
            "model": str(self.model),
            "output": str(self.scratch / "run"),
            "device": self.device,
            "data.files": [str(path) for path in _source_files()],
            "data.sequence_length": length,
            "data.cache_dir": str(self.scratch),
            "context": {"target_length": 65536, "rope": "linear", "factor": factor},
            "train": {"steps": steps, "batch_size": batch, "warmup_steps": 0},
            "eval.enabled": False,
        }
        config, samples = self.scratch / "train.json", self.scratch / "samples.jsonl"
        config.write_text(json.dumps(settings))
        samples.write_text(endprompt("inspect", "--config", config, "--json").stdout)
        where = {"model": self.model, "device": self.device, "samples": samples}
        return {**where, "batch": batch, "factor": factor}

    def _metrics(self, *settings: str) -> list[Any]:
        overrides = [f"--set={setting}" for setting in settings]
        endprompt("train", "--config", self.scratch / "train.json", "--nproc", 1, *overrides)
        lines = (self.scratch / "run/metrics.jsonl").read_text().splitlines()
        shutil.rmtree(self.scratch / "run")
        return [json.loads(line) for line in lines]

    def train(
        self,
        length: int,
        batch: int,
        steps: int,
        peers: list[str],
        precision: str,
        peak: float | None,
        distills: bool = False,
    ) -> Contest:
        """`peak` is the device's nominal FLOP/s, for MFU."""
        shared = self._prepare(length, batch, steps + 1)
        objective = ["train.objective=distill", "train.parameters=attention"] if distills else []
        ceiling = run_peer("gemm_ceiling", device=self.device)
        flops_per_token = 0.0

        def rated(figures: Figures) -> Figures:
            flops = figures["tokens/s"] * flops_per_token
            mfu = {"MFU %": 100 * flops / peak} if peak else {}
            return (
                figures | mfu | {f"% of GEMM's {ceiling / 1e9:.0f} GFLOP/s": 100 * flops / ceiling}
            )

        def ours() -> Figures:
            nonlocal flops_per_token
            *_, last = lines = self._metrics(f"train.precision={precision}", *objective)
            flops_per_token = last["model_flops_per_second"] / last["tokens_per_second"]
            rate = median(line["tokens_per_second"] for line in lines[1:])
            memory = last["peak_memory_bytes"] / 2**30
            return rated({"tokens/s": rate, "peak GiB": memory, "last loss": last["loss"]})

        def theirs(peer: str) -> Figures:
            return rated(run_peer("train", **shared, setting=peer, distills=distills))

        contest: Contest = {"endprompt": ours}
        return contest | {f"transformers, {peer}": partial(theirs, peer) for peer in peers}

    def fp8_curves(self, length: int, batch: int, steps: int) -> dict[str, list[float]]:
        self._prepare(length, batch, steps)
        faster = ("train.learning_rate=1e-3", "train.warmup_steps=20")
        return {
            name: [m["loss"] for m in self._metrics(*faster, f"train.precision={name}")]
            for name in ("bf16", "fp8")
        }

    def state_curves(self, length: int, batch: int, steps: int) -> dict[str, list[float]]:
        """Of the three ways to hold optimizer state, with one sample in each micro-batch."""
        shared = self._prepare(length, batch, steps)
        common = ("train.precision=bf16", "train.micro_batch_size=1")
        curves = {
            f"`state: {state}`": [m["loss"] for m in self._metrics(*common, f"train.state={state}")]
            for state in ("fp32", "bf16")
        }
        return curves | {"plain bf16, in transformers": run_peer("plain_bf16", **shared)}

    def generate(self, length: int, new_tokens: int, batch: int, temperature: float) -> Contest:
        """`length` counts the prompt and the new tokens, so that it can be the whole window."""
        draws = random.Random(0)
        limits = {"max_new_tokens": new_tokens, "min_new_tokens": new_tokens}
        sampling = {"temperature": temperature, "top_p": 0.9} if temperature else {}
        prompts = (draws.choices(range(2, 256), k=length - new_tokens) for _ in range(batch))
        requests = self.scratch / "requests.jsonl"
        requests.write_text(
            "".join(json.dumps({"input_ids": ids} | limits | sampling) + "\n" for ids in prompts)
        )

        def ours() -> Figures:
            files = ["--input", requests, "--output", "-", "--batch-size", batch]
            log = endprompt("generate", self.model, *files, "--device", self.device).stderr
            prefill, decoding = map(float, re.findall(r"([\d.]+) tokens/s", log))
            return {"prefill tokens/s": prefill, "decoding tokens/s": decoding}

        theirs = partial(
            run_peer, "generate", model=self.model, device=self.device, requests=requests
        )
        return {"endprompt": ours, "transformers": theirs}

    def evaluate(self, length: int) -> Contest:
        """One prompt of the exam."""

        def ours() -> Figures:
            exam = ["--lengths", length, "--samples", 1, "--depths", 1, "--device", self.device]
            return {"seconds": seconds_of("eval", self.model, *exam)}

        theirs = partial(run_peer, "score", model=self.model, device=self.device, length=length)
        return {"endprompt": ours, "transformers": theirs}

    def extend(self, length: int) -> Contest:
        """Without the search, which repeats the same passes, and with one prompt of each length."""
        text, out = self.scratch / "text.txt", self.scratch / "extended"
        text.write_text(_source_text(), encoding="utf-8")

        def ours() -> Figures:
            exam = ["--data", text, "--samples", 1, "--device", self.device]
            rope = ["--target", length, "--rope", "banded"]
            seconds = seconds_of("extend", self.model, *rope, *exam, "--out", out)
            shutil.rmtree(out)
            return {"seconds": seconds}

        theirs = partial(run_peer, "extend", model=self.model, device=self.device, length=length)
        return {"endprompt": ours, "transformers": theirs}

    def start(self) -> Contest:
        """The commands that do next to nothing."""
        self._prepare(length=64, batch=1, steps=1)
        row = self.scratch / "row.jsonl"
        row.write_text(json.dumps({"text": "One row."}))
        commands: dict[str, list[object]] = {
            "--help": ["--help"],
            "tokenize": ["tokenize", self.model, "--input", row],
            "--dry-run": ["train", "--config", self.scratch / "train.json", "--dry-run"],
        }
        return {
            "endprompt": lambda: {
                f"{name} ms": 1000 * seconds_of(*command) for name, command in commands.items()
            }
        }

    def files(self) -> Contest:
        self._prepare(length=64, batch=1, steps=1)
        run = self.scratch / "run"

        def ours() -> Figures:
            nothing = ["--input", os.devnull, "--output", "-", "--precision", "fp32"]
            loading = seconds_of("generate", self.model, *nothing, "--device", self.device)
            log = endprompt("train", "--config", self.scratch / "train.json", "--nproc", 1).stderr
            saving = float(re.findall(r"saved .* in ([\d.]+) s", log)[0])
            exporting = seconds_of("export", run, "--out", run / "export", "--dtype", "bf16")
            shutil.rmtree(run)
            return {"load s": loading, "save s": saving, "export s": exporting}

        def theirs() -> Any:
            figures = run_peer("files", model=self.model, device=self.device, scratch=run)
            shutil.rmtree(run)
            return figures

        return {"endprompt": ours, "transformers": theirs}
