import json

import pytest

from endprompt_tools.random_models import save_random_model
from support import oracle
from support.runs import PROSE, assert_close, assert_refused

WINDOW = 512


def base_of(tmp_path, family="llama", **settings):
    folder = tmp_path / "base"
    settings = {"initializer_range": 0.1, "max_position_embeddings": WINDOW} | settings
    save_random_model(folder, PROSE, "tiny", family, **settings)
    return folder


def untrained(run, name, model, target, **settings):
    run = run.beside(name, model=model, context__target_length=target, context__rope="auto")
    run.train(train__steps=1, train__learning_rate=0, **settings)
    return run.export("--dtype", "fp32")


def assert_same_logits(export, expected, window):
    samples = oracle.far_samples(512, window=window)
    actual = oracle.logits_and_loss(oracle.load(export), samples)[0]
    assert_close(actual.detach(), oracle.logits_and_loss(expected, samples)[0].detach(), 1e-5)


@pytest.mark.parametrize(
    ("family", "rank"), [("llama", 0), ("llama", 4), ("qwen2", 0), ("qwen2", 4), ("qwen3", 4)]
)
def test_the_default_export_is_banded_with_its_gain_in_the_weights(family, rank, run, tmp_path):
    base = base_of(tmp_path, family)
    export = untrained(run, "once", base, 4 * WINDOW, lora__rank=rank)
    assert_same_logits(export, oracle.load_banded(base, 4, WINDOW), 4 * WINDOW)
    assert json.loads((export / "config.json").read_text())["max_position_embeddings"] == 4 * WINDOW


@pytest.mark.parametrize(
    ("window", "low", "high"), [(2048, 5.5, 24), (4096, 11, 48), (8192, 22, 96), (32768, 22, 96)]
)
def test_the_default_bands_follow_the_window(window, low, high, run, tmp_path):
    base = base_of(tmp_path, max_position_embeddings=window)
    config = json.loads((untrained(run, "once", base, 4 * window) / "config.json").read_text())
    rope = config["rope_scaling"]
    assert (rope["factor"], rope["low_freq_factor"], rope["high_freq_factor"]) == (5.6, low, high)


def test_a_run_resumes_with_the_bands_that_it_began_with(run, tmp_path):
    base, bands = base_of(tmp_path), {"headroom": 2, "low": 4, "high": 64}
    run.settings |= {"model": base, "context__target_length": 4 * WINDOW, "context__rope": "auto"}
    run.train(train__steps=1, train__learning_rate=0, context__banded=json.dumps(bands))
    run.train(train__steps=2, train__learning_rate=0)
    expected = oracle.load_banded(base, 4, WINDOW, **bands)
    assert_same_logits(run.export("--dtype", "fp32"), expected, 4 * WINDOW)


def test_two_extensions_make_the_model_that_one_would(run, tmp_path):
    base = base_of(tmp_path)
    twice = untrained(run, "twice", untrained(run, "once", base, 2 * WINDOW), 8 * WINDOW)
    assert_same_logits(twice, oracle.load_banded(base, 8, WINDOW), 8 * WINDOW)


def test_the_bands_can_be_given(run, tmp_path):
    base, bands = base_of(tmp_path), {"headroom": 1.5, "low": 2, "high": 20, "gain": 1.1}
    export = untrained(run, "given", base, 4 * WINDOW, context__banded=json.dumps(bands))
    assert_same_logits(export, oracle.load_banded(base, 4, WINDOW, **bands), 4 * WINDOW)
    assert_refused(run.train(context__banded__gain=2, status=2), "context.banded", "no effect")
    assert_refused(run.train(context__rope="auto", context__banded__low=96, status=2), "above low")


def test_a_yarn_export_advertises_the_window_that_was_asked_for(run, tmp_path):
    run.settings["model"] = base_of(tmp_path)
    for target in (WINDOW, 2 * WINDOW):
        each = run.beside(f"to-{target}", context__target_length=target, context__rope="yarn")
        each.train(context__factor=4, train__steps=1)
        export = each.export()
        assert json.loads((export / "config.json").read_text())["max_position_embeddings"] == target
        assert f"--max-model-len {target}\n" in (export / "README.md").read_text()
