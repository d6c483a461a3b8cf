"""A run can end at any moment, and the same command finishes it."""

import fcntl
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import ruler as ruler_script

PREDICTIONS = "out/1024/niah_single_1.jsonl"


@pytest.fixture
def command(make_model, tmp_path):
    options = ["--tasks", "niah_single_1", "--lengths", "1k", "--samples", "6", "--json"]
    return ["run", make_model(), "--out", tmp_path / "out", *options]


@pytest.fixture
def fail_after(monkeypatch):
    def fail(answers, then):
        monkeypatch.setenv("FAKE_ANSWERS", str(answers))
        monkeypatch.setenv("FAKE_THEN", str(then))

    return fail


@pytest.mark.parametrize(("ending", "status"), [(0, 1), (1, 1), (2, 2), (75, 75)])
def test_a_generator_that_ends_early_leaves_a_gap_that_is_reported(
    ending, status, ruler, command, fail_after, tmp_path
):
    fail_after(3, ending)
    assert ruler(*command).status == status
    scored = ruler("score", tmp_path / "out", "--json")
    assert scored.status == 2
    assert scored.json["missing"] == {"niah_single_1": 3}
    assert scored.json["tasks"] == {"niah_single_1": None}


def test_sigterm_then_a_torn_line_lose_and_repeat_nothing(
    ruler, command, fail_after, monkeypatch, requests_seen, read_rows, tmp_path
):
    fail_after(3, "hang")
    script = [sys.executable, ruler_script.__file__, *command]
    with subprocess.Popen(script, stderr=subprocess.PIPE) as driver:
        path = tmp_path / PREDICTIONS
        while not path.exists() or path.read_bytes().count(b"\n") < 3:
            with pytest.raises(subprocess.TimeoutExpired):
                driver.wait(0.05)
        driver.send_signal(signal.SIGTERM)
        driver.communicate()  # The generator shares the pipe, so this waits for it to end too.
    assert driver.returncode == 75
    with path.open("a") as file:
        file.write('{"index": 3, "pred": "cut sh')

    monkeypatch.delenv("FAKE_ANSWERS")
    assert ruler(*command).json["tasks"] == {"niah_single_1": 100.0}
    assert len(requests_seen()) == 6
    assert ruler(*command, "--out", tmp_path / "again/out").status == 0
    assert read_rows(path) == read_rows(tmp_path / "again" / PREDICTIONS)


def test_a_run_grows_without_repeating(ruler, command, requests_seen):
    ruler(*command)
    grown = ruler(*command, "--samples", "7", "--lengths", "1k,2k")
    assert [cell["samples"] for cell in grown.json["cells"]["niah_single_1"].values()] == [7, 7]
    assert len({request["text"] for request in requests_seen()}) == len(requests_seen()) == 14


def test_other_settings_or_weights_do_not_mix_into_a_run(ruler, command, requests_seen):
    weights = Path(command[1]) / "model.safetensors"
    weights.write_bytes(b"before")
    ruler(*command)
    assert "seed was 42, not 1" in ruler(*command, "--seed", "1").err
    weights.write_bytes(b"after!")
    assert "model_revision was" in ruler(*command, "--samples", "7").err
    assert len(requests_seen()) == 6


def test_a_folder_in_use_is_refused(ruler, command, tmp_path):
    os.mkdir(tmp_path / "out")
    with (tmp_path / "out/.lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        assert "in use by another run" in ruler(*command).err


def test_predictions_of_other_origin_are_left_alone(
    ruler, command, write_rows, read_rows, tmp_path
):
    write_rows(tmp_path / PREDICTIONS, [{"pred": "theirs"}])
    assert ruler(*command).status == 2
    assert read_rows(tmp_path / PREDICTIONS) == [{"pred": "theirs"}]
