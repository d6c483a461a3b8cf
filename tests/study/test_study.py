import json
from dataclasses import replace
from random import Random

import pytest

import study
from endprompt_tools.study import report, search, sizes
from endprompt_tools.study.tasks import RECORDS, Tasks
from support.runs import PROSE

KEY, IS, ASK, HOP = MARKS = [1, 2, 3, 4]
TASKS = Tasks(bos=0, marks=MARKS, symbols=range(100, 400))
HAY = [9] * 2000


def table_in(prompt):
    starts = [at for at, token in enumerate(prompt) if token == KEY]
    return {tuple(prompt[at + 1 : at + 3]): prompt[at + 4 : at + 6] for at in starts}


@pytest.mark.parametrize("task", ["needle", "lookup", "two-hop"])
def test_every_exam_can_be_solved_from_its_prompt(task):
    random = Random(0)
    for length in range(64, 400, 7):
        prompt, question = TASKS.exam(task, HAY, length, random)
        assert len(prompt) + len(question.answer) == length
        if task == "needle":
            solution = prompt[prompt.index(prompt[-4]) + 4 :][:4]
        else:
            table = table_in(prompt)
            assert len(table) == RECORDS
            solution = table[tuple(prompt[-3:-1])]
            solution = [*solution, IS, *table[tuple(solution)]] if task == "two-hop" else solution
        assert solution == question.answer


def test_a_lesson_has_loss_only_on_what_can_be_known():
    random = Random(0)
    for _ in range(100):
        row = TASKS.lesson(HAY, 128, random)
        assert len(row["input_ids"]) == 128
        for at, label in enumerate(row["labels"][1:], 1):
            assert label in (-100, 9) or label in row["input_ids"][:at]


def test_the_search_keeps_a_gain_only_within_the_loss_allowance():
    class Lab:
        size = sizes.SIZES["smoke"]

        def measure(self, recipes, split):
            assert split == "tuning"
            return [self.score(recipe) for recipe in recipes]

        def score(self, recipe):
            weight = recipe.get("context.recall.weight", 0)
            found = weight + 5 * (recipe["context.rope"] == "ntk")
            return {"needle@1024": found, "short loss": 1, "long loss": 1 + 0.039 * weight}

    best, _ = search.search(Lab(), ["needle"])
    assert best == search.START | {"context.rope": "ntk", "context.recall.weight": 0.5}


def test_a_task_counts_only_well_above_chance():
    base = {"needle@128": 30, "lookup@128": 30, "two-hop@128": 50}
    assert report.counted_tasks(sizes.SIZES["smoke"], base) == ["needle"]


def test_the_study_runs_and_resumes(tmp_path, monkeypatch, capsys):
    (tmp_path / "text").mkdir()
    for index in range(40):
        (tmp_path / f"text/{index}.txt").write_text(PROSE[5000 * index :][:5000])
    monkeypatch.setitem(sizes.SIZES, "smoke", replace(sizes.SIZES["smoke"], seeds=1))
    monkeypatch.setattr(search, "CLIMBS", [[("context.recall.pose", [1])]])
    monkeypatch.setattr(study, "ROPES", ("yarn",))
    monkeypatch.setattr(
        "sys.argv", ["study", "--size=smoke", f"--out={tmp_path}", f"--text={tmp_path}/text"]
    )
    study.main()
    first = capsys.readouterr()
    assert all(f"| {name} |" in first.out for name in (*study.METHODS, "tuned", "pose: 1"))
    assert "No task counts" in first.out

    runs = (tmp_path / "smoke/runs").glob("*/metrics.jsonl")
    tokens = {json.loads(path.read_text().splitlines()[-1])["total_tokens"] for path in runs}
    assert tokens == {4096, 1024}  # The untrained row and the quarter have one step.
    next((tmp_path / "smoke/runs").glob("*/report.json")).unlink()
    study.main()
    second = capsys.readouterr()
    assert second.out == first.out
    assert len(second.err.splitlines()) == 1
