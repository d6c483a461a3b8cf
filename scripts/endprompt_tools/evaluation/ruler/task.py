"""What every RULER task is: a way to draw a sample around a haystack of a given size."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import ClassVar

from endprompt_tools.evaluation.ruler.materials import Materials
from endprompt_tools.evaluation.ruler.wording import Template


@dataclass(frozen=True)
class Sample:
    text: str  # Chat template and answer prefix included.
    answers: list[str]


@dataclass(frozen=True)
class Setting:
    """What the samples of one length share."""

    materials: Materials
    length: int
    seed: int
    wrap: Callable[[str], str]
    encode: Callable[[str], list[int]]

    def fill(self, template: Template, **fields: object) -> str:
        """The answer prefix follows the chat template, as the start of the model's own turn."""
        return self.wrap(template.prompt.format(**fields)) + template.answer_prefix.format(**fields)

    def shuffled(self, items: list[str]) -> list[str]:
        """The same permutation for every list of one size.

        NVIDIA reseeds before each of these shuffles, which for one puts the gold document of a
        qa task at a fixed place. Scores depend on that.
        """
        result = list(items)
        Random(self.seed).shuffle(result)
        return result


class Task(ABC):
    max_new_tokens: ClassVar[int]
    any_answer_suffices: ClassVar[bool] = False

    @abstractmethod
    def draw(self, setting: Setting, random: Random, size: int, index: int) -> Sample:
        """Sample `index`, with a haystack of `size` units."""

    @property
    @abstractmethod
    def smallest(self) -> int:
        """The least size that can be drawn."""

    def available(self, materials: Materials) -> int | None:
        """How many distinct samples there are, if that is limited."""
        return None


def random_word(random: Random, alphabet: str, letters: int) -> str:
    return "".join(random.choices(alphabet, k=letters))


def distinct(count: int, draw: Callable[[], str]) -> list[str]:
    found: dict[str, None] = {}
    while len(found) < count:
        found[draw()] = None
    return list(found)


def interleave(haystack: list[str], places: list[int], inserts: list[str]) -> list[str]:
    """`inserts[i]` goes before `haystack[places[i]]`; those at one place keep their order."""
    result = list(haystack)
    for place, insert in reversed(sorted(zip(places, inserts, strict=True), key=lambda p: p[0])):
        result.insert(place, insert)
    return result
