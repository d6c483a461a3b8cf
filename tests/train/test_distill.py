import json

import pytest
import torch
from safetensors.torch import load_file

from endprompt_tools.random_models import save_random_model
from support import oracle
from support.runs import (
    DEVICE,
    PROSE,
    assert_close,
    assert_identical,
    assert_refused,
    assert_same_updates,
    wait_until,
    write_lines,
)

BOS, WINDOW = 0, 128


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("teacher")
    save_random_model(folder, PROSE, "tiny", initializer_range=0.1, max_position_embeddings=WINDOW)
    return folder


@pytest.fixture
def run(run, base):
    run.settings |= {"model": base, "context__rope": "auto", "context__target_length": 8 * WINDOW}
    run.settings |= {"context__method": "interleaved", "data__sequence_length": 101}
    run.settings |= {"train__objective": "distill", "train__parameters": "attention"}
    return run.beside("distilled", train__steps=3)


def sharpened(base):
    """The student as a run starts it: the gain is in the weights, where Adam sees it."""
    model = oracle.load_banded(base, 8, WINDOW)
    for block in model.model.layers:
        attention = block.self_attn
        attention.q_proj.weight.data *= attention.scaling * attention.head_dim**0.5
        attention.scaling = attention.head_dim**-0.5
    return model


@pytest.mark.any_device
@pytest.mark.parametrize(
    ("ranks", "settings"),
    [
        (1, {}),
        (1, {"context__interleaved__amplify": False, "train__parameters": "all"}),
        (1, {"context__interleaved__plain": 0.4, "train__recompute": 1}),
        (3, {"train__sharding": "parameters", "train__micro_batch_size": 1}),
        (3, {"context__interleaved__amplify": False}),
        (3, {"train__parameters": "all", "train__sharding": "parameters"}),
    ],
)
def test_three_steps_follow_pytorch(ranks, settings, run, base):
    if ranks > 1 and DEVICE == "cuda":
        pytest.skip("the ranks share the CPU")
    run.settings |= settings
    run.train("--nproc", ranks)
    student, teacher = sharpened(base), oracle.load(base).double()
    start = {name: value.detach().clone() for name, value in student.named_parameters()}
    student.double()
    for name, value in student.named_parameters():
        value.requires_grad_(run.settings["train__parameters"] == "all" or "self_attn" in name)
    losses, norms = oracle.train(
        student, run.samples(), lambda batch: oracle.distillation_loss(student, teacher, batch, BOS)
    )
    assert_close(run.metrics("loss"), losses, 1e-5)
    assert_close(run.metrics("grad_norm"), norms, 1e-4)

    weights = run.weights()
    trained = {name: x.detach() for name, x in student.named_parameters() if x.requires_grad}
    assert_same_updates({name: weights[name] for name in trained}, trained, start, 1e-3)
    assert all(torch.equal(weights[name], start[name]) for name in start.keys() - trained.keys())
    (moments, *_) = run.folder.glob("checkpoints/*/first_moment-*")
    assert {name.split("@")[0] for name in load_file(moments)} <= trained.keys()


@pytest.mark.parametrize("method", ["endprompt", "full", "tail", "pose", "recall"])
def test_every_position_plan_can_be_distilled(method, run, base):
    run.settings |= {"context__method": method, "train__steps": 1, "train__batch_size": 2}
    run.train()
    loss = oracle.distillation_loss(sharpened(base), oracle.load(base), run.samples(), BOS, WINDOW)
    assert run.metrics("loss") == pytest.approx([loss.item()], rel=1e-5)


def test_packed_examples_start_at_the_teacher(run, tmp_path):
    rows = [{"prompt": PROSE[i : 2 * i], "completion": PROSE[-i:]} for i in range(5, 40)]
    run.settings |= {"context__method": "sft", "context__target_length": WINDOW}
    run.train(data__files=write_lines(tmp_path / "examples.jsonl", rows), train__steps=1)
    assert run.metrics("loss") == pytest.approx([0], abs=1e-6)


def test_the_teacher_stays_the_base_under_lora(run, base):
    run.settings |= {"lora__rank": 4, "train__parameters": "all", "train__learning_rate": 0.02}
    run.train(train__steps=2)
    student = oracle.load(run.export("--dtype", "fp32"))
    run.train()
    loss = oracle.distillation_loss(student, oracle.load(base), run.samples()[10:], BOS)
    assert run.metrics("loss")[2] == pytest.approx(loss.item(), rel=1e-5)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_killed_run_resumes_bit_for_bit(precision, run):
    run.settings |= {
        "train__steps": 40,
        "checkpoint__every_steps": 3,
        "train__precision": precision,
    }
    run.train()
    killed = run.beside("killed")
    process = killed.start()
    wait_until(lambda: killed.steps_logged() >= 5)
    process.kill()
    process.communicate()
    assert "resuming after step" in killed.train().stderr
    assert_identical(killed, run)


def test_interleaved_documents_come_from_different_places_and_none_twice(run, tmp_path):
    rows = [{"input_ids": list(range(10, 10 + 4 * 100))}]
    run.settings |= {"data__files": write_lines(tmp_path / "ids.jsonl", rows), "train__steps": 1}
    run.settings |= {"data__sequence_length": 100, "train__batch_size": 4}
    used = []
    for sample in run.samples(context__interleaved__repeats=0):
        pairs = list(zip(sample["input_ids"], sample["documents"], strict=True))
        texts = [[token for token, own in pairs if own == each and token != BOS] for each in (0, 1)]
        assert texts[1][0] != texts[0][-1] + 1
        assert sample["amplification"] == (8 * WINDOW - 50) / 50
        used += texts[0] + texts[1]
    assert len(used) == len(set(used)) > 390


def test_what_cannot_go_together_is_refused(run):
    assert_refused(run.train(lora__rank=4, status=2), "lora.rank", "train.parameters")
    assert_refused(run.train(train__from_scratch=True, status=2), "no teacher")
    assert_refused(run.train(context__attention_groups=2, status=2), "attention_groups")
    assert_refused(run.train(data__sequence_length=64, status=2), "context.interleaved")


def test_the_stored_run_says_what_trained(run):
    run.train(train__steps=1)
    stored = json.loads((run.folder / "config.json").read_text())["train"]
    assert (stored["objective"], stored["parameters"]) == ("distill", "attention")
    assert_refused(run.train(train__objective="next_token", status=2), "another run")
