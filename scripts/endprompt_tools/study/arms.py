"""What the study compares. Settings are over configs/distill.yaml."""

from dataclasses import replace
from typing import Any

from endprompt_tools.study.lab import Arm
from endprompt_tools.study.sizes import Size

STRETCH = 8  # Where the methods differ.
ROPES = ("linear", "yarn", "banded", "calibrated")
ENDPROMPT = {"context.method": "endprompt", "train.objective": "next_token"}


def changed(arm: Arm, settings: dict[str, Any]) -> Arm:
    return replace(arm, settings=arm.settings | settings)


def screening(size: Size) -> dict[str, Arm]:
    common = {"data.sequence_length": size.length, "train.learning_rate": size.rate}
    arms = {}
    for rope in ROPES:
        distilled = Arm(STRETCH, rope, size.flops / 3, common)
        arms[f"`{rope}`, untrained"] = Arm(STRETCH, rope)
        arms[f"`{rope}`, EndPrompt"] = changed(distilled, ENDPROMPT)
        arms[f"`{rope}`, distilled"] = distilled
    ideas: dict[str, dict[str, Any]] = {
        "without amplification": {"context.interleaved.amplify": False},
        "twice the batch, half the rate": {
            "train.batch_size": 8,
            "train.learning_rate": size.rate / 2,
        },
        "a quarter of the samples plain": {"context.interleaved.plain": 0.25},
        "four documents": {"context.interleaved.documents": 4},
    }
    usual = arms["`banded`, distilled"]
    return arms | {
        f"`banded`, distilled, {name}": changed(usual, idea) for name, idea in ideas.items()
    }
