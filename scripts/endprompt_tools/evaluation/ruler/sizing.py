"""Fits a task to a length: BOS, chat template, prompt, answer prefix and generation cap."""

from bisect import bisect_right
from collections.abc import Callable
from random import Random

from endprompt_tools.evaluation.process import InputError
from endprompt_tools.evaluation.ruler.task import Sample, Setting, Task

# Haystacks grow a little past the estimate, so that the search soon brackets the answer. Doubling
# would make cwe download a dictionary that the final size has no use for.
_OVERSHOOT = 1.05


def largest_size(tokens: Callable[[int], int], smallest: int, budget: int) -> int:
    """The largest size whose tokens fit the budget, or `smallest` if none does."""
    fits = too_large = smallest
    while (count := tokens(too_large)) <= budget:
        fits, too_large = too_large, int(too_large * budget / count * _OVERSHOOT) + 1
    return fits + bisect_right(range(fits + 1, too_large), budget, key=tokens)


class Sampler:
    """The samples of one task and length.

    Each is seeded by its own index, so it is the same whichever others are drawn, and a resumed
    run need not have stored any.
    """

    def __init__(self, name: str, task: Task, setting: Setting) -> None:
        self._name, self._task, self._setting = name, task, setting
        self._budget = setting.length - task.max_new_tokens
        self._size = largest_size(lambda n: len(self._draw(0, n)[1]), task.smallest, self._budget)

    def _draw(self, index: int, size: int) -> tuple[Sample, list[int]]:
        setting = self._setting
        random = Random(f"{setting.seed} {self._name} {setting.length} {index}")
        sample = self._task.draw(setting, random, size, index)
        return sample, setting.encode(sample.text)

    def sample(self, index: int) -> tuple[Sample, list[int]]:
        """The sample and its token ids. One that overflows is redrawn smaller."""
        size, smallest = self._size, self._task.smallest
        while True:
            sample, ids = self._draw(index, size)
            if len(ids) <= self._budget:
                return sample, ids
            if size == smallest:
                raise InputError(
                    f"{self._name}: sample {index} needs {len(ids) + self._task.max_new_tokens} "
                    f"tokens at the least, more than the length {self._setting.length}; "
                    "raise --lengths or leave the task out"
                )
            # NVIDIA drops a fixed number of units here, which can be half of a 4K prompt.
            size = max(smallest, size * self._budget // len(ids))
