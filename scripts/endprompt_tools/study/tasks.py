"""Three retrieval tasks on token ids, hidden in real text.

needle   A random span of eight tokens. Its first four come again, and the other four are due.
lookup   Six records `KEY k k IS v v`. After `ASK k k IS`, `v v` is due. Every record has the same
         token before its value, so only the key tells them apart.
two-hop  Six records that form chains a -> b -> c. After `HOP a a IS`, `b b IS c c` is due, and
         `c c` is scored.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from random import Random

Tokens = list[int]
RECORDS = 6
# A model that picks any value in sight scores this much; for two-hop, any end of a chain.
CHANCE = {"needle": 0.0, "lookup": 1 / RECORDS, "two-hop": 2 / RECORDS}
# Control characters, so that the text holds none.
MARKS = "\x01\x02\x03\x04"


@dataclass(frozen=True)
class Question:
    cue: Tokens
    answer: Tokens
    scored: int  # So many tokens at the end of the answer.


@dataclass(frozen=True)
class Puzzle:
    facts: list[Tokens]
    questions: list[Question]


@dataclass(frozen=True)
class Tasks:
    bos: int
    marks: Tokens  # The tokens of MARKS.
    symbols: range  # What spans, keys and values are made of.

    def puzzle(self, task: str, random: Random, facts: int) -> Puzzle:
        makers: dict[str, Callable[[Random, int], Puzzle]] = {
            "needle": self._needles,
            "lookup": self._lookups,
            "two-hop": self._chains,
        }
        puzzle = makers[task](random, facts)
        random.shuffle(puzzle.facts)
        random.shuffle(puzzle.questions)
        return puzzle

    def _words(self, random: Random, count: int, length: int) -> list[Tokens]:
        drawn = random.sample(self.symbols, count * length)
        return [drawn[at : at + length] for at in range(0, len(drawn), length)]

    def _record(self, key: Tokens, value: Tokens) -> Tokens:
        return [self.marks[0], *key, self.marks[1], *value]

    def _needles(self, random: Random, count: int) -> Puzzle:
        spans = self._words(random, count, 8)
        return Puzzle(spans, [Question(span[:4], span[4:], 4) for span in spans])

    def _lookups(self, random: Random, count: int) -> Puzzle:
        words = self._words(random, 2 * count, 2)
        pairs = list(zip(words[::2], words[1::2], strict=True))
        _, sign, ask, _ = self.marks
        return Puzzle(
            [self._record(key, value) for key, value in pairs],
            [Question([ask, *key, sign], value, 2) for key, value in pairs],
        )

    def _chains(self, random: Random, count: int) -> Puzzle:
        words = self._words(random, count // 2 * 3, 2)
        chains = [words[at : at + 3] for at in range(0, len(words), 3)]
        _, sign, _, hop = self.marks
        return Puzzle(
            [self._record(*link) for chain in chains for link in pairwise(chain)],
            [Question([hop, *a, sign], [*b, sign, *c], 2) for a, b, c in chains],
        )

    def exam(
        self, task: str, text: Sequence[int], length: int, random: Random
    ) -> tuple[Tokens, Question]:
        """A prompt that ends in a question. With its answer, it is `length` tokens long."""
        puzzle = self.puzzle(task, random, 1 if task == "needle" else RECORDS)
        question = puzzle.questions[0]
        room = length - 1 - len(question.cue) - len(question.answer)
        hay = _excerpt(text, room - sum(map(len, puzzle.facts)), random)
        return [self.bos, *_scatter(puzzle.facts, hay, random), *question.cue], question

    def lesson(self, text: Sequence[int], length: int, random: Random) -> dict[str, Tokens]:
        """A pre-training row: text alone, or a puzzle in text with loss only on its answers."""
        task = random.choice([None, None, "needle", "lookup", "lookup", "two-hop"])
        puzzle = (
            self.puzzle(task, random, random.randint(2, RECORDS + 1)) if task else Puzzle([], [])
        )
        # Until the end, a token without loss is held as its complement.
        parts = [[~token for token in fact] for fact in puzzle.facts]
        parts += [[~token for token in each.cue] + each.answer for each in puzzle.questions]
        hay = _excerpt(text, length - 1 - sum(map(len, parts)), random)
        row = [self.bos, *_scatter(parts, [~token for token in hay] if task else hay, random)]
        return {
            "input_ids": [max(token, ~token) for token in row],
            "labels": [token if token >= 0 else -100 for token in row],
        }


def _excerpt(text: Sequence[int], length: int, random: Random) -> Tokens:
    start = random.randrange(len(text) - length)
    return list(text[start : start + length])


def _scatter(parts: list[Tokens], hay: Tokens, random: Random) -> Tokens:
    """Inserts the parts, in order, at random places."""
    places = sorted((random.randint(0, len(hay)) for _ in parts), reverse=True)
    for place, part in zip(places, reversed(parts), strict=True):
        hay[place:place] = part
    return hay
