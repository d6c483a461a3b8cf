"""Trains and scores models through the command line, and remembers every result on disk."""

import hashlib
import json
import os
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from endprompt_tools.evaluation.process import Failure
from endprompt_tools.study.sizes import STRETCH, Size

Recipe = dict[str, Any]  # Config keys, over those of a plain extension.
Scores = dict[str, float]  # "needle@1024", "short loss", "long loss"


@dataclass
class Lab:
    folder: Path
    size: Size
    program: str
    jobs: int

    @property
    def material(self) -> Path:
        return self.folder / "material"

    def _run(self, *arguments: object, shared: bool = True) -> str:
        cores = len(os.sched_getaffinity(0))
        threads = {"OMP_NUM_THREADS": str(max(1, cores // self.jobs))} if shared else {}
        result = subprocess.run(
            [self.program, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if shared else None,
            text=True,
            env=os.environ | {"XDG_CACHE_HOME": str(self.folder.resolve() / "cache")} | threads,
        )
        if result.returncode != 0:
            raise Failure(f"endprompt {arguments[0]} failed\n{result.stderr or ''}")
        return result.stdout

    def _train(self, run: Path, settings: Recipe, shared: bool = True) -> None:
        common = {
            "output": str(run),
            "device": self.size.device,
            "eval.enabled": False,
            "checkpoint.keep": 1,
        }
        config = run.with_suffix(".json")
        config.parent.mkdir(exist_ok=True)
        config.write_text(json.dumps(common | settings, indent=2))
        self._run("train", "--config", config, "--nproc", 1, shared=shared)

    def pretrain(self) -> None:
        """As `sft`, which honours the lessons' labels."""
        settings = {
            "model": str(self.material / "model"),
            "data.files": str(self.material / "lessons.jsonl"),
            "context": {"method": "sft", "target_length": self.size.window},
            "checkpoint.every_steps": 500,
            "train": {
                "from_scratch": True,
                "batch_size": self.size.batch,
                "learning_rate": self.size.pretraining_rate,
                "warmup_steps": self.size.pretraining_steps // 35,
                "schedule": "cosine",
                "weight_decay": 0.1,
            },
        }
        self._train(self.folder / "base", settings, shared=False)

    def _score(self, run: Path, split: str, lengths: tuple[int, ...]) -> Scores:
        device = ("--device", self.size.device)
        lines = (self.material / split / "exams.jsonl").read_text().splitlines(keepends=True)
        exams = {line: exam for line in lines if (exam := json.loads(line))["length"] in lengths}
        prompts = run / f"{split}.jsonl"
        prompts.write_text("".join(exams))
        answers = self._run("generate", run, "--input", prompts, "--output", "-", *device)
        prompts.unlink()
        marks = defaultdict(list)
        for exam, answer in zip(exams.values(), answers.split("\n"), strict=False):
            given = json.loads(answer)["token_ids"][-len(exam["wanted"]) :]
            marks[f"{exam['task']}@{exam['length']}"].append(100 * (given == exam["wanted"]))

        data = ("--data", self.material / split / "texts.jsonl", "--samples", self.size.texts)
        grid = ("--lengths", f"{self.size.window},{self.size.target}", "--depths", 1)
        report = json.loads(self._run("eval", run, *data, *grid, "--json", *device))
        spans = report["loss_by_position"]
        return {name: fmean(values) for name, values in marks.items()} | {
            "short loss": report["short_loss"],
            "long loss": fmean([s["loss"] for s in spans], [s["end"] - s["begin"] for s in spans]),
        }

    def _measure(self, recipe: Recipe | None, split: str) -> Scores:
        digest = hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()[:12]
        run = self.folder / "base" if recipe is None else self.folder / "runs" / digest
        record = run / f"{split}.json"
        if not record.exists():
            if recipe is not None:
                self._train(run, self._extension(recipe))
            lengths = (
                (self.size.window,)
                if recipe is None
                else (self.size.target,)
                if split == "tuning"
                else self.size.lengths
            )
            scores = self._score(run, split, lengths)
            record.with_suffix(".partial").write_text(json.dumps(scores))
            record.with_suffix(".partial").rename(record)
            print(
                split,
                json.dumps(recipe),
                {k: round(v, 3) for k, v in scores.items()},
                file=sys.stderr,
            )
        loaded: Scores = json.loads(record.read_text())
        return loaded

    def _extension(self, recipe: Recipe) -> Recipe:
        """Every method gets the same tokens in a step, and the same number of steps."""
        full = recipe["context.method"] == "full"
        return {
            "model": str(self.folder / "base"),
            "data.files": str(self.material / "text.jsonl"),
            "context.target_length": self.size.target,
            "train.steps": self.size.extension_steps,
            "train.batch_size": self.size.batch // (STRETCH if full else 1),
            "train.learning_rate": self.size.extension_rate,
        } | recipe

    def measure_base(self, split: str) -> Scores:
        return self._measure(None, split)

    def measure(self, recipes: list[Recipe], split: str) -> list[Scores]:
        """Extends the base by each recipe, unless that was done before."""
        distinct = {json.dumps(recipe, sort_keys=True): recipe for recipe in recipes}
        with ThreadPoolExecutor(self.jobs) as pool:
            list(pool.map(lambda recipe: self._measure(recipe, split), distinct.values()))
        return [self._measure(recipe, split) for recipe in recipes]
