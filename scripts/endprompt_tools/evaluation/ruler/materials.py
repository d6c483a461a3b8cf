"""What RULER's haystacks are made of. Each part is loaded when a task first asks for it."""

import io
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar
from zipfile import BadZipFile, ZipFile

from endprompt_tools.evaluation.datastore import DataStore, Source
from endprompt_tools.evaluation.files import parse_json
from endprompt_tools.evaluation.process import InputError
from endprompt_tools.evaluation.ruler.wording import load_wording

T = TypeVar("T")


def join_essays(archive: bytes) -> bytes:
    """NVIDIA's essay file, as far as the 49 essays go that it starts with.

    The rest is scraped from a live site and cannot be pinned. These hold 112,000 words, more than
    a 128K prompt reaches.
    """
    with ZipFile(io.BytesIO(archive)) as files:
        names = [n for n in files.namelist() if "/PaulGrahamEssays/" in n and n.endswith(".txt")]
        text = "".join(files.read(name).decode() for name in sorted(names))
    return json.dumps({"text": text}).encode()


ESSAYS = Source(
    "PaulGrahamEssays.json",
    "https://github.com/gkamradt/LLMTest_NeedleInAHaystack/archive/"
    "7b90d285651b68d39a94f3d3bd3672f84192c989.zip",
    "31775eb938cbc48d547ff645beb6713842ac9322866f61fd297f0ec0326a5bb0",
    join_essays,
)
PUNKT = Source(
    "punkt_tab.zip",
    "https://raw.githubusercontent.com/nltk/nltk_data/"
    "4f15a3d89eefe9748ec1c05be495d91289197155/packages/tokenizers/punkt_tab.zip",
    "e57f64187974277726a3417ca6f181ec5403676c717672eef6a748a7b20e0106",
)
SQUAD = Source(
    "squad.json",
    "https://rajpurkar.github.io/SQuAD-explorer/dataset/dev-v2.0.json",
    "80a5225e94905956a6446d296ca1093975c4d3b3260f1d6c8f68bc2ab77182d8",
)
HOTPOTQA = Source(
    "hotpotqa.json",
    "https://huggingface.co/datasets/namlh2004/hotpotqa/resolve/"
    "7e54db4656209750ff487f6fdf8e39a66dba136b/hotpot_dev_distractor_v1.json",
    "e3da074df24e8369009918aa5cdbdd254dadcde4c63f7569d36afd6f2268caa8",
)
DICTIONARY = Source(
    "english_words.json",
    "https://media.githubusercontent.com/media/NVIDIA/RULER/"
    "c3f5e3b4f87f97e048793bb510a3a6b19a46bf3a/scripts/data/synthetic/json/english_words.json",
    "affcd6d45fdf3cc843d585c99c97ad615094e760e6c4756b654bab6c73bc2eca",
)
SOURCES = (ESSAYS, PUNKT, SQUAD, HOTPOTQA, DICTIONARY)


@dataclass(frozen=True)
class Question:
    text: str
    answers: list[str]
    documents: list[str]  # Always in the prompt.
    related: list[str]  # The first choice of padding.


@dataclass(frozen=True)
class QuestionSet:
    questions: list[Question]
    documents: list[str]


def _squad(content: Any) -> QuestionSet:
    questions, documents = [], set()
    for article in content["data"]:
        texts = [paragraph["context"] for paragraph in article["paragraphs"]]
        documents.update(texts)
        for gold, paragraph in zip(texts, article["paragraphs"], strict=True):
            related = [text for text in texts if text != gold]
            questions += [
                Question(qa["question"], [a["text"] for a in qa["answers"]], [gold], related)
                for qa in paragraph["qas"]
                if not qa.get("is_impossible")
            ]
    return QuestionSet(questions, sorted(documents))


def _hotpotqa(content: Any) -> QuestionSet:
    questions = []
    for record in content:
        documents = [f"{title}\n{''.join(sentences)}" for title, sentences in record["context"]]
        questions.append(Question(record["question"], [record["answer"]], documents, []))
    return QuestionSet(questions, sorted({text for q in questions for text in q.documents}))


def _punkt_parameters(archive: bytes) -> Any:
    from nltk.tabdata import PunktDecoder
    from nltk.tokenize.punkt import PunktParameters

    # NLTK's own loader reads only from its data folders.
    with ZipFile(io.BytesIO(archive)) as files:

        def table(name: str) -> io.StringIO:
            return io.StringIO(files.read(f"punkt_tab/english/{name}").decode())

        parameters, decoder = PunktParameters(), PunktDecoder()
        parameters.abbrev_types = decoder.txt2set(table("abbrev_types.txt"))
        parameters.sent_starters = decoder.txt2set(table("sent_starters.txt"))
        parameters.collocations = set(decoder.tab2tups(table("collocations.tab")))
        parameters.ortho_context = decoder.tab2intdict(table("ortho_context.tab"))
    return parameters


def _word_list(*categories: str) -> list[str]:
    from wonderwords import RandomWord  # Reads all its lists on import, which scoring can spare.

    return sorted(set(RandomWord().filter(include_categories=list(categories))))


class Materials:
    def __init__(self, store: DataStore) -> None:
        self._store = store
        self.wording = load_wording()
        store.record("wording", self.wording.serialized())
        self.adjectives = _word_list("adjective")
        self.nouns = _word_list("noun")
        self.words = _word_list("adjective", "noun", "verb")
        store.record("wonderwords", "\n".join(self.words).encode())

    def _parse(self, source: Source, convert: Callable[[Any], T]) -> T:
        content = parse_json(self._store.read(source), source.name)
        try:
            converted = convert(content)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"{source.name}: not laid out as RULER's is ({error!r})") from error
        if not converted:
            raise InputError(f"{source.name} holds no text")
        return converted

    @cached_property
    def essay_words(self) -> list[str]:
        return self._parse(ESSAYS, lambda content: list(content["text"].split()))

    @cached_property
    def dictionary(self) -> list[str]:
        return self._parse(DICTIONARY, lambda content: list(content.values()))

    @cached_property
    def squad(self) -> QuestionSet:
        return self._parse(SQUAD, _squad)

    @cached_property
    def hotpotqa(self) -> QuestionSet:
        return self._parse(HOTPOTQA, _hotpotqa)

    @cached_property
    def split_sentences(self) -> Callable[[str], list[str]]:
        from nltk.tokenize.punkt import PunktSentenceTokenizer  # Slow to import.

        if self._store.folder and not self._store.find(PUNKT.name):
            # NVIDIA's data folder lacks the model. Punkt still works without one, though a needle
            # may then follow an abbreviation, so the report says so.
            self._store.record(PUNKT.name, b"")
            self._store.unofficial.add(PUNKT.name)
            parameters = None
        else:
            try:
                parameters = _punkt_parameters(self._store.read(PUNKT))
            except (BadZipFile, KeyError) as error:
                raise InputError(f"{PUNKT.name}: not NLTK's archive ({error})") from error
        splitter = PunktSentenceTokenizer(parameters)
        return lambda text: list(splitter.tokenize(text))
