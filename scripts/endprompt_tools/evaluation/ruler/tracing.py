"""The multi-hop task: follow a value along a chain of assignments."""

from functools import cache
from itertools import pairwise
from random import Random
from string import ascii_uppercase

from endprompt_tools.evaluation.ruler.sizing import largest_size
from endprompt_tools.evaluation.ruler.task import (
    Sample,
    Setting,
    Task,
    distinct,
    interleave,
    random_word,
)
from endprompt_tools.evaluation.ruler.wording import Template

_VARIABLES = 5
_EXAMPLE_TOKENS = 500


def _chain(
    setting: Setting, random: Random, size: int, letters: int
) -> tuple[dict[str, object], list[str]]:
    """The template's fields, and the names that hold the value."""
    names = distinct(_VARIABLES, lambda: random_word(random, ascii_uppercase, letters))
    value = random.randrange(10_000, 99_999)
    chain = [f"VAR {names[0]} = {value}"]
    chain += [f"VAR {name} = VAR {source} " for source, name in pairwise(names)]
    places = sorted(random.sample(range(size), _VARIABLES))
    lines = interleave([setting.materials.wording.filler] * size, places, chain)
    return {"context": "\n".join(lines), "query": value, "num_v": _VARIABLES}, names


def _example(setting: Setting, random: Random, size: int) -> Sample:
    template = setting.materials.wording.vt
    fields, names = _chain(setting, random, size, letters=3)
    return Sample((template.prompt + template.answer_prefix).format(**fields), names)


@cache
def _example_size(setting: Setting) -> int:
    def tokens(size: int) -> int:
        return len(setting.encode(_example(setting, Random(setting.seed), size).text))

    return largest_size(tokens, _VARIABLES, _EXAMPLE_TOKENS)


class VariableTracking(Task):
    """The size counts filler lines. A solved example comes first, inside the same turn."""

    max_new_tokens = 30

    @property
    def smallest(self) -> int:
        return _VARIABLES

    def draw(self, setting: Setting, random: Random, size: int, index: int) -> Sample:
        example = _example(setting, random, _example_size(setting))
        solved = f"{example.text} {' '.join(example.answers)}\n\n"
        template = setting.materials.wording.vt
        fields, names = _chain(setting, random, size, letters=5)
        both = Template("{solved}" + template.prompt, template.answer_prefix)
        return Sample(setting.fill(both, solved=solved, **fields), names)
