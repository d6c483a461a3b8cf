"""The aggregation tasks: name the words that occur most often."""

import math
from random import Random
from string import ascii_lowercase

from endprompt_tools.evaluation.process import InputError
from endprompt_tools.evaluation.ruler.task import Sample, Setting, Task, distinct, random_word

_COMMON_WORDS = 10
_CODE_LETTERS = 6
_ZETA_OF_TWO = math.pi**2 / 6


def _numbered(words: list[str]) -> str:
    return " ".join(f"{number}. {word}" for number, word in enumerate(words, start=1))


def _word_list(setting: Setting, random: Random, size: int, often: int, seldom: int) -> Sample:
    materials = setting.materials
    pool = materials.words if size <= len(materials.words) else materials.dictionary
    if size > len(pool):
        raise InputError(f"cwe needs {size} words, but english_words.json has {len(pool)}")
    words = random.sample(pool, size)
    common, rare = words[:_COMMON_WORDS], words[_COMMON_WORDS:]
    context = _numbered(setting.shuffled(common * often + rare * seldom))
    return Sample(setting.fill(materials.wording.cwe, context=context), common)


class CommonWords(Task):
    """The size counts distinct words. A solved example comes first, as a turn of its own."""

    max_new_tokens = 120

    @property
    def smallest(self) -> int:
        return _COMMON_WORDS + 1

    def draw(self, setting: Setting, random: Random, size: int, index: int) -> Sample:
        if setting.length >= 4096:
            example = _word_list(setting, random, 40, often=10, seldom=3)
            task = _word_list(setting, random, size, often=30, seldom=3)
        else:
            example = _word_list(setting, random, 20, often=3, seldom=1)
            task = _word_list(setting, random, size, often=6, seldom=1)
        return Sample(f"{example.text} {_numbered(example.answers)}\n{task.text}", task.answers)


class FrequentWords(Task):
    """The size counts steps of a 32nd of the token budget, in words, as NVIDIA's search does."""

    max_new_tokens = 50

    @property
    def smallest(self) -> int:
        return 1

    def draw(self, setting: Setting, random: Random, size: int, index: int) -> Sample:
        budget = setting.length - self.max_new_tokens
        if budget // 50 < 4:
            raise InputError(f"fwe needs a length of at least 250, not {setting.length}")
        stride = budget // 32
        total = size * stride + budget // _CODE_LETTERS % stride
        codes = distinct(
            budget // 50 - 1, lambda: random_word(random, ascii_lowercase, _CODE_LETTERS)
        )
        words = []
        # The most frequent word is noise, which the prompt says to ignore.
        for rank, word in enumerate(["...", *codes], start=1):
            words += [word] * int(total / rank**2 / _ZETA_OF_TWO)
        context = " ".join(setting.shuffled(words))
        return Sample(setting.fill(setting.materials.wording.fwe, context=context), codes[:3])
