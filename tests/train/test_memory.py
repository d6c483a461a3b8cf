import json
import re
import shutil

import pytest

import plan_table
from endprompt_tools.random_models import SHAPES, save_random_model
from support.runs import PROSE, ROOT, assert_refused, planned_bytes, run_endprompt


@pytest.fixture(scope="module")
def medium_model(tmp_path_factory):
    """Large enough for its tensors to outweigh LibTorch's own code."""
    folder = tmp_path_factory.mktemp("medium")
    shape = {"hidden_size": 512, "intermediate_size": 1792, "num_hidden_layers": 12}
    save_random_model(folder, PROSE, "small", vocab_size=8000, **shape)
    return folder


def measure(run, ranks, **settings):
    """The estimated and the measured peak."""
    run.settings |= {"train__steps": 2, "data__sequence_length": 512} | settings
    expected = planned_bytes(run.train("--dry-run", "--nproc", ranks).stdout)
    run.peek(2, "--nproc", ranks)
    measured = run.metrics("peak_memory_bytes")[1]
    shutil.rmtree(run.folder)
    return expected, measured


@pytest.mark.parametrize(
    ("ranks", "settings"),
    [
        (1, {}),
        (1, {"train__recompute": "all"}),
        (1, {"train__precision": "bf16", "train__state": "bf16", "train__recompute": 5}),
        (1, {"lora__rank": 8, "context__attention_groups": 4}),
        (2, {"lora__rank": 8, "train__sharding": "parameters"}),
        (2, {"train__micro_batch_size": 1, "train__reduce_every": "step"}),
        (3, {"train__sharding": "parameters", "train__precision": "bf16"}),
    ],
)
def test_the_estimate_is_within_a_tenth_of_the_peak(ranks, settings, run, medium_model):
    expected, measured = measure(run, ranks, model=medium_model, train__batch_size=3, **settings)
    assert expected == pytest.approx(measured, rel=0.1)


def test_the_estimate_holds_for_a_model_smaller_than_libtorch(run):
    expected, measured = measure(run, 1)
    assert expected == pytest.approx(measured, rel=0.1)


def test_frozen_weights_take_no_gradient_or_optimizer_memory(run, medium_model):
    run.settings |= {"model": medium_model, "train__batch_size": 1}
    whole, adapted = (
        measure(run, 1, lora__rank=rank, data__sequence_length=32)[1] for rank in (0, 8)
    )
    frozen = (medium_model / "model.safetensors").stat().st_size - 4 * 8000 * 512
    assert whole - adapted == pytest.approx(3 * frozen, rel=0.1)


def test_state_per_rank_falls_as_one_over_the_ranks(run, medium_model):
    def peak(model, ranks):
        short = {"data__sequence_length": 32, "train__sharding": "parameters"}
        return measure(run.beside("peak", model=model), ranks, train__batch_size=1, **short)[1]

    state = 4 * (medium_model / "model.safetensors").stat().st_size
    alone, by_two, by_four = (peak(medium_model, ranks) for ranks in (1, 2, 4))
    assert by_two - by_four == pytest.approx(state / 4, rel=0.15)
    assert by_four < alone - state / 2


@pytest.fixture
def plan_8b(tmp_path):
    """Dry-runs the paper's recipe on a folder that holds nothing but config.json."""
    config = SHAPES["llama3-8b"] | {"model_type": "llama", "rope_theta": 500000}
    (tmp_path / "config.json").write_text(json.dumps(config))

    def plan(gpus, gibibytes, *settings, status=0):
        overrides = [f"--set={setting}" for setting in (f"model={tmp_path}", *settings)]
        machine = ["--dry-run", "--nproc", gpus, "--gpu-memory", gibibytes]
        recipe = ROOT / "configs/llama3_64k.json"
        return run_endprompt("train", "--config", recipe, *overrides, *machine, status=status)

    return plan


def test_the_papers_recipe_is_planned_from_config_json_alone(plan_8b):
    output = plan_8b(8, 80).stdout
    for fact in ("8030261248 parameters", "1908", "1000341504", "linear x8, theta 500000"):
        assert fact in output
    assert "bf16 with fp32 state" in output
    assert "parameters sharded" not in output


def test_eight_gpus_have_a_plan_under_24_gb_with_fp32_state(plan_8b):
    output = plan_8b(
        8,
        40,
        "train.sharding=parameters",
        "train.recompute=all",
        "train.micro_batch_size=1",
        "eval.enabled=false",
    ).stdout
    assert "fp32 state" in output
    assert planned_bytes(output) < 24e9
    assert planned_bytes(plan_8b(8, 24).stdout) < 24e9


def test_one_80_gb_gpu_trains_8b_with_bf16_state(plan_8b):
    assert "bf16 with bf16 state" in plan_8b(1, 79).stdout


def test_a_job_that_cannot_fit_is_told_what_would(plan_8b):
    assert_refused(plan_8b(1, 40, status=2), "no plan fits", "2 GPUs", "GiB for each rank")
    assert "bf16 state" in plan_8b(2, 40).stdout
    assert_refused(plan_8b(1, 80, "train.state=fp32", status=2), "left at auto")


def test_evaluation_gives_way_to_training_unless_it_is_asked_for(plan_8b):
    far = "context.target_length=512k"
    assert "eval is left out" in plan_8b(1, 80, far).stderr
    assert "eval is left out" not in plan_8b(1, 80).stderr
    assert_refused(plan_8b(1, 80, far, "eval.enabled=true", status=2), "eval.enabled: false")


def test_the_manual_has_the_current_table():
    assert plan_table.table() in (ROOT / "docs/clusters.md").read_text()


def test_a_budget_in_epochs_is_counted_if_the_corpus_is_there(run, plan_8b):
    assert "unknown, for a budget in epochs" in plan_8b(8, 80, "train.epochs=1").stdout
    del run.settings["train__steps"]
    tokens = 61 * len(run.samples(train__epochs=1))
    assert re.search(rf"tokens +{tokens}\n", run.train("--dry-run", train__epochs=1).stdout)
    assert not run.folder.exists()
