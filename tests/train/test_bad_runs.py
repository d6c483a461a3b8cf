"""Runs that go bad, and commands that are repeated without their overrides."""

import json
import os
import pty
import signal
import subprocess

import pytest

from support.runs import assert_identical, assert_refused, run_endprompt, wait_until

# With it, one update leaves weights that give no finite loss.
RUINOUS = {"train__learning_rate": 1e38, "train__warmup_steps": 0}


@pytest.fixture
def ruined_after_two(run):
    """The stored rate is edited, since a run refuses another."""
    run.settings["checkpoint__keep"] = 1
    run.train(train__steps=2)
    record = json.loads((run.folder / "run.json").read_text())
    record["config"]["train"] |= {"learning_rate": 1e38, "warmup_steps": 0}
    (run.folder / "run.json").write_text(json.dumps(record))
    run.settings |= RUINOUS
    return run


@pytest.mark.parametrize(
    "settings", [{"train__steps": 3}, {"train__steps": 5}, {"checkpoint__every_steps": 1}]
)
def test_broken_weights_are_a_failure_and_are_never_saved(settings, ruined_after_two):
    log = ruined_after_two.train(status=1, **settings).stderr
    assert "the last good step is 2" in log and "the first 2 saved" in log
    assert ruined_after_two.checkpoints() == ["step-00000002"]


@pytest.mark.parametrize("after", [2, 3])
def test_a_signal_does_not_save_broken_weights(after, ruined_after_two):
    run = ruined_after_two
    record = json.loads((run.folder / "run.json").read_text())
    record["config"]["train"]["batch_size"] = 200  # Slow enough to be caught.
    (run.folder / "run.json").write_text(json.dumps(record))
    job = run.start(train__steps=99, train__batch_size=200)
    wait_until(
        lambda: len([*(run.folder / "tensorboard").iterdir()]) == 2 and run.steps_logged() >= after
    )
    job.terminate()
    assert "the first 2" in job.communicate()[1]
    assert job.returncode in (1, 75)
    assert run.checkpoints() == ["step-00000002"]


@pytest.fixture
def from_a_file(run, tmp_path):
    settings = {key.replace("__", "."): str(value) for key, value in run.settings.items()}
    settings |= {"output": str(run.folder), "train.steps": 2, "checkpoint.every_steps": 1}

    def arguments(*overrides, **more):
        more = {key.replace("__", "."): value for key, value in more.items()}
        stated = {key: value for key, value in (settings | more).items() if value is not ...}
        (tmp_path / "run.json").write_text(json.dumps(stated))
        return ["train", "--config", tmp_path / "run.json", *(f"--set={x}" for x in overrides)]

    return arguments


@pytest.mark.parametrize("in_the_file", [{}, {"checkpoint__keep": 2}])
def test_only_an_override_keeps_fewer_checkpoints(in_the_file, from_a_file, run):
    run_endprompt(*from_a_file("checkpoint.keep=10", "train.steps=6", **in_the_file))
    run_endprompt(*from_a_file(**in_the_file))
    assert len(run.checkpoints()) == 6
    assert (
        "checkpoint.keep: 10" in run_endprompt(*from_a_file("train.steps=7", **in_the_file)).stderr
    )
    assert len(run.checkpoints()) == 7
    run_endprompt(*from_a_file("checkpoint.keep=1", "train.steps=7"))
    assert len(run.checkpoints()) == 1


def test_an_unfinished_run_is_never_called_finished(from_a_file, run, tmp_path):
    job = subprocess.Popen([run.program, *from_a_file("train.steps=100000")])
    wait_until(lambda: run.steps_logged() >= 7)
    job.terminate()
    assert job.wait() == 75
    for overrides, stated in (((), 2), ((), 5000), (["train.steps=2"], 2)):
        result = run_endprompt(*from_a_file(*overrides, train__steps=stated), status=2)
        assert_refused(result, f"{run.steps_logged()} of its 100000 steps")
    assert "100000" in run_endprompt(*from_a_file(train__steps=...), "--dry-run").stdout
    assert "of 100000" in run_endprompt("export", run.folder, "--out", tmp_path / "out").stderr
    assert "unfinished" in (tmp_path / "out/README.md").read_text()
    run_endprompt(*from_a_file(f"train.steps={run.steps_logged() + 1}"))
    assert "unfinished" not in (run.export() / "README.md").read_text()


@pytest.mark.parametrize(("ranks", "log"), [(1, pty.openpty), (2, os.pipe)])
def test_a_hang_up_saves_even_though_the_log_is_gone(ranks, log, run):
    ours, theirs = log()
    command = [run.program, "train", *run.arguments(train__steps=1e6), "--nproc", str(ranks)]
    job = subprocess.Popen(command, stderr=theirs)
    wait_until(run.steps_logged)
    os.close(ours)
    os.close(theirs)
    job.send_signal(signal.SIGHUP)
    assert job.wait() == 75
    assert run.checkpoints()[-1] == f"step-{run.steps_logged():08}"


@pytest.mark.parametrize("ranks", [1, 2])
def test_under_nohup_it_goes_on(ranks, run):
    job = run.start("--nproc", ranks, prefix=["nohup"], train__steps=60)
    wait_until(run.steps_logged)
    job.send_signal(signal.SIGHUP)
    job.communicate()
    assert (job.returncode, run.steps_logged()) == (0, 60)


@pytest.mark.parametrize("settings", [{}, {"train__objective": "distill"}, {"lora__rank": 2}])
def test_a_run_resumes_after_its_base_has_trained_on(settings, run):
    run.train(checkpoint__keep=1)
    child = run.beside("child", model=run.folder, context__target_length="128k", **settings)
    calm = child.beside("calm")
    calm.train()
    child.train(train__steps=2)
    run.train(train__steps=6)
    child.train(train__steps=3)
    child.train()
    assert_identical(child, calm)
    assert_refused(
        child.train(status=2, model=run.folder / "checkpoints/step-00000006"), "another run"
    )
