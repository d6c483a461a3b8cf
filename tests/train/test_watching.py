import os
import pty
import shutil
import subprocess

import pytest
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from support.runs import BINARY


def test_tensorboard_reads_each_step_once_after_steps_are_repeated(run):
    run.settings |= {"train__steps": 140, "checkpoint__every_steps": 130, "data__held_out": 0.1}
    run.train()
    shutil.rmtree(run.folder / "checkpoints" / run.checkpoints()[-1])
    assert "resuming after step 130" in run.train().stderr

    events = EventAccumulator(str(run.folder / "tensorboard")).Reload()
    for tag in ("loss", "grad_norm", "learning_rate", "tokens_per_second"):
        assert [event.step for event in events.Scalars(tag)] == list(range(1, 141))
        assert [event.value for event in events.Scalars(tag)] == pytest.approx(run.metrics(tag))
    assert [event.step for event in events.Scalars("held_out_loss")] == [50, 100, 140]


def test_model_flops_count_six_for_each_multiplied_weight_and_causal_attention(run):
    run.train()
    weights = load_file(run.settings["model"] / "model.safetensors")
    multiplied = sum(
        w.numel() for name, w in weights.items() if w.dim() == 2 and "embed" not in name
    )
    attention = 6 * 2 * 64 * 61  # Blocks, the queries' width, and the length.
    per_token = run.metrics("model_flops_per_second")[0] / run.metrics("tokens_per_second")[0]
    assert per_token == pytest.approx(6 * multiplied + attention, rel=0.01)


def test_a_terminal_gets_a_bar_and_a_log_gets_lines(run):
    log = run.beside("batch").train().stderr
    assert "step 4/4" in log
    assert not {"\r", "\x1b"} & set(log)

    reader, terminal = pty.openpty()
    command = [BINARY, "train", *map(str, run.arguments())]
    subprocess.run(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True)
    shown = os.read(reader, 1 << 16).decode()
    assert "[####------------] step 1/4" in shown
    assert "\x1b[Kstep 4/4" in shown
