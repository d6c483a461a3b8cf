import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import get_scheduler

from endprompt_tools.random_models import save_random_model
from support import oracle
from support.runs import DEVICE, PROSE, assert_close, assert_refused, assert_same_updates

EMBEDDING = "model.embed_tokens.weight"


def start_of(run):
    return load_file(run.settings["model"] / "model.safetensors")


@pytest.mark.parametrize(
    ("settings", "decay", "max_norm"),
    [
        ({}, 0.0, 1.0),
        ({"model_type": "qwen2", "tie_word_embeddings": True, "intermediate_size": 77}, 0.3, 0.0),
        ({"model_type": "qwen3", "head_dim": 10, "vocab_size": 389}, 0.1, 0.05),
    ],
)
@pytest.mark.any_device
def test_ten_steps_follow_transformers(settings, decay, max_norm, run, tmp_path):
    base = tmp_path / "base"
    save_random_model(base, PROSE, "tiny", initializer_range=0.1, **settings)
    run = run.beside("ten", model=base, train__steps=10, context__target_length="128k")
    run.train(train__weight_decay=decay, train__max_grad_norm=max_norm, train__micro_batch_size=2)

    model, samples = oracle.load_stretched(base, 16), run.samples()
    assert max(samples[0]["position_ids"]) == 131_071
    losses, norms = oracle.train(model, samples, decay=decay, max_norm=max_norm)

    assert_close(run.metrics("loss"), losses, 1e-5)
    assert_close(run.metrics("grad_norm"), norms, 1e-4)
    expected = {name: value.detach() for name, value in model.named_parameters()}
    weights = run.weights()
    assert_same_updates(weights, expected, start_of(run), 1e-3)
    for name, value in expected.items():
        assert (weights[name] - value).norm() <= 1e-4 * value.norm()


@pytest.mark.any_device
def test_micro_batch_size_changes_only_the_rounding(run):
    run = run.beside("whole", context__end_prompts="[End., A somewhat longer end prompt]")
    run.train(train__micro_batch_size=5)
    for size in (1, 2, 3):
        other = run.beside(f"by-{size}")
        other.train(train__micro_batch_size=size)
        assert_close(other.metrics("loss"), run.metrics("loss"), 1e-6)
        assert_same_updates(other.weights(), run.weights(), start_of(run), 1e-3)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp8"])
def test_recomputation_changes_nothing(precision, run):
    run.settings["data__sequence_length"] = 64
    runs = [run.beside(blocks, train__recompute=blocks) for blocks in ("none", "1", "all")]
    for each, blocks in zip(runs, (0, 1, 2), strict=True):
        assert f"{blocks} blocks recomputed" in each.train(train__precision=precision).stderr
        assert each.metrics("loss") == runs[0].metrics("loss")
        assert each.metrics("grad_norm") == runs[0].metrics("grad_norm")


@pytest.mark.parametrize("state", ["fp32", "bf16"])
@pytest.mark.any_device
def test_bf16_follows_fp32(state, run):
    run.train(train__steps=20)
    half = run.beside("half")
    half.train(train__steps=20, train__precision="bf16", train__state=state)
    assert run.metrics("loss")[-1] < run.metrics("loss")[0] - 0.3
    assert_close(half.metrics("loss"), run.metrics("loss"), 2**-8)


@pytest.mark.parametrize("state", ["fp32", "bf16"])
@pytest.mark.any_device
def test_steps_too_small_for_bf16_still_move_the_weights(state, run):
    settings = {"train__steps": 30, "train__learning_rate": 2e-5}
    run.train(**settings)
    half = run.beside("half")
    half.train(**settings, train__precision="bf16", train__state=state)
    name = "model.layers.0.mlp.up_proj.weight"
    start = start_of(run)[name]
    wanted = run.weights()[name] - start
    moved = half.weights()[name] - (start if state == "fp32" else start.bfloat16().float())
    assert (moved * wanted).sum() / wanted.square().sum() == pytest.approx(1, abs=0.15)
    # A fresh draw at each step adds a variance of at most the step times the weight's spacing.
    assert (moved - wanted).square().sum() <= 30 * 2e-5 * 2**-7 * start.abs().sum()


def test_bf16_gradients_round_afresh_for_each_micro_batch(run):
    run.settings |= {"train__steps": 1, "train__batch_size": 256, "train__micro_batch_size": 1}
    moments = []
    for state in ("fp32", "bf16"):
        each = run.beside(state, train__precision="bf16", train__state=state)
        each.train(train__reduce_every="micro_batch")
        stored = load_file(each.folder / "checkpoints/step-00000001/first_moment-00000.safetensors")
        moments.append(stored["model.layers.0.mlp.up_proj.weight@0"].float())
    # Independent roundings add up as a random walk, and each errs by under 2^-8 on average.
    assert (moments[1] - moments[0]).norm() <= 256**0.5 * 2**-8 * moments[0].norm()


