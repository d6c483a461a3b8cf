"""`endprompt tokenize` gives the ids of Python's `tokenizers` and `sentencepiece`."""

import argparse
import functools
import importlib.metadata
import inspect
import json
import pydoc_data.topics
import random
import shutil
import unicodedata

import pytest
import sentencepiece
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers
from transformers.convert_slow_tokenizer import TikTokenConverter
from transformers.models.llama.tokenization_llama import LlamaTokenizer
from transformers.models.qwen2.tokenization_qwen2 import Qwen2Tokenizer

PROSE = "\n".join(pydoc_data.topics.topics.values())
CODE = inspect.getsource(argparse)
CJK = (
    "清晨的码头上，渔船一条接一条地靠岸。卖早点的人说：“今天比昨天冷3度！”"
    "駅前の本屋は、朝９時に開きます。カタカナもﾊﾝｶｸも読める。도서관은 월요일에 문을 닫습니다."
)
SPELLINGS = ["<s>", "</s>", "<unk>", "<|endoftext|>", "<|eot_id|>", "<think>", "[INST]", "<0x0A>"]
FRAGMENTS = [
    *SPELLINGS,
    *" \t\n\r\x00\x04\x1c\x85\xa0\u180e\u2028\u200b\u3000\ufeff\ufffd▁Ġ'.,/-_0²٣ſéÅ中🙂",
    *["  ", "\r\n", "\n\n", " \n", "'s", "'LL", "12345", "the", " the", "The", "[left]", "[right]"],
    *["e\u0301", "\u0323", "\u0338", "\u1dfa", "\u212b", "\u1100", "\u1161", "\u11a7", "\u11a8"],
]


def random_texts(count):
    """Awkward fragments among characters no newer than Unicode 14, which PCRE2 10.42 knows."""
    rng = random.Random(0)
    newer = unicodedata.unidata_version != "14.0.0"
    database = unicodedata.ucd_3_2_0 if newer else unicodedata
    assigned = [c for c in map(chr, range(0x20000)) if database.category(c) not in ("Cn", "Cs")]
    marks = [c for c in assigned if database.combining(c) or database.decomposition(c)]
    pools = [FRAGMENTS, FRAGMENTS, FRAGMENTS, assigned, marks]
    return [
        "".join(rng.choice(rng.choice(pools)) for _ in range(rng.randrange(40)))
        for _ in range(count)
    ]


TEXTS = [
    PROSE[:40_000],
    CODE[:40_000],
    CJK,
    *FRAGMENTS,
    *(f"a{spelling}b {spelling} c" for spelling in SPELLINGS),
    *(unit * 3000 for unit in (" ", "a", "\n", "7", "中", "\u0301\u0323")),
    *random_texts(1500),
]


@functools.cache
def long_document():
    """Over 2 MB, so that it is cut, with stretches where only CJK or unspaced code offers a cut."""
    unspaced = "".join(CODE.split()) * 8
    return PROSE + CJK.replace(" ", "") * 3000 + unspaced + "".join(random_texts(6000))


def packaged(distribution, path):
    return importlib.metadata.distribution(distribution).locate_file(path)


def mistral_model(name="tokenizer.model.v1"):
    return packaged("mistral-common", f"mistral_common/data/{name}")


@pytest.fixture
def expect_ids(endprompt, tmp_path):
    """Checks the tokenizer in a folder against `oracle`, a function from texts to lists of ids."""

    def check(folder, oracle, texts):
        path = tmp_path / "texts.jsonl"
        path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        lines = endprompt("tokenize", folder, "--input", path).stdout.splitlines()
        found = [json.loads(line)["input_ids"] for line in lines]
        rows = zip(texts, found, oracle(texts), strict=True)
        assert [ascii(text[:200]) for text, ours, theirs in rows if ours != theirs] == []

    return check


@pytest.fixture
def expect_tokenizers(expect_ids, tmp_path):
    def check(tokenizer, texts=TEXTS):
        tokenizer.save(str(tmp_path / "tokenizer.json"))
        expect_ids(tmp_path, corpus_oracle(tokenizer), texts)

    return check


def corpus_oracle(tokenizer):
    tokenizer.encode_special_tokens = True
    return lambda texts: [
        encoding.ids for encoding in tokenizer.encode_batch_fast(texts, add_special_tokens=False)
    ]


@pytest.fixture(scope="module")
def llama3_json():
    converter = TikTokenConverter(
        str(packaged("llama-models", "llama_models/llama3/tokenizer.model")),
        extra_special_tokens=["<|begin_of_text|>", "<|eot_id|>"],
    )
    return converter.converted().to_str()


