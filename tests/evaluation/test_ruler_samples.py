"""RULER's generators, with one token for each word."""

import re
from collections import Counter

import pytest

from endprompt_tools.evaluation.datastore import DataStore
from endprompt_tools.evaluation.process import InputError
from endprompt_tools.evaluation.ruler.materials import Materials
from endprompt_tools.evaluation.ruler.sizing import Sampler, largest_size
from endprompt_tools.evaluation.ruler.suite import TASKS
from endprompt_tools.evaluation.ruler.task import Setting

# From NVIDIA's generator, run at length 4096 on `ruler_data` with the same word counting:
# the longest "length" among 20 samples, and the number of answers.
UPSTREAM = {
    "niah_single_1": (4081, 1),
    "niah_single_2": (4096, 1),
    "niah_single_3": (4096, 1),
    "niah_multikey_1": (4096, 1),
    "niah_multikey_2": (4096, 1),
    "niah_multikey_3": (4096, 1),
    "niah_multivalue": (4096, 4),
    "niah_multiquery": (4096, 4),
    "vt": (4093, 5),
    "cwe": (4096, 10),
    "fwe": (3990, 3),
    "qa_1": (4083, 2),
    "qa_2": (4091, 1),
}


@pytest.fixture(scope="module")
def materials(ruler_data):
    return Materials(DataStore(ruler_data))


@pytest.fixture
def draw(materials):
    def draw(name, index=0, length=4096, wrap=str, seed=42):
        setting = Setting(materials, length, seed, wrap, str.split)
        return Sampler(name, TASKS[name], setting).sample(index)[0]

    return draw


@pytest.mark.parametrize("name", TASKS)
def test_fills_the_length_as_upstream_does(name, draw):
    sample = draw(name)
    length = len(sample.text.split()) + TASKS[name].max_new_tokens
    upstream_length, answers = UPSTREAM[name]
    assert length <= 4096
    # A few entries of the word lists are two words, so these counts vary with the draw.
    assert length == pytest.approx(
        upstream_length, abs=9 if name in ("cwe", "niah_multikey_2") else 1
    )
    assert len(sample.answers) == answers
    assert sample.answers[0] in sample.text


def test_a_sample_depends_on_seed_and_index_alone(draw):
    assert draw("vt", 3) == draw("vt", 3)
    assert len({draw("vt", 3).text, draw("vt", 4).text, draw("vt", 3, seed=1).text}) == 3


@pytest.mark.parametrize("name", [name for name in TASKS if name.startswith("niah")])
def test_needle_answers_are_the_values_of_the_keys_asked_for(name, draw):
    sample = draw(name)
    haystack, question = sample.text.rsplit("\n", 1)
    pairs = re.findall(r" for ([^:\n]+) is: ([\w-]+)\.", haystack)
    assert sorted(value for key, value in pairs if key in question) == sorted(sample.answers)
    assert question.endswith(" is" if len(sample.answers) == 1 else " are")


def test_essay_needles_sit_between_sentences_at_all_depths(draw):
    depths = []
    for index in range(12):
        sample = draw("niah_single_2", index, length=1024)
        before = sample.text.partition(sample.answers[0])[0]
        assert len(re.findall(r"Note n\d+ ends here\.", before)) >= before.count("Note") - 1
        depths.append(len(before) / len(sample.text))
    assert min(depths) < 0.3 and max(depths) > 0.7


def test_vt_chains_in_order_after_an_example_in_the_same_turn(draw):
    sample = draw("vt", wrap=lambda text: f"<user>{text}<bot>")
    assigned = re.findall(r"^VAR (\w+) = (?:VAR )?(\w+)", sample.text, re.MULTILINE)
    assert [len(name) for name, _ in assigned] == [3] * 5 + [5] * 5
    assert [name for name, _ in assigned[5:]] == sample.answers
    assert [source for _, source in assigned[6:]] == sample.answers[:-1]
    assert sample.text.count("<user>") == 1
    assert assigned[5][1] in sample.text.partition("<bot>")[2]
    assert sample.text.endswith(": ")


@pytest.mark.parametrize(("length", "often", "seldom"), [(4096, 30, 3), (2048, 6, 1)])
def test_cwe_repeats_ten_words_after_an_example_turn(length, often, seldom, draw):
    sample = draw("cwe", length=length, wrap=lambda text: f"<user>{text}<bot>")
    counts = Counter(re.split(r" ?\d+\. ", sample.text.split("\n")[-2])[1:])
    assert {counts.pop(word) for word in sample.answers} == {often}
    assert set(counts.values()) == {seldom}
    assert sample.text.count("<user>") == 2


def test_cwe_takes_the_dictionary_only_when_it_runs_out_of_words(draw):
    assert "entry1" not in draw("cwe", length=32768).text
    assert draw("cwe", length=65536).answers[0].startswith("entry")


def test_fwe_answers_follow_the_noise_in_frequency(draw):
    sample = draw("fwe")
    ranked = Counter(sample.text.split()).most_common(4)
    assert [word for word, _ in ranked] == ["...", *sample.answers]
    assert ranked[0][1] // ranked[1][1] == 4


def test_qa_asks_answerable_questions_in_order_and_pads_from_their_article(draw):
    sample = draw("qa_1", index=6, length=256)
    assert sample.answers == ["owner1x1y", "nobody"]
    assert all(f"Plot 1-{number} belongs" in sample.text for number in range(5))


def test_a_length_that_cannot_hold_the_task_is_refused(draw):
    with pytest.raises(InputError, match="qa_2: sample 0 needs"):
        draw("qa_2", length=100)


@pytest.mark.parametrize(("budget", "size"), [(0, 5), (135, 5), (141, 5), (142, 6), (7100, 1000)])
def test_largest_size(budget, size):
    assert largest_size(lambda n: 100 + 7 * n, 5, budget) == size