@pytest.mark.any_device
@pytest.mark.parametrize("state", ["fp32", "bf16"])
def test_fp8_follows_bf16(state, run):
    if DEVICE == "cuda" and torch.cuda.get_device_capability() < (8, 9):
        pytest.skip("this GPU has no fp8")
    assert_refused(run.train(train__precision="fp8", status=2), "multiples of 16", 61)
    run.settings |= {"data__sequence_length": 64, "train__steps": 20, "train__state": state}
    run.train(train__precision="bf16")
    eight = run.beside("eight")
    eight.train(train__precision="fp8", train__micro_batch_size=3)
    assert eight.metrics("loss") != run.metrics("loss")
    # e4m3 rounds at 2^-4, and a step's 320 tokens average that down.
    assert_close(eight.metrics("loss"), run.metrics("loss"), 2**-4 / 320**0.5 * 2)
    assert_close(eight.metrics("grad_norm"), run.metrics("grad_norm"), 2**-4)


@pytest.mark.any_device
def test_the_profile_counts_every_operator(run):
    run.train(train__profile=True)
    profile = json.loads((run.folder / "profile.json").read_text())
    assert profile["attention"]["calls"] == 2 * 2
    assert profile["matmul"]["calls"] == 3 * (4 * 2 + 1)
    assert {"adamw", "cross_entropy", "rms_norm", "rope", "swiglu"} < profile.keys()
    assert all(entry["seconds"] > 0 for entry in profile.values())


@pytest.mark.parametrize("schedule", ["constant", "cosine", "linear"])
def test_schedules_decay_as_in_transformers(schedule, run):
    run.train(train__steps=7, train__schedule=schedule)
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
    decay = get_scheduler(schedule, optimizer, 0, 5).lr_lambdas[0]
    expected = [0.5e-3, 1e-3] + [1e-3 * decay(step) for step in range(5)]
    assert run.metrics("learning_rate") == pytest.approx(expected)


def with_embedding_row(run, tmp_path, token, value):
    folder = shutil.copytree(run.settings["model"], tmp_path / "edited")
    weights = start_of(run)
    weights[EMBEDDING][token] = value
    save_file(weights, folder / "model.safetensors")
    return run.beside("edited-run", model=folder)


def test_an_untrained_end_prompt_row_starts_from_the_mean(run, tmp_path):
    token = run.samples()[0]["input_ids"][-3]
    run = with_embedding_row(run, tmp_path, token, 1e-21)
    assert f"mean embedding: {token}" in run.train(train__learning_rate=0).stderr
    table = start_of(run)[EMBEDDING]
    others = torch.arange(len(table)) != token
    assert_close(run.weights()[EMBEDDING][token], table[others].mean(0), 1e-5)
    assert torch.equal(run.weights()[EMBEDDING][others], table[others])


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_non_finite_step_is_skipped_everywhere(ranks, run, tmp_path):
    samples = [set(sample["input_ids"]) for sample in run.samples()]
    token = min(samples[8].difference(*samples[:8], *samples[9:]))  # Only in step 2, on rank 1.
    run = with_embedding_row(run, tmp_path, token, float("nan"))
    assert "step 2 is skipped" in run.train("--nproc", ranks).stderr
    assert run.metrics("skipped") == [False, True, False, False]
    assert run.metrics("loss")[3] < run.metrics("loss")[0]


def test_a_skipped_step_does_not_count_in_adams_bias_correction(run, tmp_path):
    run.settings["train__steps"] = 2
    samples = [set(sample["input_ids"]) for sample in run.samples()]
    run = with_embedding_row(run, tmp_path, min(samples[0].difference(*samples[5:])), float("nan"))
    run.train()
    assert run.metrics("skipped") == [True, False]
    name = "model.layers.0.mlp.up_proj.weight"
    stored = load_file(run.folder / "checkpoints/step-00000002/weights-00000.safetensors")
    moved = (stored[f"{name}@0"] - start_of(run)[name].flatten()).abs()
    assert moved.median().item() == pytest.approx(1e-3, rel=0.01)  # As in any first update.


@pytest.mark.any_device
def test_a_run_of_non_finite_steps_stops(run, tmp_path):
    run = with_embedding_row(run, tmp_path, 0, float("nan"))  # The BOS.
    assert "5 steps in a row" in run.train(train__steps=50, status=1).stderr
    assert run.metrics("skipped") == [True] * 5
    assert run.checkpoints() == []
