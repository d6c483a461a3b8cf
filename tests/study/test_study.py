import re

import pytest

import study
from endprompt_tools.random_models import save_random_model
from endprompt_tools.study import arms, report, sizes
from endprompt_tools.study.judge import Judge, Score
from support.runs import PROSE


def test_every_answer_follows_its_cue_once_earlier_in_the_prompt(smollm2):
    judge = Judge(str(smollm2), "report", PROSE[:9000], PROSE[9000:20_000], prompts=1)
    facts = []
    for length in (900, 5000):
        tokens, answers = judge.prompt(length, 0)
        assert (len(tokens), len(answers)) == (length, 32)
        facts.append(sorted(tokens[answer] for answer in answers))
        for answer in answers:
            asked = tokens[answer.start - 2 : answer.stop]
            assert any(tokens[at : at + len(asked)] == asked for at in range(answers[0].start - 2))
    assert facts[0] == facts[1]


@pytest.mark.parametrize(
    ("distilled", "outcome"),
    [((80, 82, 81), "beats"), ((55, 57, 56), "does not beat"), ((96, 96, 30), "does not beat")],
)
def test_the_verdict_allows_for_the_noise_of_questions_and_seeds(distilled, outcome):
    ours, theirs = ([Score(n, 96, 1, 3) for n in counts] for counts in (distilled, (50, 51, 49)))
    assert report.verdict(ours, theirs).startswith(f"Distillation {outcome} EndPrompt")


def test_a_small_study_runs_and_resumes(corpus, tmp_path, monkeypatch, capsys):
    save_random_model(tmp_path / "base", PROSE, "tiny", max_position_embeddings=2048)
    (tmp_path / "text.txt").write_text(PROSE[:20_000])
    size = sizes.Size(str(tmp_path / "base"), length=160, rate=1e-3, flops=3e9, prompts=1, seeds=1)
    monkeypatch.setitem(sizes.SIZES, "cpu", size)
    monkeypatch.setattr(arms, "ROPES", ("banded",))
    monkeypatch.setattr(arms, "STRETCH", 4)
    texts = [f"--text={corpus}", *(f"--{n}-text={tmp_path}/text.txt" for n in ("exam", "short"))]
    monkeypatch.setattr("sys.argv", ["study.py", f"--out={tmp_path}", *texts])
    study.main()
    first = capsys.readouterr().out
    assert re.findall(r"### (.*)", first) == ["Screening", "At 4x", "At 2x"]
    assert "| `banded`, EndPrompt, seed 0 | 0 |" in first

    monkeypatch.setenv("ENDPROMPT", "/bin/false")
    study.main()
    assert capsys.readouterr().out == first
