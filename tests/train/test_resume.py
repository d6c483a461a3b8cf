import json
import os
import random
import shutil
import signal
import time

import pytest

from endprompt_tools.random_models import save_random_model
from support.runs import (
    PROSE,
    assert_identical,
    assert_refused,
    run_endprompt,
    wait_until,
    write_lines,
)

KILLS = int(os.environ.get("ENDPROMPT_TEST_KILLS", "2"))


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("ranks", "settings"),
    [
        (1, {}),
        (1, {"train__precision": "bf16", "train__state": "bf16", "train__micro_batch_size": 2}),
        (1, {"train__precision": "fp8", "data__sequence_length": 64}),
        (2, {"train__sharding": "parameters"}),
        (2, {"checkpoint__background": True}),
    ],
)
def test_kill_9_at_random_moments_changes_nothing(ranks, settings, run):
    # With a save after every step, most moments fall inside one. The epoch ends on the way.
    run = run.beside("calm", train__steps=40, train__batch_size=13, checkpoint__every_steps=1)
    run.settings |= settings
    run.train("--nproc", ranks)
    moments = random.Random(ranks + len(settings))
    for trial in range(KILLS):
        killed = run.beside(f"killed-{trial}")
        process = killed.start("--nproc", ranks)
        step = moments.randrange(30)
        wait_until(lambda: killed.folder.exists() and killed.steps_logged() >= step)  # noqa: B023
        time.sleep(moments.uniform(0, 0.02))
        process.kill()
        process.communicate()  # The pipe closes when the last rank is gone.
        assert process.returncode == -signal.SIGKILL
        killed.train("--nproc", ranks)
        assert_identical(killed, run)
        assert killed.checkpoints() == ["step-00000039", "step-00000040"]


@pytest.mark.parametrize(
    ("stop", "ranks"), [(signal.SIGTERM, 1), (signal.SIGINT, 1), (signal.SIGUSR1, 2)]
)
def test_a_signal_saves_and_stops(stop, ranks, run):
    process = run.start("--nproc", ranks, train__steps=1_000_000, checkpoint__every_steps=0)
    wait_until(lambda: run.steps_logged() >= 2)
    process.send_signal(stop)
    process.communicate()
    assert process.returncode == 75
    steps = run.steps_logged()
    assert run.checkpoints() == [f"step-{steps:08}"]

    run.train("--nproc", ranks, train__steps=steps + 2)
    calm = run.beside("calm")
    calm.train("--nproc", ranks, train__steps=steps + 2)
    assert_identical(run, calm)


@pytest.mark.parametrize(("ranks", "settings"), [(1, {}), (3, {"lora__rank": 4})])
def test_a_checkpoint_written_in_the_background_holds_its_own_step(ranks, settings, run):
    run.settings |= settings | {"train__steps": 6, "checkpoint__every_steps": 1}
    run.settings["checkpoint__keep"] = 6
    behind = run.beside("behind", checkpoint__background=True)
    for each in (run, behind):
        each.train("--nproc", ranks)
    ours, theirs = (
        {
            file.relative_to(each.folder): file.read_bytes()
            for file in each.folder.rglob("*.safetensors")
        }
        for each in (behind, run)
    )
    assert len(behind.checkpoints()) == 6
    assert ours == theirs


def test_a_write_that_fails_in_the_background_ends_the_run(run):
    run.train(train__steps=1)
    largest = max(file.stat().st_size for file in run.folder.rglob("weights-*"))
    settings = {"checkpoint__background": True, "checkpoint__every_steps": 2, "train__steps": 50}
    log = run.train(**settings, prefix=["prlimit", f"--fsize={largest - 1}"], status=1).stderr
    assert "File too large" in log and "with the first 1 saved" in log
    assert [path.name for path in (run.folder / "checkpoints").iterdir()] == ["step-00000001"]


def test_a_finished_run_is_left_alone_or_given_more_steps(run):
    run.train()
    before = snapshot(run.folder)
    assert b'"auto"' not in before[run.folder / "config.json"]
    assert "has finished" in run.train().stderr
    assert "has finished" in run.train(train__steps=2).stderr
    assert snapshot(run.folder) == before

    run_endprompt("train", "--config", run.folder / "config.json", "--set", "train.steps=7")
    calm = run.beside("calm")
    calm.train(train__steps=7)
    assert_identical(run, calm)


def test_an_epoch_is_each_sample_once_and_more_epochs_go_on_from_there(run):
    del run.settings["train__steps"]
    run.settings |= {"train__epochs": 1, "train__batch_size": 64}
    count = len(run.samples())
    assert count % 64 != 0
    run.train()
    assert run.metrics("total_tokens")[-1] == count * 61
    run.train(train__epochs=2)
    assert run.metrics("total_tokens")[-1] == 2 * count * 61


