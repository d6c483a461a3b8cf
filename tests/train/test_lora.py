import shutil

import pytest
import torch
from safetensors.torch import load_file

from endprompt_tools.random_models import save_random_model
from support import oracle
from support.runs import PROSE, assert_close, assert_identical, assert_same_updates

LORA = {"lora__rank": 4, "lora__alpha": 12}


def stored(run, part="weights"):
    path = run.folder / "checkpoints" / run.checkpoints()[-1] / f"{part}-00000.safetensors"
    return {name.removesuffix("@0"): value for name, value in load_file(path).items()}


@pytest.mark.any_device
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"model_type": "qwen2", "tie_word_embeddings": True},
        {"model_type": "qwen3", "head_dim": 10},
    ],
)
def test_steps_and_the_merged_export_follow_peft(settings, run, tmp_path):
    peft = pytest.importorskip("peft")
    base = tmp_path / "base"
    save_random_model(base, PROSE, "tiny", initializer_range=0.1, **settings)
    run = run.beside("lora", model=base, train__steps=6, train__weight_decay=0.1, **LORA)
    run.train(train__micro_batch_size=2, train__recompute=1)
    start = run.beside("start")
    start.train(train__steps=1, train__learning_rate=0)

    targets = ["q_proj", "k_proj", "v_proj", "o_proj"]
    config = peft.LoraConfig(r=4, lora_alpha=12, target_modules=targets)
    model = peft.get_peft_model(oracle.load_stretched(base, 8), config)
    initial, trained = stored(start), set()
    for long_name, parameter in model.named_parameters():
        name = long_name.removeprefix("base_model.model.").replace(".default", "")
        if "lora_A" in name:
            bound = parameter.shape[1] ** -0.5
            assert 0.9 * bound < initial[name].abs().max() <= bound
            parameter.data = initial[name].view_as(parameter).clone()
        if parameter.requires_grad or "embed" in name or "norm" in name:
            parameter.requires_grad_()
            trained.add(name)
    assert stored(run, "first_moment").keys() == trained

    losses, norms = oracle.train(model, run.samples(), decay=0.1)
    assert_close(run.metrics("loss"), losses, 1e-5)
    assert_close(run.metrics("grad_norm"), norms, 1e-4)
    before = load_file(base / "model.safetensors")
    shutil.rmtree(base)  # A checkpoint stands alone.
    merged = dict(model.merge_and_unload().named_parameters())
    weights = run.weights()
    assert weights.keys() == merged.keys()
    for name, value in merged.items():
        if torch.equal(value, before[name]):
            assert torch.equal(weights[name], value), name
        else:
            assert_same_updates({name: weights[name]}, {name: value}, before, 1e-3)


def test_it_resumes_exactly_and_on_any_ranks(run):
    run = run.beside("whole", context__attention_groups=4, **LORA)
    run.train()
    resumed, sharded = run.beside("resumed"), run.beside("sharded")
    resumed.train(train__steps=2)
    resumed.train()
    assert_identical(resumed, run)

    sharded.train("--nproc", 3, train__steps=2, train__sharding="parameters")
    sharded.train("--nproc", 2, train__sharding="gradients")
    assert_close(sharded.metrics("loss"), run.metrics("loss"), 1e-5)
    weights = sharded.weights()
    for name, value in run.weights().items():
        assert (weights[name] - value).norm() <= 1e-4 * value.norm()


@pytest.mark.any_device
@pytest.mark.parametrize(
    ("precision", "rounding", "moment_error", "update_cosine"),
    [("bf16", 2**-8, 0.2, 0.85), ("fp8", 2**-4, 0.5, 0.65)],
)
def test_narrow_formats_follow_fp32(precision, rounding, moment_error, update_cosine, run):
    """Adam makes a full step of a gradient that is mostly rounding, so updates agree the least."""
    run = run.beside("fp32", data__sequence_length=64, context__attention_groups=4, **LORA)
    narrow = run.beside(precision, train__precision=precision)
    run.train()
    narrow.train()
    start = run.beside("start")
    start.train(train__steps=1, train__learning_rate=0)
    assert_close(narrow.metrics("loss"), run.metrics("loss"), 2 * rounding / 320**0.5)
    assert_close(narrow.metrics("grad_norm"), run.metrics("grad_norm"), min(rounding, 2**-5))
    moments = stored(narrow, "first_moment")
    for name, wanted in stored(run, "first_moment").items():
        assert (moments[name] - wanted).norm() <= moment_error * wanted.norm(), name
    before, exact = stored(start), stored(run)
    for name, value in stored(narrow).items():
        moved, wanted = value - before[name], exact[name] - before[name]
        assert torch.cosine_similarity(moved, wanted, dim=0) >= update_cosine, name
        assert 0.8 < moved.norm() / wanted.norm() < 1.2, name
    assert {value.dtype for value in stored(narrow, "frozen").values()} == {torch.bfloat16}
