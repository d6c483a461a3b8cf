"""The question-answering tasks: a question's documents, hidden among others."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle, islice
from random import Random

from endprompt_tools.evaluation.ruler.materials import Materials, QuestionSet
from endprompt_tools.evaluation.ruler.task import Sample, Setting, Task


@dataclass(frozen=True)
class Questions(Task):
    """The size counts documents. Sample i asks the i-th question."""

    max_new_tokens = 32
    any_answer_suffices = True

    source: Callable[[Materials], QuestionSet]

    @property
    def smallest(self) -> int:
        return 1

    def available(self, materials: Materials) -> int:
        return len(self.source(materials).questions)

    def draw(self, setting: Setting, random: Random, size: int, index: int) -> Sample:
        source, wording = self.source(setting.materials), setting.materials.wording
        question = source.questions[index]
        documents = list(question.documents)

        def pad_from(pool: list[str]) -> None:
            documents.extend(random.sample(pool, min(len(pool), max(0, size - len(documents)))))

        pad_from(question.related)
        used = set(documents)
        pad_from([text for text in source.documents if text not in used])
        documents += islice(cycle(source.documents), max(0, size - len(documents)))

        context = "\n\n".join(
            wording.document.format(i=number, document=text)
            for number, text in enumerate(setting.shuffled(documents), start=1)
        )
        text = setting.fill(wording.qa, context=context, query=question.text)
        return Sample(text, question.answers)