def test_another_run_is_refused_by_name_and_nothing_changes(run, tmp_path):
    run.settings["train__precision"] = "auto"
    run.train(train__precision="bf16", train__state="bf16")
    before = snapshot(run.folder)
    save_random_model(tmp_path / "other", PROSE, "tiny", initializer_range=0.11)
    corpus = write_lines(tmp_path / "other.jsonl", [{"text": PROSE[:9000]}])
    for key, value in {
        "model": tmp_path / "other",
        "data__files": corpus,
        "context__target_length": "32k",
        "context__end_prompts": "End.",
        "train__learning_rate": 0.5,
        "train__state": "fp32",
        "seed": 1,
    }.items():
        result = run.train(**{key: value}, train__steps=9, status=2)
        assert_refused(result, "another run", key.replace("__", "."))
    assert snapshot(run.folder) == before


def test_the_plan_is_kept_and_the_inputs_may_move(run, tmp_path):
    run.settings["train__precision"] = "auto"
    run.train(train__precision="bf16", train__state="bf16", train__micro_batch_size=2)
    model = shutil.copytree(run.settings["model"], tmp_path / "moved")
    corpus = shutil.copy(run.settings["data__files"], tmp_path / "moved.jsonl")
    log = run.train(train__steps=5, model=model, data__files=corpus).stderr
    assert "bf16 with bf16 state, micro-batch 2" in log
    assert "resuming after step 4" in log


def test_what_the_config_leaves_open_is_the_stored_runs_in_every_command(run):
    run.train(train__steps=2, context__rope="yarn", seed=7, train__max_grad_norm=0.5)
    calm = run.beside("calm", context__rope="yarn", seed=7, train__max_grad_norm=0.5)
    run.settings["context__rope"] = "auto"
    assert "yarn x8" in run.train("--dry-run").stdout
    assert run.samples() == calm.samples()
    other = run.train("--dry-run", seed=8)
    assert "llama3 x11.2" in other.stdout
    assert "a new run" in other.stderr
    assert "keeps seed: 7, train.max_grad_norm: 0.5" in run.train().stderr
    calm.train()
    assert_identical(run, calm)


def test_a_folder_that_holds_something_else_is_refused(run):
    before = snapshot(run.settings["model"])
    assert_refused(run.train(output=run.settings["model"], status=2), "not part of a run")
    assert snapshot(run.settings["model"]) == before


def test_two_jobs_cannot_share_a_folder(run):
    first = run.start(train__steps=1_000_000)
    try:
        wait_until(run.steps_logged)
        assert_refused(run.train(train__steps=1_000_000, status=2), "another job")
        assert first.poll() is None
    finally:
        first.kill()
        first.communicate()


def flip_a_bit(path):
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 2] ^= 1
    path.write_bytes(contents)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("weights-00000.safetensors", flip_a_bit),
        ("second_moment-00000.safetensors", lambda path: os.truncate(path, 999)),
        ("model/tokenizer.json", os.unlink),
        ("manifest.json", flip_a_bit),
    ],
)
def test_a_damaged_checkpoint_costs_only_its_own_steps(name, damage, run, tmp_path):
    run.settings["checkpoint__every_steps"] = 2
    run.train()
    damage(run.folder / "checkpoints/step-00000004" / name)
    if "moment" not in name:
        result = run_endprompt("export", run.folder, "--out", tmp_path / "out", status=2)
        assert_refused(result, name)

    log = run.train(train__steps=6).stderr
    assert name in log
    assert "resuming after step 2" in log
    assert "step-00000004.damaged" in run.checkpoints()
    calm = run.beside("calm")
    calm.train(train__steps=6)
    assert_identical(run, calm)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_failed_save_keeps_the_last_checkpoint(ranks, run):
    run.train(checkpoint__keep=1)
    full_disk = ["prlimit", "--fsize=100000"]
    log = run.train("--nproc", ranks, prefix=full_disk, status=1, train__steps=6).stderr
    assert "cannot write" in log
    assert "with the first 4 saved" in log
    assert run.checkpoints() == ["step-00000004"]
    run.train(train__steps=6)
    assert run.metrics("step") == [1, 2, 3, 4, 5, 6]


def test_free_disk_is_checked_before_step_one(run):
    endless = {"train__steps": 1e9, "checkpoint__every_steps": 1, "checkpoint__keep": 1e9}
    assert_refused(run.train(**endless, status=2), "free disk")
    assert not run.folder.exists()


def test_a_later_format_is_refused(run):
    run.train()
    record = json.loads((run.folder / "run.json").read_text())
    (run.folder / "run.json").write_text(json.dumps(record | {"format_version": 3}))
    assert_refused(run.train(status=2), "format version 3")
