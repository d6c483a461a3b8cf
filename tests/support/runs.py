"""Drives the command line as a user would."""

import copy
import json
import os
import re
import socket
import subprocess
import time
from pathlib import Path
from pydoc_data.topics import topics

import torch
from safetensors.torch import load_file

ROOT = Path(__file__).parents[2]
BINARY = ROOT / "build/bin/endprompt"
DEVICE = os.environ.get("ENDPROMPT_TEST_DEVICE", "cpu")  # For the tests marked any_device.
PROSE = "\n".join(text for _, text in sorted(topics.items()))[:200_000]
# A prefix that limits memory. Each thread counts toward that, so there are few.
CAPPED = ["env", "OMP_NUM_THREADS=2", "prlimit", f"--data={2**31}"]
ON_DEVICE = ["--device", DEVICE, "--precision", "fp32"]

_exports = {}


def run_endprompt(*arguments, status=0, prefix=(), program=BINARY, **options):
    command = [*map(str, [*prefix, program, *arguments])]
    result = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert result.returncode == status, result.stderr
    return result


def assert_refused(result, *phrases):
    """The last line of stderr, and no other, is an error, and it holds every phrase."""
    assert result.returncode == 2
    lines = result.stderr.splitlines()
    assert [line for line in lines if line.startswith("error: ")] == lines[-1:] != []
    for phrase in phrases:
        assert str(phrase) in lines[-1]


def planned_bytes(dry_run_output):
    return int(re.search(r"estimated \((\d+) bytes\)", dry_run_output)[1])


def read_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)


def assert_close(actual, expected, tolerance):
    """Relative to the largest expected magnitude. A NaN on either side fails."""
    actual, expected = torch.as_tensor(actual).double(), torch.as_tensor(expected).double()
    assert actual.shape == expected.shape
    assert (actual - expected).abs().max() <= tolerance * expected.abs().max()


class Run:
    """A small run. Settings are keywords, with `__` for the dot: `train__steps=3`."""

    program = BINARY

    def __init__(self, folder, model, corpus, **settings):
        self.folder = folder
        self.settings = {
            "model": model,
            "device": DEVICE,
            "train__precision": "fp32",
            "eval__enabled": False,
            "data__files": corpus,
            "data__sequence_length": 61,
            "context__target_length": "64k",
            "train__steps": 4,
            "train__batch_size": 5,
            "train__learning_rate": 1e-3,
            "train__warmup_steps": 2,
        } | settings

    def beside(self, name, **settings):
        other = copy.copy(self)
        other.folder = self.folder.with_name(name)
        other.settings = self.settings | settings
        return other

    def arguments(self, **settings):
        merged = self.settings | {"output": self.folder} | settings
        if merged.get("context__method") == "sft":  # The rest have the paper's RoPE.
            merged = {"context__rope": "auto"} | merged
        pairs = [f"{key.replace('__', '.')}={value}" for key, value in merged.items()]
        overrides = [word for pair in pairs for word in ("--set", pair)]
        return ["--config", ROOT / "configs/llama3_64k.json", *overrides]

    def train(self, *flags, status=0, prefix=(), **settings):
        arguments = self.arguments(**settings)
        if DEVICE == "cuda" and "--nproc" not in flags:
            flags += ("--nproc", 1)
        options = {"status": status, "prefix": prefix, "program": self.program}
        return run_endprompt("train", *arguments, *flags, **options)

    def start(self, *flags, prefix=(), env=None, **settings):
        command = [*prefix, self.program, "train", *self.arguments(**settings), *flags]
        return subprocess.Popen([*map(str, command)], stderr=subprocess.PIPE, text=True, env=env)

    def peek(self, steps, *flags, **options):
        """Kills the run after so many steps, before it writes a checkpoint. Returns its log."""
        process = self.start(*flags, train__steps=1_000_000, checkpoint__every_steps=0, **options)
        try:
            wait_until(lambda: self.steps_logged() >= steps or process.poll() is not None, 400)
        finally:
            process.kill()
            log = process.communicate()[1]
        assert self.steps_logged() >= steps, log
        return log

    def samples(self, **settings):
        return read_lines(run_endprompt("inspect", *self.arguments(**settings), "--json").stdout)

    def metrics(self, field):
        return [line[field] for line in read_lines((self.folder / "metrics.jsonl").read_text())]

    def steps_logged(self):
        path = self.folder / "metrics.jsonl"
        return path.read_text().count("\n") if path.exists() else 0

    def checkpoints(self):
        return sorted(path.name for path in (self.folder / "checkpoints").iterdir())

    def export(self, *flags):
        destination = self.folder.with_name(f"{self.folder.name}-export-{time.monotonic_ns()}")
        run_endprompt("export", self.folder, "--out", destination, *flags)
        return destination

    def weights(self):
        """As exported in fp32, which is done once for each checkpoint."""
        newest = max(self.folder.glob("checkpoints/step-*[0-9]/manifest.xxh3")).read_text()
        if newest not in _exports:
            _exports[newest] = self.export("--dtype", "fp32")
        shards = _exports[newest].glob("*.safetensors")
        return {name: value for shard in shards for name, value in load_file(shard).items()}


def edit_json(path, **changes):
    """A value of `...` removes the key."""
    document = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: value for key, value in document.items() if value is not ...}))


def assert_same_updates(actual, expected, start, tolerance):
    """Compares what training changed, which is far smaller than the weights themselves.

    It goes by each tensor's norm: Adam makes a full step of any gradient, even of rounding noise
    around zero, so single elements can differ between two correct runs.
    """
    assert actual.keys() == expected.keys()
    for name, wanted in expected.items():
        moved = (wanted - start[name]).norm()
        assert moved > 0, name
        assert (actual[name] - wanted).norm() <= tolerance * moved, name


def assert_identical(actual, expected):
    assert actual.metrics("step") == list(range(1, expected.steps_logged() + 1))
    assert actual.metrics("loss") == expected.metrics("loss")
    weights = actual.weights()
    assert all(torch.equal(weights[name], value) for name, value in expected.weights().items())
