import json
from xml.etree import ElementTree

import pytest
import torch
from transformers import AutoTokenizer

from support import oracle
from support.runs import ON_DEVICE, PROSE, assert_identical, assert_refused, run_endprompt


def evaluate(model, *flags):
    return json.loads(run_endprompt("eval", model, *ON_DEVICE, "--json", *flags).stdout)


@pytest.mark.any_device
def test_losses_equal_transformers_even_past_the_window(tiny_model, tmp_path):
    (tmp_path / "long.txt").write_text(PROSE[:40_000])
    flags = ["--data", tmp_path / "long.txt", "--lengths", "300,9k", "--depths", 1, "--samples", 1]
    report = evaluate(tiny_model, *flags)

    ids = torch.tensor(AutoTokenizer.from_pretrained(tiny_model).encode(PROSE[:40_000])[:9216])
    with torch.no_grad():
        logits = oracle.load(tiny_model)(ids[None]).logits[0]
    losses = torch.nn.functional.cross_entropy(logits[:-1], ids[1:], reduction="none")
    assert report["short_loss"] == pytest.approx(losses[:299].mean().item(), rel=1e-5)
    spans = report["loss_by_position"]
    assert [span["end"] for span in spans] == [512, 1024, 2048, 4096, 8192, 9216]
    for span in spans:
        expected = losses[span["begin"] - 1 : span["end"] - 1].mean().item()
        assert span["loss"] == pytest.approx(expected, rel=1e-5)


def test_a_real_model_finds_the_facts_and_a_random_one_does_not(smollm2, tiny_model):
    flags = ["--lengths", "700", "--depths", 3, "--samples", 1]
    (real,), (guessing,) = (evaluate(model, *flags)["retrieval"] for model in (smollm2, tiny_model))
    assert real["questions"] == 16
    assert real["accuracy"] >= 0.75
    assert 0 < real["standard_error"] < 0.125
    assert guessing["by_depth"] == [0, 0, 0]


def test_table_json_and_heat_map(tiny_model, tmp_path):
    flags = ["--lengths", "1k,200", "--depths", 3, "--samples", 1, "--out", tmp_path]
    table = run_endprompt("eval", tiny_model, *flags).stdout
    assert [line.split()[0] for line in table.splitlines()[2:]] == ["200", "1k"]
    report = json.loads((tmp_path / "eval.json").read_text())
    assert report["depths"] == [0, 0.5, 1]
    assert report["short_loss"] is None
    cells = ElementTree.parse(tmp_path / "eval.svg").findall("{*}rect")
    assert len([cell for cell in cells if cell.get("fill") != "white"]) == 6
    assert_refused(run_endprompt("eval", tiny_model, "--lengths", "8", status=2), "too short")
    assert_refused(run_endprompt("eval", tiny_model, "--lengths", "4q", status=2), "--lengths")


@pytest.fixture
def checked(run):
    small = {
        "data__sequence_length": 128,
        "eval__depths": 2,
        "eval__samples": 2,
        "context__target_length": 1100,
    }
    return run.beside("checked", eval__enabled=True, context__factor=4, **small)


def report_of(run, step):
    return json.loads((run.folder / f"eval/step-{step:08}.json").read_text())


def test_training_measures_the_base_with_its_own_rope_and_is_not_disturbed(checked, corpus):
    checked.settings |= {"eval__files": corpus, "eval__every_steps": 2}
    assert "before -> after" in checked.train().stderr
    flags = ["--data", corpus, "--lengths", "128,1100", "--depths", 2, "--samples", 2]
    for step, model in ((0, checked.settings["model"]), (4, checked.folder)):
        assert report_of(checked, step) == evaluate(model, *flags)
    assert report_of(checked, 2) != report_of(checked, 4)

    plain = checked.beside("plain", eval__enabled=False)
    plain.train()
    assert_identical(checked, plain)


def test_a_checkpoint_in_the_background_appears_before_the_evaluation(checked, corpus):
    checked.settings |= {"eval__files": corpus, "eval__every_steps": 2}
    log = checked.train(checkpoint__background=True, checkpoint__every_steps=2).stderr
    assert log.index("step-00000002 in") < log.index("eval at step 2")


def test_the_base_is_measured_without_the_gain_that_its_weights_were_given(checked, corpus):
    checked.train(context__rope="banded", eval__files=corpus, train__steps=1)
    flags = ["--data", corpus, "--lengths", "128,1100", "--depths", 2, "--samples", 2]
    expected = evaluate(checked.settings["model"], *flags)["short_loss"]
    assert report_of(checked, 0)["short_loss"] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("change", ["eval__files", "eval__samples", "eval__enabled"])
def test_before_and_after_are_on_the_same_text(change, checked, corpus):
    later = {change: {"eval__files": corpus, "eval__samples": 3, "eval__enabled": True}[change]}
    calm = checked.beside("calm", **later)
    checked.train(train__steps=2, eval__enabled=change != "eval__enabled")
    assert "before -> after" in checked.train(**later).stderr
    calm.train()
    assert [report_of(checked, step) for step in (0, 4)] == [
        report_of(calm, step) for step in (0, 4)
    ]
    assert_identical(checked, calm)
    assert (checked.folder / "eval/earlier-1/step-00000002.json").exists() == (
        change != "eval__enabled"
    )
    assert (
        f"| {report_of(calm, 4)['short_loss']:.3f} |" in (calm.export() / "README.md").read_text()
    )


def test_by_default_the_text_is_none_that_is_trained_on(checked, tmp_path):
    (tmp_path / "other.txt").write_text(PROSE[90_000:99_000])
    other = checked.beside("other", data__files=tmp_path / "other.txt")
    held = checked.beside("held", data__held_out=0.1)
    for each in (checked, other, held):
        each.train(train__steps=1)
    assert report_of(checked, 0) == report_of(other, 0) != report_of(held, 0)


@pytest.mark.parametrize("sizes", [(9000, 9000), (40_000, 2000), (2000, 40_000)])
def test_the_loss_is_from_every_source(sizes, tiny_model, tmp_path):
    texts = (PROSE[: sizes[0]], "0123 4567 " * (sizes[1] // 10))
    flags = [[f"--data={tmp_path}/{i}.txt"] for i in range(2)]
    for i, text in enumerate(texts):
        (tmp_path / f"{i}.txt").write_text(text)

    def loss(*data, samples=1):
        return evaluate(tiny_model, *data, "--lengths=300", f"--samples={samples}")["short_loss"]

    assert loss(*flags[0], *flags[1]) == pytest.approx((loss(*flags[0]) + loss(*flags[1])) / 2)
    if sizes[0] == sizes[1]:
        assert loss(f"--data={tmp_path}", samples=2) != loss(*flags[0], samples=2)


def test_sharded_ranks_measure_what_one_does(checked):
    checked.train()
    sharded = checked.beside("sharded", train__sharding="parameters")
    sharded.train("--nproc", 3)
    for step in (0, 4):
        one, three = report_of(checked, step), report_of(sharded, step)
        assert three["short_loss"] == pytest.approx(one["short_loss"], rel=1e-5)
        for ours, theirs in zip(three["retrieval"], one["retrieval"], strict=True):
            assert ours["answer_loss"] == pytest.approx(theirs["answer_loss"], rel=1e-5)


@pytest.mark.any_device
def test_damage_is_pointed_out(checked):
    assert "worse on ordinary text" not in checked.train().stderr
    assert "worse on ordinary text" in checked.beside("hot").train(train__learning_rate=3).stderr
