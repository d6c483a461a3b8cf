"""The 21 sets, and how each is prompted and scored."""

from dataclasses import dataclass

from endprompt_tools.evaluation.longbench import metrics

SINGLE, MULTI, SUMMARY = "single-doc QA", "multi-doc QA", "summarization"
FEW_SHOT, SYNTHETIC, CODE = "few-shot", "synthetic", "code"
CATEGORIES = (SINGLE, MULTI, SUMMARY, FEW_SHOT, SYNTHETIC, CODE)


@dataclass(frozen=True)
class Dataset:
    category: str
    metric: metrics.Metric
    chinese: bool = False
    in_e: bool = False  # Whether LongBench-E has a version of it.
    size: int = 200
    stops_at_newline: bool = False

    @property
    def takes_chat_template(self) -> bool:
        """Few-shot and code prompts are texts to continue, even for a chat model."""
        return self.category not in (FEW_SHOT, CODE)

    def mark(self, prediction: str, answers: list[str], classes: list[str]) -> float:
        if self.category == FEW_SHOT:  # The model goes on to invent further examples.
            prediction = prediction.lstrip("\n").partition("\n")[0]
        return max(self.metric(prediction, answer, classes) for answer in answers)


DATASETS = {
    "narrativeqa": Dataset(SINGLE, metrics.f1),
    "qasper": Dataset(SINGLE, metrics.f1, in_e=True),
    "multifieldqa_en": Dataset(SINGLE, metrics.f1, in_e=True, size=150),
    "multifieldqa_zh": Dataset(SINGLE, metrics.chinese_f1, chinese=True),
    "hotpotqa": Dataset(MULTI, metrics.f1, in_e=True),
    "2wikimqa": Dataset(MULTI, metrics.f1, in_e=True),
    "musique": Dataset(MULTI, metrics.f1),
    "dureader": Dataset(MULTI, metrics.chinese_rouge_l, chinese=True),
    "gov_report": Dataset(SUMMARY, metrics.rouge_l, in_e=True),
    "qmsum": Dataset(SUMMARY, metrics.rouge_l),
    "multi_news": Dataset(SUMMARY, metrics.rouge_l, in_e=True),
    "vcsum": Dataset(SUMMARY, metrics.chinese_rouge_l, chinese=True),
    "trec": Dataset(FEW_SHOT, metrics.classification, in_e=True),
    "triviaqa": Dataset(FEW_SHOT, metrics.f1, in_e=True),
    "samsum": Dataset(FEW_SHOT, metrics.rouge_l, in_e=True, stops_at_newline=True),
    "lsht": Dataset(FEW_SHOT, metrics.classification, chinese=True),
    "passage_count": Dataset(SYNTHETIC, metrics.count, in_e=True),
    "passage_retrieval_en": Dataset(SYNTHETIC, metrics.retrieval, in_e=True),
    "passage_retrieval_zh": Dataset(SYNTHETIC, metrics.retrieval, chinese=True),
    "lcc": Dataset(CODE, metrics.edit_similarity, in_e=True, size=500),
    "repobench-p": Dataset(CODE, metrics.edit_similarity, in_e=True, size=500),
}


def names(e: bool) -> list[str]:
    return [name for name, dataset in DATASETS.items() if dataset.in_e or not e]
