"""Scores an export in transformers, on an exam that shares no code or wording with ours.

A prompt hides sixteen numbers, in two wordings that each have eight owners, and sixteen runs of
words drawn from the whole vocabulary. It then asks for them all.
"""

import hashlib
from dataclasses import dataclass
from random import Random
from statistics import fmean
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from endprompt_tools.evaluation.process import InputError

FACTS = 32
SHORT_LENGTH = 512
OWNERS = (
    *("Ada", "Boris", "Carmen", "Dmitri", "Elena", "Farid", "Greta", "Hugo", "Ingrid", "Jonas"),
    *("Karim", "Lucia", "Marek", "Nadia", "Oscar", "Priya", "Rosa", "Stefan", "Tara", "Victor"),
)
WORDINGS = {
    "tuning": ("The ticket number of {} is", "{} lives in room", "The PIN that belongs to {} is"),
    "report": ("{} was given badge", "The account of {} ends in", "For {}, the magic number is"),
}


@dataclass(frozen=True)
class Score:
    right: int
    questions: int
    answer_loss: float
    short_loss: float


class Judge:
    def __init__(self, base: str, split: str, hay: str, short: str, prompts: int) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(base)
        self.split, self.prompts = split, prompts
        texts = hashlib.sha256((hay + short).encode()).hexdigest()[:8]
        self.name = f"{split}-{prompts}x{FACTS}-{texts}"
        self.bos: list[int] = self.tokenizer.encode("")[:1]
        self.hay, self.short = self._ids(hay), self._ids(short)
        if len(self.short) < SHORT_LENGTH:
            raise InputError(f"--short-text has under {SHORT_LENGTH} tokens")
        spelled = self.tokenizer.batch_decode([[token] for token in range(len(self.tokenizer))])
        self.words = [
            token
            for token, word in enumerate(spelled[:20_000])
            if word[:1] == " " and word[1:].isalpha() and word.islower()
        ]
        self.device = "cuda" if torch.cuda.is_available() else "cpu"

    def _ids(self, text: str) -> list[int]:
        ids: list[int] = self.tokenizer.encode(text, add_special_tokens=False, verbose=False)
        return ids

    def prompt(self, length: int, index: int) -> tuple[list[int], list[slice]]:
        """Its tokens, and where the answers are. The facts do not depend on the length."""
        random = Random(f"{self.split} {index}")
        wordings = random.sample(WORDINGS[self.split], 2)
        facts = [
            (
                self._ids("\n" + wordings[i % 2].format(owner)),
                self._ids(f" {random.randrange(1000, 10_000)}"),
            )
            for i, owner in enumerate(random.sample(OWNERS, FACTS // 2))
        ]
        for _ in range(FACTS // 2):
            run = random.sample(self.words, 6)
            facts.append((self._ids("\n") + run[:3], run[3:]))
        random.shuffle(facts)
        stop = self._ids(".")
        room = length - len(self.bos) - 2 * sum(len(cue + answer + stop) for cue, answer in facts)
        if room < 0:
            raise InputError(f"a window of {length} tokens has no room for {FACTS} facts")
        start = random.randrange(len(self.hay))
        hay = [self.hay[(start + i) % len(self.hay)] for i in range(room)]
        tokens, answers = [*self.bos], []
        for i, (cue, answer) in enumerate(facts):
            tokens += cue + answer + stop + hay[i * room // FACTS : (i + 1) * room // FACTS]
        for cue, answer in random.sample(facts, FACTS):
            tokens += cue + answer
            answers.append(slice(len(tokens) - len(answer), len(tokens)))
            tokens += stop
        return tokens, answers

    def _predict(self, model: Any, tokens: list[int], first: int) -> tuple[list[float], list[bool]]:
        """For each token from `first` on, its loss and whether it is the first choice."""
        ids = torch.tensor(tokens, device=self.device)
        with torch.no_grad():
            output = model(ids[None, :-1], logits_to_keep=len(tokens) - first, use_cache=False)
        logits = output.logits[0].float()
        losses = torch.nn.functional.cross_entropy(logits, ids[first:], reduction="none")
        return losses.tolist(), (logits.argmax(-1) == ids[first:]).tolist()

    def score(self, folder: str) -> Score:
        """At the window that the model advertises."""
        dtype = torch.bfloat16 if self.device == "cuda" else torch.float32
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).to(self.device)
        right, answer_losses = 0, []
        for index in range(self.prompts):
            tokens, answers = self.prompt(model.config.max_position_embeddings, index)
            first = answers[0].start
            losses, greedy = self._predict(model, tokens, first)
            for answer in answers:
                own = slice(answer.start - first, answer.stop - first)
                right += all(greedy[own])
                answer_losses.append(fmean(losses[own]))
        starts = range(0, len(self.short) - SHORT_LENGTH + 1, SHORT_LENGTH)[:8]
        texts = [self.bos + self.short[start : start + SHORT_LENGTH] for start in starts]
        short_loss = fmean(fmean(self._predict(model, text, 1)[0]) for text in texts)
        del model
        torch.cuda.empty_cache()
        return Score(right, len(answer_losses), fmean(answer_losses), short_loss)
