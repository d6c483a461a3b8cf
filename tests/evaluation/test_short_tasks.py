"""scripts/short_tasks.py, against a stand-in for lm-eval's command line."""

import json

import pytest

import short_tasks
from support.runs import Run

FAKE_LM_EVAL = """
import json, os, pathlib, sys

option = lambda name: sys.argv[sys.argv.index(name) + 1]
task, folder = option("--tasks"), pathlib.Path(option("--output_path"), "model")
model = pathlib.Path(json.loads(option("--model_args"))["pretrained"])
assert (model / "config.json").exists() and not (model / "manifest.json").exists()
if task == os.environ.get("FAKE_FAILURE"):
    sys.exit(1)
may_run_code = "--confirm_run_unsafe_code" in sys.argv and os.environ["HF_ALLOW_CODE_EVAL"] == "1"
assert may_run_code == (task == "humaneval")
metrics = {"acc,none": 0.1, "exact_match,strict-match": 0.2, "acc_norm,none": 0.6}
folder.mkdir(parents=True)
results = {"results": {task: metrics | {"pass@1,create_test": 0.7}}}
(folder / "results_now.json").write_text(json.dumps(results))
"""


@pytest.fixture
def run(make_model, tmp_path, monkeypatch):
    packages = tmp_path / "packages"
    packages.mkdir()
    for name, source in {"lm_eval": FAKE_LM_EVAL, "datasets": "", "accelerate": ""}.items():
        (packages / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(packages)
    monkeypatch.setenv("PYTHONPATH", str(packages))
    common = ["--out", str(tmp_path / "out"), "--json"]
    return lambda *arguments, model=None: short_tasks.main(
        [str(model or make_model()), *common, *arguments]
    )


def test_a_run_folder_is_exported_for_the_time_being(run, tiny_model, corpus, tmp_path):
    trained = Run(tmp_path / "run", tiny_model, corpus)
    trained.train()
    assert run("--tasks", "mmlu", model=trained.folder) == 0
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"mmlu", "results.json"}


@pytest.mark.parametrize(
    ("arguments", "more"), [([], {}), (["--allow-code-execution"], {"humaneval": 70.0})]
)
def test_humaneval_runs_only_on_request(arguments, more, run, capfd):
    assert run(*arguments) == 0
    expected = {"mmlu": 10.0, "gsm8k": 20.0, "hellaswag": 60.0} | more
    assert json.loads(capfd.readouterr().out)["tasks"] == expected


def test_naming_humaneval_is_not_consent(run, tmp_path):
    assert run("--tasks", "humaneval") == 2
    assert not (tmp_path / "out").exists()


def test_a_failure_keeps_earlier_scores_and_gives_no_mean(run, monkeypatch, tmp_path):
    monkeypatch.setenv("FAKE_FAILURE", "gsm8k")
    assert run() == 1
    results = json.loads((tmp_path / "out/results.json").read_text())
    assert (results["tasks"]["mmlu"], results["mean"]) == (10.0, None)