@pytest.fixture(scope="module")
def mistral_json(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mistral")
    shutil.copy(mistral_model(), folder / "tokenizer.model")
    return LlamaTokenizer.from_pretrained(folder).backend_tokenizer.to_str()


def test_smollm2(smollm2, expect_ids):
    tokenizer = Tokenizer.from_file(str(smollm2 / "tokenizer.json"))
    expect_ids(smollm2, corpus_oracle(tokenizer), [*TEXTS, long_document()])


def test_llama3(llama3_json, expect_tokenizers):
    expect_tokenizers(Tokenizer.from_str(llama3_json), [*TEXTS, long_document()])


def test_qwen_settings_on_the_llama3_vocabulary(llama3_json, expect_tokenizers):
    tokenizer, qwen = Tokenizer.from_str(llama3_json), Qwen2Tokenizer().backend_tokenizer
    tokenizer.normalizer = qwen.normalizer
    tokenizer.pre_tokenizer = qwen.pre_tokenizer
    tokenizer.model.ignore_merges = False
    tokenizer.add_tokens([AddedToken("<think>", normalized=False)])
    expect_tokenizers(tokenizer, [*TEXTS, long_document()])


@pytest.mark.parametrize("scheme", ["first", "always", "never"])
def test_mistral_with_metaspace(mistral_json, expect_tokenizers, scheme):
    tokenizer = Tokenizer.from_str(mistral_json)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False)
    tokenizer.add_tokens([AddedToken("[INST]", normalized=False)])
    expect_tokenizers(tokenizer, [*TEXTS, long_document()] if scheme == "first" else TEXTS)


def test_mistral_with_prepend_and_replace(mistral_json, expect_tokenizers):
    tokenizer = Tokenizer.from_str(mistral_json)
    tokenizer.pre_tokenizer = None
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    tokenizer.add_tokens([AddedToken("[INST]", normalized=True)])
    expect_tokenizers(tokenizer)


@pytest.mark.parametrize(
    "name", ["tokenizer.model.v1", "mistral_instruct_tokenizer_240323.model.v3"]
)
def test_mistral_as_sentencepiece(expect_ids, tmp_path, name):
    model = shutil.copy(mistral_model(name), tmp_path / "tokenizer.model")
    texts = [*TEXTS, long_document()] if name.endswith("v1") else TEXTS
    expect_ids(tmp_path, sentencepiece.SentencePieceProcessor(str(model)).encode, texts)


def train_sentencepiece(folder, **options):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*PROSE[:40_000].splitlines(), CJK]),
        model_prefix=folder / "tokenizer",
        vocab_size=700,
        num_threads=1,
        minloglevel=2,
        **options,
    )
    return sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model")).encode


@pytest.mark.parametrize(
    "options",
    [
        {"user_defined_symbols": ["[INST]"]},
        {"add_dummy_prefix": False, "split_by_whitespace": False},
        {"normalization_rule_name": "identity", "byte_fallback": True},
        {"treat_whitespace_as_suffix": True},
    ],
    ids=["nfkc", "no_prefix", "identity", "suffix"],
)
def test_trained_sentencepiece(expect_ids, tmp_path, options):
    expect_ids(tmp_path, train_sentencepiece(tmp_path, model_type="bpe", **options), TEXTS)


def test_unigram_sentencepiece(expect_ids, tmp_path):
    # Library versions break exact ties differently, and those arise in runs such as "=====".
    texts = [CJK, *(word for word in PROSE[:20_000].split() if word.isalpha())]
    expect_ids(tmp_path, train_sentencepiece(tmp_path, model_type="unigram"), texts)


def split(pattern, behavior, invert=False):
    return pre_tokenizers.Split(Regex(pattern), behavior, invert)


PIPELINES = {
    "prefix_space": [pre_tokenizers.ByteLevel(add_prefix_space=True)],
    "no_regex": [pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)],
    "digits": [pre_tokenizers.Digits(), pre_tokenizers.ByteLevel(add_prefix_space=True)],
    "metaspace": [pre_tokenizers.Metaspace()],
    "removed": [split(r"\s", "removed"), split(r"[^.]+", "removed", invert=True)],
    "merged": [split(r"[\s,]", "merged_with_next"), split("e", "merged_with_previous")],
    "contiguous": [split(r"\p{L}", "contiguous"), split("t*", "isolated")],
}


@pytest.mark.parametrize("unknown", ["dropped", "kept", "fused"])
@pytest.mark.parametrize("pipeline", PIPELINES)
def test_trained_bpe(expect_tokenizers, pipeline, unknown):
    settings = {} if unknown == "dropped" else {"unk_token": "<unk>"}
    tokenizer = Tokenizer(models.BPE(fuse_unk=unknown == "fused", **settings))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(PIPELINES[pipeline])
    trainer = trainers.BpeTrainer(vocab_size=500, special_tokens=["<unk>"], show_progress=False)
    tokenizer.train_from_iterator([*PROSE[:20_000].splitlines(), CJK], trainer)
    tokenizer.add_tokens(
        [AddedToken("[left]", lstrip=True), AddedToken("[right]", rstrip=True), "unk", "<think>"]
    )
    expect_tokenizers(tokenizer, TEXTS[:600])
