"""The retrieval tasks: key-value needles in a haystack."""

from dataclasses import dataclass
from itertools import cycle, islice
from random import Random
from typing import Literal
from uuid import UUID

from endprompt_tools.evaluation.ruler.materials import Materials
from endprompt_tools.evaluation.ruler.task import Sample, Setting, Task, distinct, interleave
from endprompt_tools.evaluation.ruler.wording import Template

Kind = Literal["words", "numbers", "uuids"]
_DEPTH_PERCENTAGES = [round(100 * i / 39) for i in range(40)]


def _item(kind: Kind, materials: Materials, random: Random) -> str:
    if kind == "words":
        return f"{random.choice(materials.adjectives)}-{random.choice(materials.nouns)}"
    if kind == "numbers":
        return str(random.randrange(10**6, 10**7))
    return str(UUID(int=random.getrandbits(128), version=4))


def _singular(text: str) -> str:
    return text.replace("Some", "A").replace("are all", "is").replace("are", "is")


@dataclass(frozen=True)
class Needles(Task):
    """The size counts the essay's words, or the other haystacks' lines."""

    max_new_tokens = 128

    haystack: Literal["filler", "essay", "decoys"]
    key_kind: Kind = "words"
    value_kind: Kind = "numbers"
    keys: int = 1
    values_per_key: int = 1
    queries: int = 1

    @property
    def smallest(self) -> int:
        return self.keys * self.values_per_key

    def _needle(self, materials: Materials, key: str, value: str) -> str:
        return materials.wording.needle.format(type_needle_v=self.value_kind, key=key, value=value)

    def _context(self, materials: Materials, random: Random, size: int, needles: list[str]) -> str:
        if self.haystack == "essay":
            essay = " ".join(islice(cycle(materials.essay_words), size))
            sentences = materials.split_sentences(essay)
            depths = sorted(random.sample(_DEPTH_PERCENTAGES, len(needles)))
            places = [int(len(sentences) * (depth / 100)) for depth in depths]
            return " ".join(interleave(sentences, places, needles))
        lines = [self._line(materials, random) for _ in range(size)]
        return "\n".join(interleave(lines, random.sample(range(size), len(needles)), needles))

    def _line(self, materials: Materials, random: Random) -> str:
        if self.haystack == "filler":
            return materials.wording.filler
        key, value = (_item(kind, materials, random) for kind in (self.key_kind, self.value_kind))
        return self._needle(materials, key, value)

    def draw(self, setting: Setting, random: Random, size: int, index: int) -> Sample:
        materials = setting.materials
        values = {
            key: [_item(self.value_kind, materials, random) for _ in range(self.values_per_key)]
            for key in distinct(self.keys, lambda: _item(self.key_kind, materials, random))
        }
        needles = [self._needle(materials, key, value) for key in values for value in values[key]]
        context = self._context(materials, random, size, setting.shuffled(needles))

        asked = random.sample(list(values), self.queries)
        answers = [value for key in asked for value in values[key]]
        query = ", ".join([*asked[:-1], f"and {asked[-1]}"]) if len(asked) > 1 else asked[0]
        template, noun = materials.wording.niah, str(self.value_kind)
        if len(answers) == 1:
            template = Template(_singular(template.prompt), _singular(template.answer_prefix))
            noun = noun.removesuffix("s")
        text = setting.fill(template, type_needle_v=noun, context=context, query=query)
        return Sample(text, answers)
