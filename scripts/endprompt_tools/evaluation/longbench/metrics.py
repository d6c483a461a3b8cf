"""LongBench's metrics, quirks included: each marks one prediction against one answer, 0 to 1."""

import logging
import re
import string
from collections import Counter
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher

from rouge import Rouge

# Prediction, answer, and the set's class names.
Metric = Callable[[str, str, Sequence[str]], float]

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
# Upstream's list, as ranges of code points. It has gaps, such as U+300A, the opening title mark.
_CHINESE_PUNCTUATION = re.compile(
    r"[\u2013\u2014\u2018\u2019\u201b-\u201f\u2026\u2027\u3001-\u3003\u300b-\u3011\u3014-\u301f"
    r"\u3030\u303e\u303f\ufe4f\uff01-\uff0d\uff0f\uff1a-\uff20\uff3b-\uff40\uff5b-\uff64\s]"
)


def _overlap_f1(predicted: list[str], expected: list[str]) -> float:
    shared = (Counter(predicted) & Counter(expected)).total()
    if not shared:
        return 0.0
    precision, recall = shared / len(predicted), shared / len(expected)
    return 2 * precision * recall / (precision + recall)


def _english_words(text: str) -> list[str]:
    return re.sub(r"\b(?:a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()


def _segments(text: str) -> list[str]:
    import jieba  # Slow to import, and only the Chinese sets need it.

    jieba.setLogLevel(logging.WARNING)
    return list(jieba.cut(text))


def _chinese_words(text: str) -> list[str]:
    pieces = (piece.lower().translate(_NO_PUNCTUATION) for piece in _segments(text))
    return [word for piece in pieces if (word := _CHINESE_PUNCTUATION.sub("", piece))]


def f1(prediction: str, answer: str, classes: Sequence[str]) -> float:
    return _overlap_f1(_english_words(prediction), _english_words(answer))


def chinese_f1(prediction: str, answer: str, classes: Sequence[str]) -> float:
    return _overlap_f1(_chinese_words(prediction), _chinese_words(answer))


def rouge_l(prediction: str, answer: str, classes: Sequence[str]) -> float:
    try:
        return float(Rouge(metrics=["rouge-l"]).get_scores(prediction, answer)[0]["rouge-l"]["f"])
    except (ValueError, RecursionError):  # An empty text, or a sentence of about 1,000 words.
        return 0.0


def chinese_rouge_l(prediction: str, answer: str, classes: Sequence[str]) -> float:
    return rouge_l(" ".join(_segments(prediction)), " ".join(_segments(answer)), classes)


def classification(prediction: str, answer: str, classes: Sequence[str]) -> float:
    """One over the number of classes named, not counting those that are part of the answer."""
    named = []
    # Upstream deletes from the list that it is walking, so the class after each deletion is kept.
    after_deletion = False
    for name in classes:
        if name in prediction:
            after_deletion = not after_deletion and name in answer and name != answer
            if not after_deletion:
                named.append(name)
    return 1 / len(named) if answer in named else 0.0


def count(prediction: str, answer: str, classes: Sequence[str]) -> float:
    """The share of the prediction's numbers that are the answer."""
    numbers = re.findall(r"\d+", prediction)
    return numbers.count(answer) / len(numbers) if numbers else 0.0


def retrieval(prediction: str, answer: str, classes: Sequence[str]) -> float:
    """As `count`, where the answer is a word for "paragraph" and then its number."""
    number = re.search(r"\d+", answer)
    if not number:
        raise ValueError(f"the answer {answer!r} names no paragraph")
    return count(prediction, number[0], classes)


def edit_similarity(prediction: str, answer: str, classes: Sequence[str]) -> float:
    """Compares the first line that is no comment or fence, in whole percentage points.

    This is fuzzywuzzy's ratio as upstream's requirements install it. With python-Levenshtein
    beside it, that library silently computes something else.
    """
    lines = prediction.lstrip("\n").split("\n")
    code = next((line for line in lines if not re.search("`|#|//", line)), "")
    if code == answer:
        return 1.0
    return round(100 * SequenceMatcher(None, code, answer).ratio()) / 100
