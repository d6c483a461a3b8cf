"""Looks for a better `recall`, one setting at a time, on the tuning exams with a seed apart."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any

from endprompt_tools.study.lab import Lab, Recipe, Scores

SEED = 100
LOSS_ALLOWANCE = 0.02
# Points of retrieval that it costs to go a hundredth past the allowance.
PENALTY = 10

START = {
    "context.method": "recall",
    "context.rope": "yarn",
    "context.recall.length": 12,
    "context.recall.count": 1,
    "context.recall.weight": 1,
    "context.recall.anchor": "random",
    "context.recall.end_prompt": False,
    "context.recall.pose": 0,
}
Stages = list[tuple[str, list[Any]]]
# Each climb sets out from START. Once the first has lowered the weight, the other settings of a
# quote matter little, so the second tries them at the full weight.
CLIMBS: list[Stages] = [
    [
        ("context.recall.weight", [0.05, 0.25]),
        ("context.recall.pose", [0.5, 1]),
        ("context.recall.anchor", ["end", "next"]),
        ("context.recall.length", [8, 20]),
        ("context.recall.count", [3]),
        ("context.recall.end_prompt", [True]),
        ("context.rope", ["linear", "llama3", "ntk"]),
        ("context.recall.weight", [0.1, 0.5]),
    ],
    [
        ("context.recall.anchor", ["end", "next"]),
        ("context.recall.pose", [0.5, 1]),
        ("context.recall.length", [6, 20]),
        ("context.recall.cue", [1, 2]),
    ],
]


@dataclass(frozen=True)
class Trial:
    change: str
    scores: Scores
    retrieval: float  # The mean over the tasks that count, at the target length.
    excess_loss: float  # Over that of endprompt under the same RoPE, long or short, as a share.

    @property
    def merit(self) -> float:
        return self.retrieval - PENALTY * 100 * max(0, self.excess_loss - LOSS_ALLOWANCE)


def excess_loss(scores: Scores, reference: Scores) -> float:
    return max(scores[loss] / reference[loss] - 1 for loss in ("short loss", "long loss"))


def search(lab: Lab, tasks: list[str]) -> tuple[Recipe, list[tuple[Trial, bool]]]:
    """The best recipe, and every trial with whether it was kept."""

    def trials(recipes: dict[str, Recipe]) -> list[Trial]:
        references = [
            {"context.method": "endprompt", "context.rope": each["context.rope"]}
            for each in recipes.values()
        ]
        results = lab.measure(
            [each | {"seed": SEED} for each in (*recipes.values(), *references)], "tuning"
        )
        return [
            Trial(
                change,
                scores,
                fmean(scores[f"{task}@{lab.size.target}"] for task in tasks),
                excess_loss(scores, reference),
            )
            for change, scores, reference in zip(
                recipes, results, results[len(recipes) :], strict=False
            )
        ]

    log: list[tuple[Trial, bool]] = []

    def climb(stages: Stages) -> tuple[Trial, Recipe]:
        best: Recipe = START
        (leader,) = trials({f"**`recall` under `{START['context.rope']}`**": best})
        log.append((leader, True))
        for key, values in stages:
            recipes = {f"{key.split('.')[-1]}: {str(v).lower()}": best | {key: v} for v in values}
            stage = trials(recipes)
            leader = max(leader, *stage, key=lambda trial: trial.merit)
            best = recipes.get(leader.change, best)
            log.extend((trial, trial is leader) for trial in stage)
        return leader, best

    _, best = max(map(climb, CLIMBS), key=lambda summit: summit[0].merit)
    return best, log
