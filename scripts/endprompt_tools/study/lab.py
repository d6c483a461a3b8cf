"""Makes models through the command line, has them judged, and remembers every score on disk."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from endprompt_tools.evaluation.files import write_json
from endprompt_tools.evaluation.process import Failure
from endprompt_tools.study.judge import Judge, Score

RECIPE = Path(__file__).parents[3] / "configs/distill.yaml"


@dataclass(frozen=True)
class Arm:
    """One way to extend the base. Without `flops`, nothing is trained."""

    stretch: int
    rope: str
    flops: float = 0
    settings: dict[str, Any] = field(default_factory=dict)  # Over configs/distill.yaml.


@dataclass
class Lab:
    folder: Path
    program: str
    model: str
    window: int
    corpus: list[str]
    jobs: int

    def _run(self, *arguments: object) -> str:
        result = subprocess.run(
            [self.program, *map(str, arguments)], capture_output=True, text=True
        )
        if result.returncode != 0:
            raise Failure(f"endprompt {arguments[0]} failed\n{result.stderr}")
        return result.stdout

    def _home(self, arm: Arm | None) -> Path:
        key = json.dumps(
            [self.model, self.corpus, RECIPE.read_text(), arm and asdict(arm)], sort_keys=True
        )
        return self.folder / hashlib.sha256(key.encode()).hexdigest()[:12]

    def _train(self, arm: Arm, run: Path) -> None:
        settings = {
            "model": self.model,
            "output": str(run),
            "data.files": self.corpus,
            "context.target_length": arm.stretch * self.window,
            "context.rope": arm.rope,
            "eval.enabled": False,
            "checkpoint.keep": 1,
        } | arm.settings
        command = ["train", "--config", str(RECIPE), "--nproc", "1"]
        command += [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
        (flops,) = re.findall(r"(\S+) FLOP in a step", self._run(*command, "--dry-run"))
        self._run(*command, f"--set=train.steps={max(1, round(arm.flops / float(flops)))}")

    def _export(self, arm: Arm | None) -> str:
        if arm is None:
            return self.model
        home = self._home(arm)
        if (home / "export").exists():
            return str(home / "export")
        if arm.flops:
            self._train(arm, home / "run")
            self._run("export", home / "run", "--out", home / "export")
            shutil.rmtree(home / "run")
        else:
            options = ["--target", f"{arm.stretch}x", "--rope", arm.rope, "--samples", 1]
            self._run("extend", self.model, *options, "--out", home / "export")
        return str(home / "export")

    def scores(self, arms: list[Arm | None], judge: Judge) -> list[Score]:
        """Of each arm, or for None of the base in its own window."""
        records = [self._home(arm) / f"{judge.name}.json" for arm in arms]
        missing = {
            record: arm for record, arm in zip(records, arms, strict=True) if not record.exists()
        }
        # A few at a time: the judge needs the device to itself, and exports are large.
        pending = list(missing)
        for start in range(0, len(pending), self.jobs):
            group = pending[start : start + self.jobs]
            with ThreadPoolExecutor(self.jobs) as pool:
                exports = list(pool.map(self._export, (missing[record] for record in group)))
            for record, export in zip(group, exports, strict=True):
                score = judge.score(export)
                record.parent.mkdir(parents=True, exist_ok=True)
                write_json(record, asdict(score))
                shutil.rmtree(record.parent / "export", ignore_errors=True)
                print(missing[record] or "the base", score, file=sys.stderr, flush=True)
        return [Score(**json.loads(record.read_text())) for record in records]
