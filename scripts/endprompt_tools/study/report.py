"""The study's Markdown."""

from collections.abc import Iterable
from statistics import fmean, stdev

from endprompt_tools.study.lab import Scores
from endprompt_tools.study.search import LOSS_ALLOWANCE, Trial, excess_loss
from endprompt_tools.study.sizes import Size
from endprompt_tools.study.tasks import CHANCE

# A task counts if the base model beats chance by so many points at its own length.
CLEAR_MARGIN = 25


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def _number(name: str, value: float) -> str:
    return f"{value:.3f}" if name.endswith("loss") else f"{value:.0f}"


def counted_tasks(size: Size, base: Scores) -> list[str]:
    return [
        task
        for task, chance in CHANCE.items()
        if base[f"{task}@{size.window}"] >= 100 * chance + CLEAR_MARGIN
    ]


def base_table(size: Size, base: Scores, tasks: list[str]) -> str:
    def row(task: str) -> list[str]:
        found, counts = base[f"{task}@{size.window}"], "yes" if task in tasks else "no"
        return [task, f"{found:.0f}", f"{100 * CHANCE[task]:.0f}", counts]

    table = _table(["task", f"base at {size.window}", "chance", "counts"], map(row, CHANCE))
    losses = f"{base['short loss']:.3f} at {size.window} tokens and {base['long loss']:.3f}"
    return f"{table}\nIts loss is {losses} at {size.target}.\n"


def search_table(size: Size, log: list[tuple[Trial, bool]], tasks: list[str]) -> str:
    def row(trial: Trial, kept: bool) -> list[str]:
        found = [f"{trial.scores[f'{task}@{size.target}']:.0f}" for task in tasks]
        return [trial.change, *found, f"{100 * trial.excess_loss:+.1f}%", "yes" if kept else ""]

    return _table(
        ["change", *tasks, "loss against `endprompt`", "kept"], (row(*each) for each in log)
    )


def methods_table(size: Size, results: dict[str, list[Scores]], tasks: list[str]) -> str:
    """The mean over the seeds, and their standard deviation."""
    names = [f"{task}@{length}" for task in tasks for length in size.lengths] + [
        "short loss",
        "long loss",
    ]

    def cell(name: str, runs: list[Scores]) -> str:
        values = [run[name] for run in runs]
        return _number(name, fmean(values)) + (
            f" ±{_number(name, stdev(values))}" if len(runs) > 1 else ""
        )

    return _table(
        ["method", *(name.replace("@", " ") for name in names)],
        ([method, *(cell(name, runs) for name in names)] for method, runs in results.items()),
    )


def goals_table(size: Size, results: dict[str, list[Scores]], tasks: list[str]) -> str:
    """Each goal is judged task by task, so that one task cannot carry it."""
    tuned, quarter, endprompt, full = (
        {name: fmean(run[name] for run in results[method]) for name in results[method][0]}
        for method in ("tuned", "tuned, 1/4 of the tokens", "`endprompt`", "`full`")
    )

    def judged(goal: str, ours: Scores, theirs: Scores, factor: float = 1) -> list[str]:
        pairs = [(ours[f"{task}@{size.target}"], theirs[f"{task}@{size.target}"]) for task in tasks]
        return [
            goal,
            *(
                f"{'met' if a > 0 and a >= factor * b else 'missed'}: {a:.1f} against {b:.1f}"
                for a, b in pairs
            ),
        ]

    excess = excess_loss(tuned, endprompt)
    rows = [
        judged("twice `endprompt`", tuned, endprompt, 2),
        judged("no worse than `full`", tuned, full),
        judged("`endprompt` in a quarter of the tokens", quarter, endprompt),
    ]
    verdict = "met" if excess <= LOSS_ALLOWANCE else "missed"
    return _table([f"goal at {size.target}", *tasks], rows) + (
        f"\nThe worse of its two losses is {100 * excess:+.1f}% against `endprompt`'s, "
        f"so the goal of {100 * LOSS_ALLOWANCE:.0f}% is {verdict}.\n"
    )
