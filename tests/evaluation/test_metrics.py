"""The inputs are ours. The scores are what upstream's own scorers returned for them."""

import pytest

from endprompt_tools.evaluation.longbench.suite import DATASETS
from endprompt_tools.evaluation.ruler.scoring import mark

CLASSES = ["salt", "water", "lake", "river", "salt water lake"]

LONGBENCH = [
    (
        "qasper",
        "The lighthouse keeper, an old man.",
        ["a keeper of the lighthouse", "nobody"],
        57.14,
    ),
    ("qasper", "red red red", ["red blue"], 40.0),
    ("qasper", "", ["red"], 0.0),
    ("triviaqa", "\n\nOslo, Norway\nQuestion: Bergen", ["Bergen", "Oslo"], 66.67),
    ("narrativeqa", "Oslo\nBergen", ["Bergen"], 66.67),
    ("multifieldqa_zh", "答案是《北京大学》，在北京。", ["北京大学"], 28.57),
    ("dureader", "今天的天气很好，我们去公园散步。", ["我们今天去公园散步"], 50.0),
    (
        "gov_report",
        "The bridge opened in May. It cost less than planned.",
        ["The bridge cost more than planned. It opened in June."],
        80.0,
    ),
    ("gov_report", "the Bridge", ["The bridge"], 0.0),
    ("gov_report", "...", ["The bridge"], 0.0),
    (
        "samsum",
        "\nAda will bring soup.\nDialogue: Ada brings bread",
        ["Ada will bring bread."],
        75.0,
    ),
    ("trec", "river or lake", ["river"], 50.0),
    ("trec", "salt water lake", ["salt water lake"], 50.0),
    ("trec", "River", ["river"], 0.0),
    ("lsht", "\nlake\nriver", ["lake"], 100.0),
    ("passage_count", "Either 7, 07 or 17. So 7", ["7"], 50.0),
    ("passage_count", "seven", ["7"], 0.0),
    ("passage_retrieval_en", "Paragraph 12, not 2", ["Paragraph 12"], 50.0),
    ("passage_retrieval_zh", "段落3", ["段落3"], 100.0),
    ("lcc", "\n```py\n# add\n  total += price * 2\nreturn", ["total += price * count"], 81.0),
    ("lcc", "# only a comment", ["x = 1"], 0.0),
    ("repobench-p", "// c\n\nx = 1", ["x = 1"], 0.0),
    ("repobench-p", "tide", ["diet"], 25.0),
]

RULER = [
    ("niah_multivalue", "It is 1234567 and 7654321.", ["1234567", "7654321", "1111111"], 66.67),
    ("vt", " abcde, FGHIJ", ["ABCDE", "FGHIJ"], 100.0),
    ("cwe", "1. catalog", ["cat", "dog"], 50.0),
    ("fwe", "", ["abcdef"], 0.0),
    ("qa_1", "in OSLO", ["Oslo", "Norway"], 100.0),
    ("qa_2", "New\tYork", ["New York"], 0.0),
    ("qa_2", "New\tYork", ["new\nyork"], 100.0),
]


@pytest.mark.parametrize(("name", "prediction", "answers", "score"), LONGBENCH)
def test_longbench_marks_as_upstream(name, prediction, answers, score):
    assert round(100 * DATASETS[name].mark(prediction, answers, CLASSES), 2) == score


@pytest.mark.parametrize(("task", "prediction", "answers", "score"), RULER)
def test_ruler_marks_as_upstream(task, prediction, answers, score):
    assert round(100 * mark(task, prediction, answers), 2) == score
