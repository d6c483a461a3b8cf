import json
import re

import pytest

from support.runs import assert_refused, run_endprompt


def test_four_options_train_the_recommended_recipe(tiny_model, corpus, tmp_path):
    command = [
        "train",
        "--model",
        tiny_model,
        "--data",
        corpus,
        "--target",
        "4x",
        "--out",
        tmp_path,
    ]
    command += ["--set=data.sequence_length=128", "--set=device=cpu"]
    plan = run_endprompt(*command, "--dry-run").stdout
    assert "8192 -> 32768" in plan and re.search(r"^time .* hours .*estimate", plan, re.M)
    log = run_endprompt(*command, "--set=train.steps=2").stderr
    train = json.loads((tmp_path / "config.json").read_text())["train"]
    assert (train["objective"], train["parameters"]) == ("distill", "attention")
    assert f"train.learning_rate: {train['learning_rate']}" in log
    assert "has finished its 2 steps" in run_endprompt(*command).stderr
    other = run_endprompt(*command, "--dry-run", "--set=context.method=pose").stdout
    assert "distill" not in other


@pytest.mark.parametrize(("flags", "repeats"), [([], 24), (["--set=data.sequence_length=1k"], 6)])
def test_the_recipes_repeats_go_with_the_sample_length(
    flags, repeats, tiny_model, corpus, tmp_path
):
    job = ["--model", tiny_model, "--data", corpus, "--target", "4x", "--out", tmp_path, *flags]
    result = run_endprompt("train", *job, "--dry-run")
    assert f"context.interleaved.repeats: {repeats}," in result.stdout + result.stderr


def test_init_is_a_config_that_trains(tiny_model, corpus, tmp_path):
    (tmp_path / "run.yaml").write_text(run_endprompt("init").stdout)
    (tmp_path / "corpus").symlink_to(corpus.parent)
    small = ["--model", tiny_model, "--set=data.sequence_length=128", "--set=train.steps=1"]
    log = run_endprompt("train", "--config", "run.yaml", *small, cwd=tmp_path).stderr
    assert "window of 32768" in log and 'train.objective: "distill"' in log


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("train.lr=1", "train.learning_rate"),
        ("max_seq_length=1", "data.sequence_length"),
        ("training.num_train_epochs=1", "train.epochs"),
        ("context.rope=yran", "yarn"),
        ("train.objective=distil", "distill"),
        ("train.precision=BF16", "bf16"),
    ],
)
def test_a_slip_gets_the_nearest_right_word(given, meant, run):
    result = run_endprompt("train", *run.arguments(), "--set", given, status=2)
    assert_refused(result, f'did you mean "{meant}"')


@pytest.mark.parametrize("method", ["endprompt", "full"])
@pytest.mark.parametrize("gibibytes", [40, 64])
def test_every_remedy_fits(method, gibibytes, run, tmp_path):
    shape = {"hidden_size": 2560, "intermediate_size": 9728, "num_hidden_layers": 36}
    shape |= {"model_type": "llama", "num_attention_heads": 20, "vocab_size": 128256}
    (tmp_path / "config.json").write_text(json.dumps(shape | {"max_position_embeddings": 8192}))
    run.settings |= {"model": tmp_path, "context__method": method, "train__recompute": 0}
    run.settings |= {
        "train__precision": "bf16",
        "data__sequence_length": "32k",
        "train__batch_size": 64,
    }
    machine = {"--nproc": 1, "--gpu-memory": gibibytes}

    def plan(hardware, **settings):
        return run.train(
            "--dry-run", *(f"{k}={v}" for k, v in (machine | hardware).items()), **settings
        )

    remedies = plan({}, status=2).stderr.strip().split("it would fit with ")[1].split(", or ")
    assert len(remedies) > 1
    for remedy in remedies:
        if remedy.endswith("GPUs"):
            plan({"--nproc": remedy.split()[0]})
        elif remedy.endswith("for each rank"):
            plan({"--gpu-memory": remedy.split()[0]})
        elif remedy.endswith("left at auto"):
            plan({}, train__recompute="auto")
        else:
            key, value = remedy.split(": ")
            plan({}, **{key.replace(".", "__"): value})
