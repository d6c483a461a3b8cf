"""The study's tables and its verdict, as Markdown."""

from collections.abc import Mapping, Sequence
from math import hypot, sqrt
from statistics import fmean, stdev

from endprompt_tools.study.judge import Score


def share(score: Score, base: Score) -> float:
    return score.right / base.right if base.right else 0.0


def table(rows: Mapping[str, Score], base: Score) -> str:
    lines = [
        f"| | right of {base.questions} | share | answer loss | loss on short text |",
        "| --- | --- | --- | --- | --- |",
        f"| the base, in its own window | {base.right} | | {base.answer_loss:.2f} "
        f"| {base.short_loss:.3f} |",
    ]
    lines += [
        f"| {name} | {score.right} | {share(score, base):.0%} | {score.answer_loss:.2f} "
        f"| {score.short_loss - base.short_loss:+.3f} |"
        for name, score in rows.items()
    ]
    return "\n".join(lines) + "\n"


def cost(score: Score) -> float:
    """What screening ranks by. The answer loss is less noisy than the count of right answers."""
    return score.answer_loss + 4 * score.short_loss


def _accuracy(seeds: Sequence[Score]) -> tuple[float, float]:
    """The mean, and its standard error from the questions and the seeds together."""
    each = [score.right / score.questions for score in seeds]
    mean = fmean(each)
    between_seeds = stdev(each) / sqrt(len(each)) if len(each) > 1 else 0
    return mean, hypot(sqrt(mean * (1 - mean) / seeds[0].questions), between_seeds)


def verdict(distilled: Sequence[Score], endprompt: Sequence[Score]) -> str:
    (ours, our_error), (theirs, their_error) = _accuracy(distilled), _accuracy(endprompt)
    noise = 2 * hypot(our_error, their_error)
    outcome = "beats" if ours - theirs > noise else "does not beat"
    return (
        f"Distillation {outcome} EndPrompt by more than the noise: it answers {ours:.0%} against "
        f"{theirs:.0%}, and two standard errors of the difference are {100 * noise:.0f} points.\n"
    )
