import json
import re
import shlex

import pytest
import torch
from transformers import AutoTokenizer

from endprompt_tools.random_models import save_random_model
from support import oracle
from support.runs import ON_DEVICE, PROSE, assert_close, assert_refused, run_endprompt, write_lines

WINDOW = 512


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("to_extend")
    save_random_model(folder, PROSE, "tiny", initializer_range=0.1, max_position_embeddings=WINDOW)
    return folder


def extend(model, out, *flags, **options):
    return run_endprompt("extend", model, "--out", out, *ON_DEVICE, *flags, **options)


def config_of(folder):
    return json.loads((folder / "config.json").read_text())


@pytest.mark.any_device
def test_it_needs_no_data_and_is_seeded(base, tmp_path):
    first, second = (extend(base, tmp_path / name, "--target", "2x", "--json") for name in "ab")
    report = json.loads(first.stdout)
    assert report["retrieval"] == json.loads(second.stdout)["retrieval"]
    assert config_of(tmp_path / "a") == config_of(tmp_path / "b")
    assert config_of(tmp_path / "a")["max_position_embeddings"] == 2 * WINDOW
    own, beyond = report["baseline"]["retrieval"]
    assert [own["length"], beyond["length"]] == [WINDOW, 2 * WINDOW]
    assert beyond["questions"] <= 16 < report["retrieval"][0]["questions"]  # One prompt, and four.
    assert report["drift"]["kl"] > 0
    assert report["share"] is None  # A random model finds nothing.
    assert "calibration: chose" in first.stderr


def test_banded_skips_the_search(base, corpus, tmp_path):
    result = extend(base, tmp_path / "out", "--target", "2k", "--rope", "banded", "--data", corpus)
    assert "calibration" not in result.stderr
    samples = oracle.far_samples(512, window=2048)
    actual, expected = (
        oracle.logits_and_loss(model, samples)[1].detach()
        for model in (oracle.load(tmp_path / "out"), oracle.load_banded(base, 4, WINDOW))
    )
    assert_close(actual, expected, 2**-8)  # The export is bf16.
    assert str(tmp_path) not in (tmp_path / "out/README.md").read_text()


def test_bad_requests_are_refused_before_any_work(base, tmp_path):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken/mine.txt").write_text("mine")
    for out, flags, phrase in (
        ("taken", ["--target", "2x"], "taken"),
        ("new", ["--target", "1x"], "within the model's window"),
        ("new", ["--target", "fourx"], "as 4x"),
        ("new", ["--target", "2x", "--data", tmp_path / "absent"], "absent"),
    ):
        result = extend(base, tmp_path / out, *flags, status=2)
        assert_refused(result, phrase)
        assert "calibration" not in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["taken"]


@pytest.fixture
def short(smollm2, tmp_path):
    """A real model, said to have a window that is quick to measure."""
    folder = tmp_path / "short"
    folder.mkdir()
    for file in smollm2.iterdir():
        if file.name != "config.json":
            (folder / file.name).symlink_to(file)
    config = config_of(smollm2) | {"max_position_embeddings": 192}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def test_a_share_within_the_window_of_the_base_says_so(smollm2, short, corpus):
    flags = ["--baseline", short, "--lengths", 192, "--samples", 1, "--data", corpus]
    report = run_endprompt("eval", smollm2, *flags).stdout
    assert "Share: 100%" in report
    assert "does not test a longer one" in report


def test_a_poor_share_comes_with_a_command_that_trains(short, corpus, tmp_path):
    flags = ["--target", "4x", "--rope", "linear", "--data", corpus, "--samples", 1]
    *report, command = extend(short, tmp_path / "out", *flags).stdout.splitlines()
    assert "poor" in report[-1]
    assert "does not test a longer one" not in "".join(report)
    assert int(re.search(r"Share: (\d+)%", "".join(report))[1]) < 50
    plan = run_endprompt(*shlex.split(command)[1:], "--dry-run", cwd=tmp_path).stdout
    assert "192 -> 768" in plan


def test_a_run_stores_what_calibration_found_and_does_not_search_again(run, base):
    run.settings |= {"model": base, "context__target_length": 1024, "context__rope": "calibrated"}
    run.settings["context__banded__low"] = 3
    log = run.train("--nproc", 2, train__steps=1).stderr
    bands = config_of(run.folder)["context"]["banded"]
    assert bands["low"] == 3
    assert (
        "chose headroom {headroom:.3g}, bands 3 to {high:.3g}, gain {gain:.3g}".format(**bands)
        in log
    )
    held_out = re.search(r"answers (\d+) at a cost of (\S+), .* answers (\d+) at (\S+)", log)
    assert float(held_out[4]) <= float(held_out[2]) or bands["high"] == 24
    assert "calibration" not in run.train(train__steps=2).stderr
    rope = config_of(run.export())["rope_scaling"]
    assert (rope["factor"], rope["high_freq_factor"]) == (2 * bands["headroom"], bands["high"])


@pytest.mark.any_device
def test_the_drift_from_a_baseline_equals_transformers(run, base, tmp_path):
    run.train(model=base, context__target_length=1024, context__rope="auto")
    (tmp_path / "text.txt").write_text(PROSE[:9000])
    flags = [
        "--data",
        tmp_path / "text.txt",
        "--lengths",
        300,
        "--samples",
        1,
        "--json",
        *ON_DEVICE,
    ]
    report = json.loads(run_endprompt("eval", run.folder, "--baseline", base, *flags).stdout)

    ids = torch.tensor(AutoTokenizer.from_pretrained(base).encode(PROSE[:9000])[:300])
    p, q = (
        oracle.load(folder)(ids[None]).logits[0, :-1].log_softmax(-1).detach()
        for folder in (base, run.export("--dtype", "fp32"))
    )
    assert report["drift"]["kl"] == pytest.approx(
        (p.exp() * (p - q)).sum(-1).mean().item(), rel=1e-4
    )
    assert report["drift"]["loss"] == pytest.approx(
        (p - q).gather(1, ids[1:, None]).mean().item(), abs=1e-5
    )
    assert (
        report["baseline"]["retrieval"][0]
        == json.loads(run_endprompt("eval", base, *flags).stdout)["retrieval"][0]
    )


def test_a_model_with_a_sliding_window_is_its_own_baseline_within_it(tmp_path):
    save_random_model(tmp_path, PROSE, "tiny", "mistral", initializer_range=0.1, sliding_window=200)
    flags = ["--baseline", tmp_path, "--lengths", 400, "--samples", 1, "--json"]
    report = json.loads(run_endprompt("eval", tmp_path, *flags).stdout)
    assert report["drift"] == pytest.approx({"kl": 0, "loss": 0}, abs=1e-6)
    assert report["baseline"]["window"] == 200


def test_calibration_reads_rows_of_token_ids(run, base, tmp_path):
    rows = write_lines(
        tmp_path / "ids.jsonl", [{"input_ids": [*range(9, 9 + n)]} for n in range(30, 60)]
    )
    run.settings |= {"model": base, "context__target_length": 600, "context__rope": "calibrated"}
    assert "calibration: chose" in run.train(data__files=rows, context__method="tail").stderr


def test_a_baseline_with_another_vocabulary_is_refused(base, tmp_path):
    save_random_model(tmp_path, PROSE[::-1], "tiny")
    assert_refused(run_endprompt("eval", base, "--baseline", tmp_path, status=2), "vocabulary")
